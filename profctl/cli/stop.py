"""profctl stop"""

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
    """Stop recording, and save the profile.

    It also saves a recording that something else began. After a failure it can be run again.

    \b
    Examples:
      profctl stop
      profctl stop 4242 -o slow-tab.json.gz --open
    """
    from profctl.recording.stop import stop

    remarks = output.ShownRemarks()
    wanted = android.app(pid, timeout) or pid
    results.print_saved(stop(wanted, save.saving(), remarks, timeout), save, remarks, as_json)
