"""The page of `export --format html`: findings, a timeline of the threads, and a flame graph."""

from profctl.analysis import report as analysis
from profctl.analysis.critical_path.steps import find_path
from profctl.profile.samples import ACTIVE, State
from profctl.profile.view import ProfileView
from profctl.render import words
from profctl.render.page import findings, page_tracks, targets
from profctl.render.page.document import document, encode, shown
from profctl.render.page.lanes import lanes
from profctl.render.page.slots import slot_edges
from profctl.text import plural

MOST_DATA_BYTES = 8_000_000
MOST_STALLS = 100

_ROWS, _FIRST_ROWS = 10, 3
_ASSETS = (
    *("flame_graph.css", "findings.css", "summary.css", "page_tracks.css"),
    *("flame_graph.js", "thread.js", "timeline.js", "page_tracks.js", "findings.js"),
    *("search.js", "summary.js"),
)


def page(profile: ProfileView, title: str, filters: str = "") -> bytes:
    """`filters` are the flags that chose this part of the profile."""
    # The flame graph takes the place of each thread's own list of functions.
    report = analysis.build(
        profile, _ROWS, stall_limit=MOST_STALLS, by_cpu=True, shown=lambda _: []
    )
    if profile.during is None:
        report.critical_path = find_path(profile)
    stalls = report.stalls
    spans = [*map(targets.of_stall, stalls), *map(targets.of_interaction, report.interactions)]
    spans += map(targets.of_load, report.page_loads)
    moments = (each["start_ms"] + ms for each in spans for ms in (0, each["duration_ms"]))
    edges = slot_edges(report.start_ms, report.end_ms, moments)
    processes = plural(len({thread.pid for thread in report.threads}), "process")
    about = (
        shown(report.product),
        f"{plural(len(report.threads), 'thread')} in {processes}",
        f"{report.interval_ms:g} ms interval",
    )
    data = {
        "about": " · ".join(filter(None, about)),
        "filtered": _filtered(profile, filters),
        "findings": findings.of(report, _FIRST_ROWS),
        "edges": edges.tolist(),
        "states": [state.name.lower() for state in State],
        "active": ACTIVE,
        "with_waits": profile.counted != ACTIVE,
        "stalls": list(map(targets.of_stall, stalls)),
        "page_tracks": page_tracks.of(profile, report),
    }
    data["threads"] = lanes(profile, edges, stalls, MOST_DATA_BYTES - len(encode(data)))
    return document(title, "summary.html", _ASSETS, data)


def _filtered(profile: ProfileView, filters: str) -> str:
    """A reader who gets only the page must not take it for the whole recording."""
    kept = []
    if profile.unchosen:
        count = len(profile.threads)
        kept.append(f"{count:,} of {plural(count + len(profile.unchosen), 'thread')}")
    if profile.between:
        start, end = (words.seconds(ms - profile.zero) for ms in profile.between)
        kept.append(f"{start} to {end} of {words.seconds(profile.extent[1].end - profile.zero)}")
    if profile.during is not None:
        kept.append("only the time inside some markers")
    if not kept:
        return ""
    # What the user typed may name a site or a thread that scrubbing took out.
    flags = f" ({shown(filters)})" if filters and not profile.is_scrubbed else ""
    return f"Filtered: {', '.join(kept)}{flags}"
