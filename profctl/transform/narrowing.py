"""The part of a profile that `--threads`, `--between` and `--waits` choose."""

from dataclasses import replace

from profctl.errors import BadInput
from profctl.profile.model import Profile
from profctl.profile.samples import ACTIVE, State, Window
from profctl.remarks import Remarks
from profctl.settings.threads import ThreadFilter
from profctl.settings.units import parse_seconds
from profctl.text import did_you_mean, split_list


def narrow(
    profile: Profile,
    threads: str | None,
    between: tuple[str, str] | None,
    with_waits: bool,
    remarks: Remarks,
) -> Profile:
    """A view that shares its threads with `profile`, and keeps the whole recording's times."""
    chosen = _choose_threads(profile, "*" if threads is None else threads, remarks)
    processes = [
        replace(each, threads=[t for t in each.threads if chosen.matches(t.name, t.pid)])
        for each in profile.processes
    ]
    view = replace(profile, processes=processes, counted=tuple(State) if with_waits else ACTIVE)
    view.extent, view.between = profile.extent, between and _window(profile, *between)
    return view


def _choose_threads(profile: Profile, text: str, remarks: Remarks) -> ThreadFilter:
    """A pattern that matches nothing is named."""
    patterns = split_list(text)
    threads = {(thread.name, thread.pid) for thread in profile.threads}
    unmatched = [
        pattern
        for pattern in patterns
        if pattern != "*" and not any(ThreadFilter([pattern]).matches(*each) for each in threads)
    ]
    for pattern in unmatched or ([] if patterns else [text]):
        cause = f"--threads: no thread in this profile matches '{pattern}'."
        names = (name for name, _ in threads)
        fix = did_you_mean(pattern, names, "`profctl report FILE --limit 0` lists them all.")
        if len(unmatched) == len(patterns):
            raise BadInput(cause, fix)
        remarks.warn(f"{cause} {fix}")
    return ThreadFilter(patterns)


def _window(profile: Profile, first: str, last: str) -> Window:
    """Each edge is the text of a mark, a time, `start`, `end`, or the name of a marker."""
    everything = profile.window
    start = min(start for start, _ in _moments(profile, first))
    end = min((end for _, end in _moments(profile, last) if end > start), default=None)
    if end is None or start > everything.end or end < everything.start:
        raise BadInput(
            f"--between: nothing was recorded from '{first}', which is at "
            f"{(start - profile.zero) / 1000:.3f}s, to '{last}'.",
            f"Give the earlier one first; the recording lasts {everything.duration / 1000:.3f}s.",
        )
    start = max(start, everything.start)
    return Window(start, max(start, min(end, everything.end)))


def _moments(profile: Profile, text: str) -> list[tuple[float, float]]:
    """Every start and end that `text` may mean, from the first kind of meaning that has any."""
    marks = [
        (str(marker.payload.get("name")), marker)
        for thread in profile.processes[0].threads
        for marker in thread.markers(lambda name, _: name == "Mark")
    ]
    if found := [(marker.start, marker.end) for name, marker in marks if name == text]:
        return found
    if (time := _time(text, profile)) is not None:
        return [(time, time)]
    names = {name for name, _ in marks}

    def is_meant(name: str, _: bool) -> bool:
        names.add(name)
        return name == text

    if found := [(m.start, m.end) for thread in profile.threads for m in thread.markers(is_meant)]:
        return found
    raise BadInput(
        f"--between: '{text}' is not a time, a mark or the name of a marker in this profile.",
        did_you_mean(
            text, names, "Write a time such as 1.5s, or the text that `profctl mark` was given."
        ),
    )


def _time(text: str, profile: Profile) -> float | None:
    word = text.strip().lower()
    if word == "end":
        return profile.window.end
    if word == "start" or (word.startswith("0") and not word.rstrip("msuµ ").strip("0.")):
        return profile.zero
    try:
        return profile.zero + parse_seconds(word, "--between") * 1000
    except BadInput:
        return None
