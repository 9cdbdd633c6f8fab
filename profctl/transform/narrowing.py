"""The part of a profile that `--threads`, `--between`, `--during` and `--waits` choose."""

from collections.abc import Sequence
from dataclasses import replace

from profctl.errors import BadInput
from profctl.profile.marker_text import MARK, USER_TIMING, meant, names
from profctl.profile.model import Marker, Profile, Thread
from profctl.profile.probes import find_probes
from profctl.profile.samples import ACTIVE, State, Window, edges
from profctl.profile.view import ProfileView
from profctl.remarks import Remarks
from profctl.settings.probes import Probe, probe_table
from profctl.settings.units import parse_printed_ms
from profctl.text import did_you_mean, plural
from profctl.transform.thread_choice import choose_threads

_LISTED = "`profctl markers FILE` lists them."


def narrow(
    profile: Profile,
    threads: str | None,
    between: tuple[str, str] | None,
    with_waits: bool,
    remarks: Remarks,
    during: str | None = None,
) -> ProfileView:
    chosen = choose_threads(profile.threads, "*" if threads is None else threads, remarks)
    view = _with_threads(profile, chosen)
    window = between and _window(view, *between, remarks)
    if during is not None:
        spans = _spans(view, during, window, remarks)
        view = _with_threads(profile, set(spans))
        view.during = spans
    view.between = window
    view.counted = tuple(State) if with_waits else ACTIVE
    return view


def _with_threads(profile: Profile, chosen: set[Thread]) -> ProfileView:
    processes = [
        replace(each, threads=[thread for thread in each.threads if thread in chosen])
        for each in profile.processes
    ]
    others = [thread for thread in profile.threads if thread not in chosen]
    view = replace(ProfileView.of(profile), processes=processes, unchosen=others)
    view.extent = profile.extent
    return view


def _spans(
    view: ProfileView, text: str, window: Window | None, remarks: Remarks
) -> dict[Thread, Sequence[float]]:
    """Each thread's own markers. Those of another thread apply only if none has any."""
    markers = _markers(view, "--during", text, remarks)
    spans: dict[Thread, list[Window]] = {}
    for marker in markers:
        if (span := Window(marker.start, marker.end)).overlap(window or span):
            spans.setdefault(marker.thread, []).append(span)
    if not spans:
        if any(marker.duration for marker in markers):
            raise BadInput(f"--during: no '{text}' is inside --between.", "Leave one of them out.")
        raise BadInput(
            f"--during: '{text}' marks moments, which have no length.",
            "Use --between for the time from one mark to another.",
        )
    if markers[0].thread in view.unchosen:
        return dict.fromkeys(view.threads, edges(s for some in spans.values() for s in some))
    return {thread: edges(some) for thread, some in spans.items()}


def _window(view: ProfileView, first: str, last: str, remarks: Remarks) -> Window:
    everything = view.window
    starts = _moments(view, first, remarks)
    start = min(starts).start
    ends = starts if last == first else _moments(view, last, remarks)
    end = min((end for _, end in ends if end > start), default=None)
    if end is None or start > everything.end or end < everything.start:
        raise BadInput(
            f"--between: nothing was recorded from '{first}', which is at "
            f"{(start - view.zero) / 1000:.3f}s, to '{last}'.",
            f"Give the earlier one first; the recording lasts {everything.duration / 1000:.3f}s.",
        )
    start = max(start, everything.start)
    return Window(start, max(start, min(end, everything.end)))


def _moments(view: ProfileView, text: str, remarks: Remarks) -> list[Window]:
    """All that `text` may mean. A mark of that name comes before a time."""
    everyone = [*view.threads, *view.unchosen]
    in_parent = [thread for thread in everyone if thread.pid == view.processes[0].pid]
    found = _titled(in_parent, MARK, text)
    if not found and (time := _time(text, view)) is not None:
        # Pages often call their marks "start" and "end", but those words keep their meaning.
        if text.isalpha() and _titled(view.threads, USER_TIMING, text):
            remarks.note(f"--between: for the page's mark '{text}', write 'UserTiming: {text}'.")
        return [Window(time, time)]
    if not found and (probe := _probe(text)) and not meant(everyone, text):
        return [_moment_of(view, probe)]
    return [Window(m.start, m.end) for m in found or _markers(view, "--between", text, remarks)]


def _probe(text: str) -> Probe | None:
    return next((each for each in probe_table() if each.name.lower() == text.lower()), None)


def _moment_of(view: ProfileView, probe: Probe) -> Window:
    """Whichever threads were chosen."""
    processes = [
        replace(each, threads=each.threads + [t for t in view.unchosen if t.pid == each.pid])
        for each in view.processes
    ]
    whole = replace(view, processes=processes)
    if marker := find_probes(whole, [probe]).get(probe.name):
        return Window(marker.start, marker.start)
    if fired := find_probes(whole, probe_table()):
        hint = f"Choose one that did: {', '.join(sorted(fired, key=lambda n: fired[n].start))}."
    else:
        hint = "Record a launch with `profctl run`. `profctl probes` says when each probe fires."
    meaning = f" ({probe.description})" if probe.description else ""
    raise BadInput(
        f"--between: the probe '{probe.name}' did not fire in this recording{meaning}.", hint
    )


def _markers(view: ProfileView, flag: str, text: str, remarks: Remarks) -> list[Marker]:
    if found := meant(view.threads, text):
        return found
    if found := meant(view.unchosen, text):
        owners = list(dict.fromkeys(marker.thread for marker in found))
        whose = owners[0] if len(owners) == 1 else plural(len(owners), "other thread")
        remarks.note(
            f"{flag}: no chosen thread has a marker '{text}', so this uses {whose}.",
            topic=f"{flag} {text}",
        )
        return found
    known = names([*view.threads, *view.unchosen], with_marks=True)
    if flag == "--between":
        known |= {probe.name for probe in probe_table()}
    what = "a time, a mark or" if flag == "--between" else "a measure or"
    fix = f"Write a time such as 1.5s, or a marker's name; {_LISTED}"
    raise BadInput(
        f"{flag}: '{text}' is not {what} the name of a marker in this profile.",
        did_you_mean(text, known, fix if flag == "--between" else _LISTED),
    )


def _titled(threads: Sequence[Thread], name: str, text: str) -> list[Marker]:
    markers = (each for t in threads for each in t.markers(lambda other, _: other == name))
    return [marker for marker in markers if str(marker.payload.get("name")) == text]


def _time(text: str, profile: Profile) -> float | None:
    word = text.strip().lower()
    if word == "end":
        return profile.window.end
    is_zero = word.startswith("0") and not word.rstrip("msuµ ").strip("0.")  # in any unit, or none
    if word == "start" or is_zero:
        return profile.zero
    try:
        ms = parse_printed_ms(word.removeprefix("-"), "--between", "s")
        # A report prints a time below zero for what began before the recording.
        return profile.zero if word.startswith("-") else profile.zero + ms
    except BadInput:
        return None
