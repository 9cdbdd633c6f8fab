"""profctl resume"""

from profctl.cli import options, output, results
from profctl.host.waiting import DEFAULT_TIMEOUT


def command(
    pid: options.Pid = None,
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
    results.print_step("Resumed", set_paused(pid, False, remarks, timeout), remarks, as_json)
