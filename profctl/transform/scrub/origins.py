"""Who wrote a frame's text: a compiler, Firefox or a page.

A frame is a single string, and a page can give that string any form. Firefox cuts a function's
name at a NUL, so a function can be named "secret (chrome://a.js:1:1)" and nothing more. An event's
name ends a label in the same way. What a page cannot choose is the rest of the frame's row: its
category, the window that it ran in, and its thread. The origin is decided from those alone.
"""

from enum import Enum
from typing import Any

from profctl.settings.threads import MAIN_THREAD
from profctl.transform.scrub.public import public

_NO_WINDOW_FROM = 1 << 63  # older versions write -1, unsigned, in place of 0


class Origin(Enum):
    NATIVE = "an address, a symbol, or a frame from a recorder other than Firefox"
    LABEL = "Firefox's own words, which a page's may follow"
    FIREFOX_SCRIPT = "JavaScript that ran outside every page"
    PAGE_SCRIPT = "JavaScript or WebAssembly that may be a page's"


def is_recorded_by_firefox(meta: dict[str, Any]) -> bool:
    """Converters, such as perf's, give their native frames a category. Firefox does not."""
    return bool(meta.get("appBuildID")) or not meta.get("presymbolicated")


def hosts_firefox_scripts(thread_name: object, process_type: object) -> bool:
    """A page's workers have no window, so in their threads a missing window proves nothing."""
    return thread_name == MAIN_THREAD or process_type == "default"


def firefox_windows(pages: list[dict[str, Any]] | None) -> set[int]:
    """The windows of Firefox's own interface, in which no site's script can run."""
    found = set()
    for page in pages or ():
        url = str(page.get("url", "")).partition("?")[0].partition("#")[0]
        if url.startswith("chrome://") or url in public().about_pages:
            found.add(page["innerWindowID"])
    return found


class FrameOrigins:
    """For the frames that refer to the categories in one `meta`."""

    def __init__(self, meta: dict[str, Any], firefox_windows: set[int]) -> None:
        self._firefox_windows = firefox_windows
        self._javascript_categories = set[int]()
        # Each is a set of (category, subcategory).
        self._javascript, self._webassembly = set[tuple[int, int]](), set[tuple[int, int]]()
        for category, declared in enumerate(meta.get("categories") or ()):
            if declared.get("name") != "JavaScript":
                continue
            self._javascript_categories.add(category)
            for subcategory, name in enumerate(declared.get("subcategories") or ()):
                if name == "Interpreter" or name.startswith("JIT ("):
                    self._javascript.add((category, subcategory))
                elif name.startswith("Wasm"):
                    self._webassembly.add((category, subcategory))

    def is_javascript(self, category: float | None) -> bool:
        return category in self._javascript_categories

    def of(
        self,
        category: float | None,
        subcategory: float | None,
        window: float | None,
        thread_hosts_firefox_scripts: bool,
    ) -> Origin:
        """Of a frame that Firefox recorded."""
        has_window = window is not None and 0 < window < _NO_WINDOW_FROM
        is_in_page = has_window and window not in self._firefox_windows
        if category is None:
            return Origin.PAGE_SCRIPT if is_in_page else Origin.NATIVE
        if (category, subcategory) in self._webassembly:  # it has no window, wherever it runs
            return Origin.PAGE_SCRIPT
        if (category, subcategory) not in self._javascript:
            return Origin.LABEL
        if is_in_page or not thread_hosts_firefox_scripts:
            return Origin.PAGE_SCRIPT
        return Origin.FIREFOX_SCRIPT
