"""A thread's functions, frames and stacks. Nothing here recurses: stacks can be very deep."""

from array import array
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

import msgspec

from profctl.errors import BadInput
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
        return cls(f"{library.name}+{address:#x}", "address", library.name)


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


class Frame(msgspec.Struct, gc=False):
    """Naming sets the function, file and line, and keeps the rest."""

    function: Function
    library: Library | None = None
    address: int | None = None  # within the library, if there is one
    category: str = ""
    file: str | None = None
    line: int | None = None
    inline_depth: int = 0


class Cause(NamedTuple):
    """What a wait was for, and who ended it. Each is empty where it is not known."""

    object: str = ""  # a path, or such as "timer", "lock 0x7f00" or "pipe:[1234]"
    woken_by: str = ""

    @property
    def is_disk(self) -> bool:
        is_file = self.object.startswith("/") and ", " not in self.object
        return is_file and not self.object.startswith(("/dev/", "/proc/"))


class Stacks:
    """A stack is an index into two columns: its top frame, and the earlier stack below that."""

    def __init__(self) -> None:
        self.frames: list[Frame] = []
        self.frame, self.parent = array("i"), array("i")
        self.causes: dict[int, Cause] = {}  # a wait has a stack of its own for each
        self._stackless: dict[Function, int] = {}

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

    def top(self, stack: int) -> Frame:
        return self.frames[self.frame[stack]]

    def upward(self, stack: int) -> Iterator[Function]:
        """From the top of the stack to its root."""
        while stack != NO_STACK:
            yield self.frames[self.frame[stack]].function
            stack = self.parent[stack]

    def path(self, stack: int) -> list[Function]:
        """From the root's callee to the top."""
        return [function for function in self.upward(stack) if function != ROOT][::-1]

    def check_depth(self, stacks: Iterable[int]) -> None:
        """Refuse stacks that a small table can describe, but that would take hours to walk."""
        if len(self) <= MAX_MEAN_DEPTH:
            return
        depths = array("q", [0]) * (len(self) + 1)  # NO_STACK indexes the extra last slot
        for stack, parent in enumerate(self.parent):
            depths[stack] = depths[parent] + 1
        walked = [depths[stack] for stack in stacks]
        if sum(walked) > max(MAX_FRAMES, MAX_MEAN_DEPTH * len(walked)):
            raise BadInput(
                f"A thread's stacks have {sum(walked):,} frames in all, which is above the limit "
                f"of {MAX_MEAN_DEPTH} for each.",
                "Leave that thread out with --threads.",
            )
