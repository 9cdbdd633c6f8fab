"""A page's time as its author thinks of it: scripts, style, layout and GC, and npm packages.

Firefox's own code is nothing that a page can change. So the time in it counts for the script that
called it, whether that is a DOM call, a built-in function or a reflow that the script forced.
"""

from collections import defaultdict

import numpy as np

from profctl.analysis.findings import thread_fields
from profctl.analysis.time.tally import MS, Tally
from profctl.analysis.web.results import PageTime, ScriptTime
from profctl.profile.ancestors import Ancestors
from profctl.profile.model import Thread
from profctl.profile.scripts import is_page_script, is_wasm, package_of
from profctl.profile.stacks import Frame, Function, Stacks

KINDS = ("other", "script", "wasm", "style", "layout", "paint", "gc")
_CATEGORIES = {"Layout": "layout", "Graphics": "paint", "GC / CC": "gc"}
# These labels have the category Layout too.
_STYLE_LABELS = ("Style", "Update stylesheet", "RestyleManager", "CSS parsing", "ElementState")
_PAINT_LABELS = ("Update the rendering Paint",)


def runs_pages(thread: Thread) -> bool:
    return thread.process.kind == "tab" and any(
        is_page_script(frame.function) for frame in thread.stacks.frames
    )


def folded(stacks: Stacks, tree: Ancestors) -> np.ndarray:
    """For each stack, the one that its time counts for.

    That is the stack cut off at its innermost page's script, or the same one if it has none.
    """
    is_script = np.array([is_page_script(frame.function) for frame in stacks.frames])[stacks.frame]
    every = np.arange(len(stacks))
    nearest = tree.inherited(np.where(is_script, every + 1, 0))  # from 1, as 0 is for none
    return np.where(nearest, nearest - 1, every)


def of(thread: Thread, tally: Tally, limit: int | None) -> PageTime | None:
    """None if no page's script ran."""
    if not runs_pages(thread):
        return None
    stacks, ms = thread.stacks, tally.weights[MS]
    scripts = list({f.function: None for f in stacks.frames if is_page_script(f.function)})
    tree = Ancestors(stacks.parent)
    numbers = {function: number for number, function in enumerate(scripts, 1)}  # 0 is for none
    by_frame = np.array([numbers.get(frame.function, 0) for frame in stacks.frames])
    nearest = by_frame[stacks.frame][folded(stacks, tree)]
    own = dict(zip(scripts, np.bincount(nearest, ms, len(scripts) + 1)[1:].tolist(), strict=True))
    ranked = sorted(filter(own.__getitem__, own), key=lambda function: -own[function])
    if not ranked:
        return None
    by_frame = np.array([KINDS.index(_kind(frame)) for frame in stacks.frames])
    by_kind = np.bincount(tree.inherited(by_frame[stacks.frame]), ms, len(KINDS)).round(3)
    return PageTime(
        *thread_fields(thread),
        script=thread.worker_script,
        total_ms=round(float(ms.sum()), 3),
        kinds_ms=dict(zip(KINDS, by_kind.tolist(), strict=True)),
        packages_ms=_by_package(own),
        functions=[
            ScriptTime(f.name, f.origin, package_of(f), round(own[f], 3)) for f in ranked[:limit]
        ],
    )


def _kind(frame: Frame) -> str:
    """A frame of the kind "other" takes its caller's."""
    function = frame.function
    if is_page_script(function):
        return "wasm" if is_wasm(function) else "script"
    if frame.category == "Layout" and function.name.startswith(_STYLE_LABELS):
        return "style"
    if frame.category == "Layout" and function.name.startswith(_PAINT_LABELS):
        return "paint"
    return _CATEGORIES.get(frame.category, "other")


def _by_package(own: dict[Function, float]) -> dict[str, float]:
    found: dict[str, float] = defaultdict(float)
    for function, ms in own.items():
        if ms and (package := package_of(function)):
            found[package] += ms
    return {name: round(found[name], 3) for name in sorted(found, key=lambda name: -found[name])}
