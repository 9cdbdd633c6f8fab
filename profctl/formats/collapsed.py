"""Folded stacks, as flamegraph.pl, inferno and speedscope read them."""

from collections.abc import Iterator

from profctl.analysis.call_tree import CallTree
from profctl.analysis.tally import Tally
from profctl.formats.gecko.locations import Function
from profctl.formats.request import Request
from profctl.text import printable


def render(request: Request) -> Iterator[str]:
    """A line for each stack: its thread, its frames from the root, and its number of samples."""
    for track in request.tracks():
        weights = Tally(track).weights(request.with_waits)
        if not weights:
            continue
        thread = track.thread
        path = [_one_frame(f"{thread.name} ({track.process.label}, tid {thread.tid})")]
        for node in CallTree(track.stacks, weights).top_down():
            path[node.depth + 1 :] = [_one_frame(_text(node.function))]
            if node.own:
                yield f"{';'.join(path)} {round(node.own)}\n"


def _text(function: Function) -> str:
    return f"{function.name} ({function.origin})" if function.kind == "js" else function.name


def _one_frame(text: str) -> str:
    """The format has no escapes, and Rust's `[u8; 4]` has its separator."""
    return printable(text).replace(";", ",").strip() or "(unnamed)"
