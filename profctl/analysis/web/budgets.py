"""What the budgets page:fcp, page:lcp, page:interaction and page:blocking measure."""

from math import inf
from typing import NamedTuple

from profctl.analysis.web import interactions, page_loads
from profctl.analysis.web.page_thread import EVENT, PageThread, shows_pages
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
    loads = [load for page in pages for load in page_loads.of(page, ())]
    if not loads:
        return None
    times = [load.fcp_ms if name == "fcp" else load.lcp_ms for load in loads]
    longest = max((ms for ms in times if ms is not None), default=None)
    if name == "lcp" and None in times and lacks_lcp_by_signal(profile):
        return Worst(longest, NO_LCP_BY_SIGNAL)
    if None in times:
        return Worst(longest, f"A page's load has no {name.upper()} in the recording.")
    if name == "lcp" and any(load.load_ms is None for load in loads):
        return Worst(longest, "A page had not loaded, so a larger paint may have followed.")
    return Worst(longest)


def _interaction(pages: list[PageThread]) -> Worst | None:
    found = [each for page in pages for each in interactions.timed(page)]
    if not found:
        return None
    is_cut = not all(each.slowest.is_whole for each in found)
    doubt = "The recording ended before an interaction was shown." if is_cut else None
    return Worst(max(each.duration for each in found), doubt)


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
    # Firefox marks a long task only once it has ended.
    is_cut = any(not event.is_whole for page in pages for event in page.markers[EVENT])
    return Worst(max(times), "An event's handler had not ended." if is_cut else None)
