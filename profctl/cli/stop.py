"""profctl stop"""

from profctl.cli import options, output, results
from profctl.cli.android_flags import RecordingFlags
from profctl.cli.groups import SaveFlags, expand_groups


@expand_groups
def command(*, save: SaveFlags, which: RecordingFlags, as_json: options.Json = False) -> None:
    """Stop recording, and save the profile.

    It also saves a recording that something else began. After a failure it can be run again.

    \b
    Examples:
      profctl stop
      profctl stop 4242 -o slow-tab.json.gz --open
    """
    from profctl.recording.stop import stop

    remarks = output.ShownRemarks()
    saved = stop(which.wanted(), save.saving(), remarks, which.timeout)
    results.print_saved(saved, save, remarks, as_json)
