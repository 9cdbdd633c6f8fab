"""profctl resume"""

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
    """Go on with a paused recording.

    \b
    Examples:
      profctl resume
    """
    from profctl.recording.control import set_paused

    remarks = output.ShownRemarks()
    wanted = android.app(pid, timeout) or pid
    results.print_step("Resumed", set_paused(wanted, False, remarks, timeout), remarks, as_json)
