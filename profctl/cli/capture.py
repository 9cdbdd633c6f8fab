"""profctl capture"""

from profctl.cli import options, output, results
from profctl.cli.android_flags import RecordingFlags
from profctl.cli.groups import SaveFlags, expand_groups


@expand_groups
def command(*, save: SaveFlags, which: RecordingFlags, as_json: options.Json = False) -> None:
    """Save what is recorded so far, and keep recording.

    \b
    Examples:
      profctl capture -o just-now.json.gz
    """
    from profctl.recording.control import capture

    remarks = output.ShownRemarks()
    saved = capture(which.wanted(), save.saving(), remarks, which.timeout)
    results.print_saved(saved, save, remarks, as_json)
