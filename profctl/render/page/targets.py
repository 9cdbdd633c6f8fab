"""What a click on a finding shows in the timeline and the flame graph."""

from typing import Any

from profctl.analysis.findings import InThread, Stall
from profctl.analysis.web.results import Interaction, PageLoad
from profctl.profile.samples import ACTIVE
from profctl.render import words
from profctl.render.page.document import shown

Target = dict[str, Any]


def of_function(name: str | None, origin: str | None) -> Target:
    """It is known by how a report prints it, and by its whole origin."""
    if not name:
        return {}
    return {"function": (shown(words.function(name, origin)), shown(origin or ""))}


def of_span(found: InThread, start_ms: float, duration_ms: float) -> Target:
    return {"pid": found.pid, "tid": found.tid, "start_ms": start_ms, "duration_ms": duration_ms}


def of_stall(stall: Stall) -> Target:
    active_ms = sum(stall.states_ms.get(state.name.lower(), 0) for state in ACTIVE)
    return {
        **of_span(stall, stall.start_ms, stall.duration_ms),
        **of_function(stall.function, stall.origin),
        # Whether the flame graph needs waits switched on, to explain it.
        "has_waits": active_ms < 0.9 * stall.duration_ms,
    }


def of_interaction(found: Interaction) -> Target:
    """With the function that its longest part is blamed on."""
    parts = (
        (found.input_delay_ms, found.delay_function, found.delay_origin),
        (found.handler_ms, found.function, found.origin),
        (found.rendering_ms, found.rendering_function, found.rendering_origin),
    )
    _, name, origin = max(parts, key=lambda part: part[0])
    return of_span(found, found.start_ms, found.duration_ms) | of_function(name, origin)


def of_load(load: PageLoad) -> Target:
    """From the navigation to its last milestone."""
    last_ms = max(load.fcp_ms or 0, load.lcp_ms or 0, load.load_ms or 0)
    return of_span(load, load.start_ms, last_ms)
