"""profctl status"""

from profctl.cli import options, output, results
from profctl.cli.android_flags import RecordingFlags
from profctl.cli.groups import expand_groups

_CONDITIONS = {
    "recording": "recording",
    "paused": "paused",
    "ended": "ended; `profctl stop` saves it",
    "starting": "starting, or cut short while starting",
    "stopping": "being saved, or not saved yet; `profctl stop` finishes that",
    "damaged": "its state is damaged; `profctl stop` saves what there is",
}


@expand_groups
def command(*, which: RecordingFlags, as_json: options.Json = False) -> None:
    """Show what is being recorded, and how.

    \b
    Examples:
      profctl status
      profctl status 4242 --json
    """
    from profctl.recording.status import statuses

    remarks = output.ShownRemarks()
    wanted = which.wanted()
    found = statuses(wanted, remarks, which.timeout)
    if as_json:
        output.print_json({"recordings": found} | remarks.as_json())
        return
    if not found:
        output.print_line(
            f"{wanted} is not being recorded." if wanted else "Nothing is being recorded."
        )
    for each in found:
        since = f"for {each['seconds']:.0f} s" if each["seconds"] is not None else "not by profctl"
        backends = results.backends_text(each["backends"], each["sampler"])
        output.print_line(f"{each['target']}: {_CONDITIONS[each['state']]} ({since}; {backends})")
        results.print_settings(each)
        for name, active in each["active"].items():
            if active is False and each["state"] in ("recording", "paused"):
                remarks.warn(f"The {name} backend is no longer recording.")
