"""What the budgets page:fcp, page:lcp, page:interaction and page:blocking measure.

Firefox marks most things only once they have ended, so the worst can be the one that has no marker.
Whatever was under way as the recording ended, and could raise a time, puts that time in doubt.
"""

from itertools import starmap
from math import inf
from typing import NamedTuple

from profctl.analysis.markers.requests import slowest_first
from profctl.analysis.web import interactions, page_loads
from profctl.analysis.web.page_thread import (
    EVENT,
    PageThread,
    is_for_a_tab,
    request_markers,
    shows_pages,
)
from profctl.analysis.web.results import PageLoad
from profctl.analysis.web.visits import NO_LCP_BY_SIGNAL, lacks_lcp_by_signal
from profctl.profile.samples import Window
from profctl.profile.scripts import is_page_script
from profctl.profile.view import ProfileView

MISSING = {
    "fcp": "No page was loaded in the chosen threads while they were recorded.",
    "lcp": "No page was loaded in the chosen threads while they were recorded.",
    "interaction": "No click, tap or key reached a page. A script's own click() is none.",
    "blocking": "No chosen thread loaded a page or ran a page's script.",
}


class Worst(NamedTuple):
    ms: float | None
    doubt: str | None = None  # why the true time may be longer


def worst(profile: ProfileView, name: str) -> Worst | None:
    """Of all loads or interactions. None if there was none."""
    pages = [PageThread(profile, thread) for thread in profile.threads if shows_pages(thread)]
    if name == "interaction":
        return _interaction(pages)
    if name == "blocking":
        return _blocking(pages)
    return _paint(profile, pages, name)


def _paint(profile: ProfileView, pages: list[PageThread], name: str) -> Worst | None:
    loads = [(page, load) for page in pages for load in page_loads.of(page, ())]
    times = [load.fcp_ms if name == "fcp" else load.lcp_ms for _, load in loads]
    longest = max((ms for ms in times if ms is not None), default=None)
    if _awaits_a_document(profile):
        return Worst(longest, "A page's document had not arrived.")
    if not loads:
        return None
    if name == "lcp" and None in times and lacks_lcp_by_signal(profile):
        return Worst(longest, NO_LCP_BY_SIGNAL)
    if None in times:
        return Worst(longest, f"A page's load has no {name.upper()} in the recording.")
    if name == "lcp" and (why := next(filter(None, starmap(_unsettled, loads)), None)):
        return Worst(longest, f"{why}, so a larger paint may have followed.")
    return Worst(longest)


def _awaits_a_document(profile: ProfileView) -> bool:
    """Until the server answers, only the parent process knows of a navigation."""
    threads = (*profile.threads, *profile.unchosen)
    parents = (each for each in threads if each.is_main and each.process.kind == "default")
    return any(
        not each.is_whole and is_for_a_tab(each) and profile.window.touches(each.start, each.end)
        for parent in parents
        for each in request_markers(parent)
    )


def _unsettled(page: PageThread, load: PageLoad) -> str | None:
    """What the page was still doing that could give it a larger paint."""
    if load.load_ms is None:
        return "A page had not loaded"
    start = page.profile.zero + load.start_ms
    presses = (each for each in page.markers[EVENT] if interactions.is_press(each))
    if any(each.start > start and page.page_of(each) == load.url for each in presses):
        return None  # Firefox counts no paint after the first input
    if page.unfinished_task:
        return "A page's task had not ended"
    for each in slowest_first(page.profile, page.requests):
        is_own = each.start_ms >= load.start_ms and each.page in (load.url, None)
        if is_own and not each.finished and not each.favicon:
            return f"{each.url} had not finished"
    return None


def _frozen(pages: list[PageThread]) -> str | None:
    """That task's length is not known, nor which inputs were waiting for it."""
    for page in pages:
        unfinished = [Window(e.start, e.end) for e in page.markers[EVENT] if not e.is_whole]
        if page.unfinished_task:
            unfinished.append(page.unfinished_task)
        if any(map(page.is_looked_at, unfinished)):
            return "A page's task had not ended."
    return None


def _interaction(pages: list[PageThread]) -> Worst | None:
    found = [each for page in pages for each in interactions.timed(page)]
    if not found:
        return None
    is_cut = not all(each.slowest.is_whole for each in found)
    doubt = "The recording ended before an interaction was shown." if is_cut else None
    return Worst(max(each.duration for each in found), doubt or _frozen(pages))


def _blocking(pages: list[PageThread]) -> Worst | None:
    """A page that was loaded before the recording counts from the recording's start."""
    times = []
    for page in pages:
        loads = page_loads.of(page, ())
        times += [load.blocking_ms for load in loads]
        before = Window(-inf, page.profile.zero + loads[0].start_ms if loads else inf)
        if any(is_page_script(frame.function) for frame in page.thread.stacks.frames):
            times.append(page_loads.blocking_ms(page, before))
    if not times:
        return None
    if not any(page.has_samples for page in pages):
        return Worst(max(times), "Without samples, a task that had not ended does not show.")
    return Worst(max(times), _frozen(pages))
