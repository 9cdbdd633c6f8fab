"""profctl pause"""

from profctl.cli import options, output, results
from profctl.cli.android_flags import RecordingFlags
from profctl.cli.groups import expand_groups


@expand_groups
def command(*, which: RecordingFlags, as_json: options.Json = False) -> None:
    """Pause Firefox's profiler and the sampler.

    \b
    Examples:
      profctl pause
    """
    from profctl.recording.control import set_paused

    remarks = output.ShownRemarks()
    state = set_paused(which.wanted(), True, remarks, which.timeout)
    results.print_step("Paused", state, remarks, as_json)
