"""The page of `export --format html`: findings, a timeline of the threads, and a flame graph."""

from profctl.analysis import report as analysis
from profctl.analysis.critical_path.steps import find_path
from profctl.analysis.findings import Stall
from profctl.profile.samples import ACTIVE, State
from profctl.profile.view import ProfileView
from profctl.render.page import findings
from profctl.render.page.document import document, encode, shown
from profctl.render.page.lanes import lanes
from profctl.render.page.slots import slot_edges
from profctl.text import plural

MOST_DATA_BYTES = 8_000_000
MOST_STALLS = 100

_ROWS, _FIRST_ROWS = 10, 3
_ASSETS = (
    *("flame_graph.css", "findings.css", "summary.css"),
    *("flame_graph.js", "thread.js", "timeline.js", "findings.js", "summary.js"),
)


def page(profile: ProfileView, title: str) -> bytes:
    report = analysis.build(profile, _ROWS, stall_limit=MOST_STALLS, by_cpu=True)
    if profile.during is None:
        report.critical_path = find_path(profile)
    stalls = report.stalls
    moments = (each.start_ms + ms for each in stalls for ms in (0, each.duration_ms))
    edges = slot_edges(report.start_ms, report.end_ms, moments)
    processes = plural(len({thread.pid for thread in report.threads}), "process")
    about = (
        shown(report.product),
        f"{plural(len(report.threads), 'thread')} in {processes}",
        f"{report.interval_ms:g} ms interval",
    )
    data = {
        "about": " · ".join(filter(None, about)),
        "findings": findings.of(report, _FIRST_ROWS),
        "edges": edges.tolist(),
        "states": [state.name.lower() for state in State],
        "active": ACTIVE,
        "with_waits": profile.counted != ACTIVE,
        "stalls": [
            {
                "start_ms": each.start_ms,
                "duration_ms": each.duration_ms,
                "has_waits": _has_waits(each),
            }
            for each in stalls
        ],
    }
    data["threads"] = lanes(profile, edges, stalls, MOST_DATA_BYTES - len(encode(data)))
    return document(title, "summary.html", _ASSETS, data)


def _has_waits(stall: Stall) -> bool:
    """Whether the flame graph needs waits switched on, to explain it."""
    active_ms = sum(stall.states_ms.get(state.name.lower(), 0) for state in ACTIVE)
    return active_ms < 0.9 * stall.duration_ms
