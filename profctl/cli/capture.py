"""profctl capture"""

from profctl.cli import options, output, results
from profctl.cli.android_flags import AndroidFlags
from profctl.cli.groups import SaveFlags, expand_groups
from profctl.system.waiting import DEFAULT_TIMEOUT


@expand_groups
def command(
    *,
    pid: options.Pid = None,
    save: SaveFlags,
    android: AndroidFlags,
    timeout: options.Timeout = DEFAULT_TIMEOUT,
    as_json: options.Json = False,
) -> None:
    """Save what is recorded so far, and keep recording.

    \b
    Examples:
      profctl capture -o just-now.json.gz
    """
    from profctl.recording.control import capture

    remarks = output.ShownRemarks()
    wanted = android.app(pid, timeout) or pid
    results.print_saved(capture(wanted, save.saving(), remarks, timeout), save, remarks, as_json)
