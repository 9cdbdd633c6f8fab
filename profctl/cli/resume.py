"""profctl resume"""

from profctl.cli import options, output, results
from profctl.cli.android_flags import RecordingFlags
from profctl.cli.groups import expand_groups


@expand_groups
def command(*, which: RecordingFlags, as_json: options.Json = False) -> None:
    """Go on with a paused recording.

    \b
    Examples:
      profctl resume
    """
    from profctl.recording.control import set_paused

    remarks = output.ShownRemarks()
    state = set_paused(which.wanted(), False, remarks, which.timeout)
    results.print_step("Resumed", state, remarks, as_json)
