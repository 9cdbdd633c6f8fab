"""The functions that allocate most, from the markers of the feature `jsallocations`.

Firefox marks a random share of all allocations, so the bytes compare but are not totals.
"""

from collections import Counter, defaultdict
from functools import cache, partial

from profctl.analysis.stalls import blame
from profctl.analysis.web.results import Allocator
from profctl.profile.scripts import is_page_script
from profctl.profile.stacks import NO_STACK, Function
from profctl.profile.view import ProfileView

FEATURE = "jsallocations"
_MARKER = "JS allocation"
_NO_SCRIPT = Function("(no script)")
_MOST_CLASSES = 3


def largest(profile: ProfileView, limit: int | None) -> list[Allocator]:
    if FEATURE not in ((profile.configuration or {}).get("features") or ()):
        return []
    sizes: dict[Function, Counter[str]] = defaultdict(Counter)  # by class
    counts = Counter[Function]()
    for thread in profile.threads:
        nearest = cache(partial(blame.nearest, thread.stacks))
        for marker in profile.markers(thread, lambda name, _: name == _MARKER):
            payload, stack = marker.payload, marker.stack
            if isinstance(size := payload.get("size"), int) and size > 0:
                function = None if stack == NO_STACK else nearest(stack)
                function = function if function and function.kind == "js" else _NO_SCRIPT
                sizes[function][str(payload.get("className"))] += size
                counts[function] += 1
    if any(map(is_page_script, sizes)):  # Firefox's own scripts are nothing that a page can mend
        sizes = {function: each for function, each in sizes.items() if is_page_script(function)}
    total = sum(classes.total() for classes in sizes.values())
    return [
        Allocator(
            function=function.name,
            origin=function.origin,
            bytes=classes.total(),
            share=round(classes.total() / total, 4),
            count=counts[function],
            classes=[name for name, _ in classes.most_common(_MOST_CLASSES)],
        )
        for function, classes in sorted(sizes.items(), key=lambda each: -each[1].total())[:limit]
    ]
