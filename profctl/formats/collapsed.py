"""Folded stacks, as flamegraph.pl, inferno and speedscope read them."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache

from profctl.profile.model import Profile
from profctl.profile.stacks import Function
from profctl.profile.view import ProfileView
from profctl.text import printable


def write(profile: Profile) -> Iterator[bytes]:
    """A line for each stack: its thread, its frames from the root, and its time in intervals."""
    profile = ProfileView.of(profile)
    text = cache(_text)
    carried = 0.0  # readers want whole numbers, and rounding each alone would lose the short ones
    for thread in profile.threads:
        by_stack: dict[int, float] = defaultdict(float)
        for start, end, _, state, stack, _ in profile.samples(thread):
            if state in profile.counted:
                by_stack[stack] += end - start
        thread.stacks.check_depth(by_stack)
        title = text(Function(f"{thread.name} ({thread.process.label}, tid {thread.tid})"))
        by_path: dict[tuple[str, ...], float] = defaultdict(float)
        for stack, ms in by_stack.items():
            by_path[tuple(map(text, thread.stacks.path(stack)))] += ms
        # The rounding is carried within each top function first, so self times stay true.
        for path in sorted(by_path, key=lambda path: path[::-1]):
            carried += by_path[path] / profile.interval_ms
            if (intervals := round(carried)) > 0:
                carried -= intervals
                yield f"{';'.join((title, *path))} {intervals}\n".encode()


def _text(function: Function) -> str:
    """The format has no escapes, and Rust's `[u8; 4]` has its separator."""
    name = f"{function.name} ({function.origin})" if function.kind == "js" else function.name
    return printable(name).replace(";", ",").strip() or "(unnamed)"
