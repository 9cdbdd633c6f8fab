"""Firefox's markers for the frames of a page.

A page's refresh driver ticks once for each frame. It runs the page's animations, works out style
and layout, and hands the result to the renderer. Each tick's marker lists its reasons, in words
that differ between versions of Firefox.
"""

import re
from functools import lru_cache
from typing import NamedTuple

from profctl.profile.model import Marker

TICK = "RefreshDriverTick"
SKIPPED_TICK = "RefreshDriverTick waiting for paint"  # the renderer still had earlier frames
VSYNC = "VsyncTimestamp"  # on the Compositor thread, for each refresh of the display
TIMER = "setTimeout callback"  # also for `setInterval`

CSS_ANIMATION = "CSS animation"  # or a transition, or one that a script made
_REASONS = {
    "requestAnimationFrame": re.compile(r"frame ?(request ?)?callback", re.IGNORECASE),
    CSS_ANIMATION: re.compile(r"Update ?animations|DocumentTimeline", re.IGNORECASE),
    "animated image": re.compile(r"HasImageAnimations"),
    "scrolling": re.compile(r"Scroll ?(steps|events)|smooth scroll", re.IGNORECASE),
}
# Such as "setInterval handler with interval 99ms: pollTabs (https://a.test/app.js:1)".
_TIMER_TEXT = re.compile(r"(\w+) handler with interval (\d+)ms(?:: (.*?) ?\((\S*)\))?")


class Timer(NamedTuple):
    call: str  # "setTimeout" or "setInterval"
    interval_ms: int
    function: str
    origin: str


@lru_cache(maxsize=1000)
def timer(text: str) -> Timer | None:
    """By the text of a TIMER marker."""
    match = _TIMER_TEXT.match(text)
    return Timer(match[1], int(match[2]), match[3] or "", match[4] or "") if match else None


@lru_cache(maxsize=1000)
def reason(text: str) -> str | None:
    """What animates, by the text of a tick's marker. None if something just changed once."""
    if text in _REASONS:  # all that scrubbing leaves of it
        return text
    return next((name for name, pattern in _REASONS.items() if pattern.search(text)), None)


def window_id(marker: Marker) -> int:
    """A key of `Profile.pages`, or 0."""
    found = marker.payload.get("innerWindowID")
    return found if isinstance(found, int) else 0
