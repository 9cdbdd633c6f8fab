"""A thread's stack table in flat arrays, and the call trees that samples make of it.

Nothing here recurses: real stacks can be thousands of frames deep.
"""

from array import array
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from profctl.formats.gecko import locations as functions
from profctl.formats.gecko import tables
from profctl.formats.gecko.document import Profile, Thread, damaged
from profctl.formats.gecko.locations import ROOT, Function
from profctl.profile.libraries import AddressSpace

NO_STACK = -1


class Stacks:
    """A stack is an index: one frame, on top of an earlier stack."""

    def __init__(self, process: Profile, space: AddressSpace, thread: Thread) -> None:
        self._space = space
        self._strings = tables.strings(thread)
        self._functions: dict[int, Function] = {}
        idle = {index for index, name in enumerate(process.categories) if name == "Idle"}
        locations, marks = array("i"), bytearray()  # marks: 0 no category, 1 idle, 2 another
        for frames in tables.batches(thread, tables.FrameRow):
            locations.extend([frame.location for frame in frames])
            marks.extend([0 if f.category is None else 2 - (f.category in idle) for f in frames])
        self.prefix, self._location, self._marks = array("i"), array("i"), bytearray(1)
        try:
            for rows in tables.batches(thread, tables.StackRow):
                self.prefix.extend([NO_STACK if r.prefix is None else r.prefix for r in rows])
                self._location.extend([locations[row.frame] for row in rows])
                # Shifted by one, so that reading a prefix that is not earlier raises.
                add, inherited = self._marks.append, self._marks
                for row in rows:
                    above = 0 if row.prefix is None else inherited[row.prefix + 1]
                    add(marks[row.frame] or above)
        except IndexError:
            raise damaged(f"a stack of {thread} has an index that is out of range") from None
        if max(locations, default=-1) >= len(self._strings):
            raise damaged(f"a frame of {thread} has a name that is out of range")

    def __len__(self) -> int:
        return len(self.prefix)

    def function(self, stack: int) -> Function:
        """The function on top."""
        location = self._location[stack]
        found = self._functions.get(location)
        if found is None:
            found = self._functions[location] = functions.parse(
                self._strings[location], self._space
            )
        return found

    def is_idle(self, stack: int) -> bool:
        """Whether the nearest frame with a category has the category Idle."""
        return self._marks[stack + 1] == 1

    def upward(self, stack: int) -> Iterator[Function]:
        """From the top of the stack to its root."""
        while stack != NO_STACK:
            yield self.function(stack)
            stack = self.prefix[stack]


class Node(NamedTuple):
    depth: int
    function: Function
    own: float
    total: float


@dataclass
class Sums:
    own: dict[Function, float] = field(default_factory=lambda: defaultdict(float))
    # Recursion counts once.
    total: dict[Function, float] = field(default_factory=lambda: defaultdict(float))
    # By caller and callee, looking through the frames that are only addresses.
    calls: dict[tuple[Function, Function], float] = field(
        default_factory=lambda: defaultdict(float)
    )
    # The addresses' own weight, by their nearest named caller.
    unnamed: dict[Function, float] = field(default_factory=lambda: defaultdict(float))


class CallTree:
    """`weights` says how much each stack was sampled."""

    def __init__(self, stacks: Stacks, weights: Mapping[int, float]) -> None:
        self._stacks, self.weights = stacks, weights
        # The extra last slot is the one that NO_STACK indexes: the parent of the roots.
        self._total = total = array("d", [0]) * (len(stacks) + 1)
        self._first_child = first_child = array("i", [NO_STACK]) * len(total)
        self._next_sibling = next_sibling = first_child[:]
        for stack, weight in weights.items():
            total[stack] = weight
        prefix = stacks.prefix
        for stack in range(max(weights, default=-1), -1, -1):
            if weight := total[stack]:
                parent = prefix[stack]
                total[parent] += weight
                next_sibling[stack] = first_child[parent]
                first_child[parent] = stack

    def _children(self, stack: int) -> Iterator[int]:
        child = self._first_child[stack]
        while child != NO_STACK:
            yield child
            child = self._next_sibling[child]

    def by_function(self) -> Sums:
        sums = Sums()
        function_of, total, weights = self._stacks.function, self._total, self.weights
        first_child, next_sibling = self._first_child, self._next_sibling
        # For each stack entered: the function if it is its outermost call, and the named caller.
        path: list[tuple[int, Function | None, Function]] = []
        entered: set[Function | None] = set()
        stack, caller = first_child[NO_STACK], ROOT
        while stack != NO_STACK or path:
            if stack == NO_STACK:
                finished, left, caller = path.pop()
                entered.discard(left)
                stack = next_sibling[finished]
                continue
            function = function_of(stack)
            if function in entered:
                path.append((stack, None, caller))
            else:
                path.append((stack, function, caller))
                entered.add(function)
                sums.total[function] += total[stack]
                if function.kind != "address":
                    sums.calls[caller, function] += total[stack]
            if function.kind != "address":
                caller = function
            if stack in weights:
                sums.own[function] += weights[stack]
                if function.kind == "address":
                    sums.unnamed[caller] += weights[stack]
            stack = first_child[stack]
        return sums

    def top_down(self, least: float = 0, named_callers: bool = False) -> Iterator[Node]:
        """Depth first and heaviest first, without nodes lighter than `least`.

        `named_callers` leaves out callers that are only addresses, which fork at every call site.
        """
        pending: list[tuple[Node, list[int]]] = []

        def push(depth: int, parents: list[int]) -> None:
            groups: dict[Function, list[int]] = defaultdict(list)
            for parent in parents:
                for child in self._children(parent):
                    function = self._stacks.function(child)
                    if _is_mute(function, named_callers) and child not in self.weights:
                        parents.append(child)  # its callees take its place
                    else:
                        groups[function].append(child)
            level = []
            for function, group in groups.items():
                own = sum(self.weights.get(stack, 0) for stack in group)
                total = sum(self._total[stack] for stack in group)
                if total >= least:
                    level.append((Node(depth, function, own, total), group))
            pending.extend(sorted(level, key=lambda entry: entry[0].total))

        push(0, [NO_STACK])
        while pending:
            node, group = pending.pop()
            yield node
            push(node.depth + 1, group)

    def bottom_up(self, least: float = 0, named_callers: bool = False) -> Iterator[Node]:
        """The same from the functions on top to their callers."""
        pending: list[tuple[Node, dict[int, float]]] = []
        function_of, prefix = self._stacks.function, self._stacks.prefix

        def push(depth: int, weights: Mapping[int, float]) -> None:
            groups: dict[Function, dict[int, float]] = defaultdict(lambda: defaultdict(float))
            for stack, weight in weights.items():
                while depth and stack != NO_STACK and _is_mute(function_of(stack), named_callers):
                    stack = prefix[stack]
                if stack != NO_STACK:
                    groups[function_of(stack)][prefix[stack]] += weight
            level = []
            for function, callers in groups.items():
                total = sum(callers.values())
                if total >= least:
                    level.append((Node(depth, function, 0 if depth else total, total), callers))
            pending.extend(sorted(level, key=lambda entry: entry[0].total))

        push(0, self.weights)
        while pending:
            node, callers = pending.pop()
            yield node
            push(node.depth + 1, callers)


def _is_mute(caller: Function, named_callers: bool) -> bool:
    return caller == ROOT or (named_callers and caller.kind == "address")
