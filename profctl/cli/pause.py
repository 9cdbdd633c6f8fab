"""profctl pause"""

from profctl.cli import options, output, results
from profctl.host.waiting import DEFAULT_TIMEOUT


def command(
    pid: options.Pid = None,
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
    results.print_step("Paused", set_paused(pid, True, remarks, timeout), remarks, as_json)
