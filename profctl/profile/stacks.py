"""A thread's functions, frames and stacks. Nothing here recurses: stacks can be very deep."""

from array import array
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, lru_cache, reduce
from itertools import compress
from typing import Literal, NamedTuple

import msgspec

from profctl.errors import BadInput
from profctl.profile.causes import NO_CAUSE, Cause
from profctl.profile.libraries import Library

NO_STACK = -1
MAX_MEAN_DEPTH = 500  # of a thread's stacks, once they have MAX_FRAMES frames in all
MAX_FRAMES = 10_000_000


class Function(NamedTuple):
    name: str
    kind: Literal["js", "native", "label", "address"] = "label"
    origin: str = ""  # a library, or a script with line and column

    @classmethod
    def unnamed(cls, library: Library | None, address: int) -> "Function":
        if library is None:
            return cls(hex(address), "address")
        return _unnamed(library.name, address)


@lru_cache(4096)  # threads have many addresses in common, and then share one copy
def _unnamed(library: str, address: int) -> Function:
    return Function(f"{library}+{address:#x}", "address", library)


ROOT = Function("(root)")
CUT_SHORT = Function("(stack cut short)")

# Each of these stands in for the stack of time that has none.
KERNEL = Function("(kernel)")
UNSEEN_RUNNING = Function("(running)")
UNSEEN_RUNNABLE = Function("(runnable)")
UNSEEN_WAIT = Function("(unseen wait)")
NO_SAMPLES = Function("(no samples)")
PAUSED = Function("(paused)")
STACKLESS = (KERNEL, UNSEEN_RUNNING, UNSEEN_RUNNABLE, UNSEEN_WAIT, NO_SAMPLES, PAUSED)


class Generated(NamedTuple):
    """A frame as it was in a bundle, before a source map named it."""

    function: Function
    line: int | None
    column: int | None


class Frame(msgspec.Struct, gc=False):
    """Naming sets the function, file and line, and keeps the rest.

    A call that was inlined is a frame of its own, with the address of the frames around it.
    """

    function: Function
    library: Library | None = None
    address: int | None = None  # within the library, if there is one
    category: str = ""
    file: str | None = None
    line: int | None = None
    inline_depth: int = 0
    column: int | None = None  # in a script
    generated: Generated | None = None


Name = tuple[Function, str | None, int | None]  # with a file and a line


class Stacks:
    """A stack is an index into two columns: its top frame, and the stack below that."""

    def __init__(self) -> None:
        self.frames: list[Frame] = []
        self.frame, self.parent = array("i"), array("i")
        self.causes: dict[int, Cause] = {}  # a wait has a stack of its own for each
        self.is_renamed = False
        self.times_renamed = 0
        self._is_ordered = True  # whether each stack comes after the one below it
        self._stackless: dict[Function, int] = {}
        self._with_cause: dict[tuple[int, Cause], int] = {}

    def __len__(self) -> int:
        return len(self.parent)

    def add(self, parent: int, frame: int) -> int:
        self.parent.append(parent)
        self.frame.append(frame)
        return len(self.parent) - 1

    def stackless(self, label: Function) -> int:
        """The stack for time that has none: `label`, called by the root."""
        if label not in self._stackless:
            parent = NO_STACK if label == ROOT else self.stackless(ROOT)
            self.frames.append(Frame(label, category="Other"))
            self._stackless[label] = self.add(parent, len(self.frames) - 1)
        return self._stackless[label]

    def with_cause(self, stack: int, cause: Cause) -> int:
        """A copy of `stack` for the waits there that had this cause."""
        if cause == NO_CAUSE:
            return stack
        if (stack, cause) not in self._with_cause:
            copy = self._with_cause[stack, cause] = self.add(self.parent[stack], self.frame[stack])
            self.causes[copy] = cause
        return self._with_cause[stack, cause]

    def cause(self, stack: int) -> Cause:
        return self.causes.get(stack, NO_CAUSE)

    def top(self, stack: int) -> Frame:
        return self.frames[self.frame[stack]]

    def upward(self, stack: int, inlined: bool = True) -> Iterator[Function]:
        """From the top of the stack to its root."""
        while stack != NO_STACK:
            frame = self.frames[self.frame[stack]]
            if inlined or not frame.inline_depth:
                yield frame.function
            stack = self.parent[stack]

    def frames_of(self, stack: int) -> list[Frame]:
        """From the root's callee to the top."""
        found, frames, frame_of, parent_of = [], self.frames, self.frame, self.parent
        while stack != NO_STACK:
            found.append(frames[frame_of[stack]])
            stack = parent_of[stack]
        return [frame for frame in reversed(found) if frame.function != ROOT]

    def in_order(self) -> Sequence[int]:
        """Every stack, each after the one below it."""
        return range(len(self)) if self._is_ordered else in_order(self.parent)

    def sites(self) -> Iterator[tuple[Frame, int]]:
        """The innermost frame at each address in a library, and the address of its instruction.

        A return address is past its call, and past the function if that call came last.
        """
        frames = self.frames

        def frames_at(stacks: Iterable[int]) -> set[int]:
            indexes = set(map(self.frame.__getitem__, set(stacks) - {NO_STACK}))
            return set(map(id, map(frames.__getitem__, indexes)))

        callers, depths = frames_at(self.parent), [frame.inline_depth for frame in frames]
        is_inlined = map(depths.__getitem__, self.frame) if any(depths) else ()
        outer = frames_at(compress(self.parent, is_inlined))
        for key, each in {id(frame): frame for frame in frames}.items():
            if each.library and each.address is not None and key not in outer:
                yield each, each.address - (key in callers)

    def rename(self, names: Iterable[tuple[Frame, Sequence[Name]]]) -> None:
        """Give sites their names, outermost first. Every stack keeps its index and its meaning."""
        self.times_renamed += 1
        chains: dict[int, tuple[int, range]] = {}  # the old depth, and the new outer frames
        for site, (*outer, innermost) in names:
            if outer or site.inline_depth:
                first = len(self.frames)
                chains[id(site)] = site.inline_depth, range(first, first + len(outer))
                self.frames += [
                    Frame(function, site.library, site.address, site.category, file, line, depth)
                    for depth, (function, file, line) in enumerate(outer)
                ]
            self.is_renamed |= "native" in (site.function.kind, innermost[0].kind)
            (site.function, site.file, site.line), site.inline_depth = innermost, len(outer)
        if not chains:
            return
        add = cache(self.add)
        for stack in range(len(self)):
            if chain := chains.get(id(self.top(stack))):
                below = self.parent[stack]
                for _ in range(chain[0]):
                    below = NO_STACK if below == NO_STACK else self.parent[below]
                self.parent[stack], self._is_ordered = reduce(add, chain[1], below), False

    def path(self, stack: int) -> list[Function]:
        return [frame.function for frame in self.frames_of(stack)]

    def check_depth(self, stacks: Iterable[int]) -> None:
        """Refuse stacks that a small table can describe, but that would take hours to walk."""
        if len(self) <= MAX_MEAN_DEPTH:
            return
        depths = array("q", [0]) * (len(self) + 1)  # NO_STACK indexes the extra last slot
        for stack in self.in_order():
            depths[stack] = depths[self.parent[stack]] + 1
        walked = [depths[stack] for stack in stacks]
        if sum(walked) > max(MAX_FRAMES, MAX_MEAN_DEPTH * len(walked)):
            raise BadInput(
                f"A thread's stacks have {sum(walked):,} frames in all, which is above the limit "
                f"of {MAX_MEAN_DEPTH} for each.",
                "Leave that thread out with --threads.",
            )


def in_order(parents: Sequence[int]) -> Sequence[int]:
    order, seen = array("i"), bytearray(len(parents)) + b"\1"  # NO_STACK indexes the last slot
    for stack in range(len(parents)):
        chain = []
        while not seen[stack]:
            chain.append(stack)
            seen[stack], stack = 1, parents[stack]
        order.extend(reversed(chain))
    return order


def positions(order: Sequence[int]) -> list[int | None]:
    """Where each stack is in `order`. NO_STACK indexes the last, which is None."""
    found: list[int | None] = [None] * (len(order) + 1)
    for position, stack in enumerate(order):
        found[stack] = position
    return found
