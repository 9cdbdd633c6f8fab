"""profctl pause"""

from profctl.cli import options, output, results
from profctl.cli.android_flags import AndroidFlags
from profctl.cli.groups import expand_groups
from profctl.system.waiting import DEFAULT_TIMEOUT


@expand_groups
def command(
    *,
    pid: options.Pid = None,
    android: AndroidFlags,
    timeout: options.Timeout = DEFAULT_TIMEOUT,
    as_json: options.Json = False,
) -> None:
    """Pause Firefox's profiler and the sampler.

    \b
    Examples:
      profctl pause
    """
    from profctl.recording.control import set_paused

    remarks = output.ShownRemarks()
    wanted = android.app(pid, timeout) or pid
    results.print_step("Paused", set_paused(wanted, True, remarks, timeout), remarks, as_json)
