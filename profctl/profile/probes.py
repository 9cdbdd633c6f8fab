"""Finds the probes among a profile's markers."""

from collections.abc import Sequence

from profctl.profile.marker_text import join_title
from profctl.profile.model import Marker, Profile, ProfiledProcess
from profctl.settings.config import BUILT_IN
from profctl.settings.probes import TOPIC_MARKER, Probe

_NAMED_BY_TEXT = ("UserTiming", "Mark")  # performance.mark(), and `profctl mark`
_LONGEST_TITLE = 200


def find_probes(profile: Profile, probes: Sequence[Probe]) -> dict[str, Marker]:
    """By name, the marker of each probe's first firing in the parent process.

    Children go through phases of the same names, so only a user's probe that the parent never
    fired is looked for in them.
    """
    found = _earliest(profile.processes[:1], probes)
    rest = [probe for probe in probes if probe.source != BUILT_IN and probe.name not in found]
    return found | (_earliest(profile.processes[1:], rest) if rest else {})


def _earliest(processes: Sequence[ProfiledProcess], probes: Sequence[Probe]) -> dict[str, Marker]:
    wanted: dict[tuple[str, str | None], list[str]] = {}
    for probe in probes:
        keys: list[tuple[str, str | None]] = [(TOPIC_MARKER, probe.topic)]
        if probe.marker:
            keys = [(probe.marker, None), *((name, probe.marker) for name in _NAMED_BY_TEXT)]
        for key in keys:
            wanted.setdefault(key, []).append(probe.name)
    names = {name for name, _ in wanted}
    found: dict[str, Marker] = {}
    for process in processes:
        for thread in process.threads:
            for marker in thread.markers(lambda name, _: name in names):
                for text in (None, _text(marker)):
                    for name in wanted.get((marker.name, text), ()):
                        if name not in found or marker.start < found[name].start:
                            found[name] = marker
    return found


def _text(marker: Marker) -> str:
    payload = marker.payload
    text = payload.get("name") or payload.get("eventType")
    return text if isinstance(text, str) else ""


def marker_title(marker: Marker) -> str:
    """For tools that give an event a name and nothing else: "DOMEvent: click"."""
    return join_title(marker.name, _text(marker))[:_LONGEST_TITLE]


def probe_title(name: str) -> str:
    return f"Probe: {name}"
