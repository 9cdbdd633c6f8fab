"""A thread's frames and stacks, taken from tables that it may share with other threads."""

from array import array
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from profctl.formats.damage import damaged
from profctl.formats.processed.document import Table, checked
from profctl.formats.processed.versions import Columns
from profctl.profile.libraries import Library
from profctl.profile.scripts import nameless
from profctl.profile.stacks import NO_STACK, UNSEEN_WAIT, Frame, Function, Stacks

_LIBRARY = 1  # a type of resource
_MOST_REUSE, _NEVER_REFUSED = 16, 2_000_000  # of shared stacks, by all threads together


@dataclass(eq=False)
class StackTables:
    tables: Table  # a thread, or `shared`
    shared: Table
    version: int
    libraries: list[Library]
    categories: list[str]
    is_firefoxs: bool
    common: "StackTables | None" = None  # those in `shared`, if these are a thread's

    def __post_init__(self) -> None:
        self._function, self._taken = cache(self._new_function), 0

    @cached_property
    def strings(self) -> list[str]:
        if self.common is None or "stringArray" in self.tables:
            return self.tables.get("stringArray", list[str], [])
        return self.common.strings

    @cached_property
    def _columns(self) -> dict[str, memoryview]:
        """As whole numbers, with -1 for none. No index is out of range."""
        read = Columns(self.tables, self.shared, self.version)
        limits = {"frame": len(read.frames["func"]), "func": len(read.functions["name"])}
        limits |= dict.fromkeys(("name", "fileName", "resource name"), len(self.strings))
        limits |= {"lib": len(self.libraries), "resource": len(read.resources["name"])}
        resources = {f"resource {key}": read.resources[key] for key in ("name", "type")}
        found = {
            key: checked(np.minimum(column, 2.0**62), limits.get(key, 1 << 63), key)
            for key, column in (read.stacks | read.frames | read.functions | resources).items()
        }
        if any((found[key] < 0).any() for key in ("frame", "func", "name")):
            raise damaged("a stack has no frame, or a frame no name")
        if (found["prefix"] >= np.arange(len(found["prefix"]))).any():
            raise damaged("a stack is its own caller, or has one that comes later")
        return {key: column.data for key, column in found.items()}

    def __len__(self) -> int:
        return len(self._columns["prefix"])

    def extract(self, used: np.ndarray) -> tuple[Stacks, np.ndarray]:
        """Those stacks and all below them, and the index that each has in the file."""
        prefix, wanted = self._columns["prefix"], {NO_STACK}
        for stack in used.tolist():
            while stack not in wanted:
                wanted.add(stack)
                stack = prefix[stack]
        self._taken += len(wanted)
        if self._taken > max(_NEVER_REFUSED, _MOST_REUSE * len(prefix)):
            raise damaged(f"its threads share their stacks over the limit of {_MOST_REUSE} times")
        rows = np.sort(np.fromiter(wanted, int, len(wanted)))[1:]
        below = np.asarray(prefix)[rows]
        parents = np.where(below == NO_STACK, NO_STACK, np.searchsorted(rows, below))
        # Firefox's stacks only repeat their frames' categories, but Vernier's tell a wait. So the
        # model gets a frame for each pair of a frame and a stack's category, as one number here.
        kinds = len(self.categories) + 1
        keys = np.asarray(self._columns["frame"])[rows].astype(int) * kinds
        if not self.is_firefoxs:
            own = np.asarray(self._columns["own category"])[rows] + 1
            keys += np.where(own < kinds, own, 0)
        distinct, frames = np.unique(keys, return_inverse=True)
        stacks = Stacks()
        stacks.parent = array("i", parents.astype("i").tobytes())
        stacks.frame = array("i", frames.astype("i").tobytes())
        stacks.frames = [self._frame(*divmod(key, kinds)) for key in distinct.tolist()]
        _set_depths(stacks)
        _restore_return_addresses(stacks, self.is_firefoxs)
        return stacks, rows

    def frame_row(self, stack: int) -> int:
        row: int = self._columns["frame"][stack]
        return row

    def _frame(self, row: int, own_category: int) -> Frame:
        """`own_category` is that of its stack, counted from 1."""
        columns = self._columns
        function, file = self._function(columns["func"][row])
        address, lib = columns["address"][row], columns["lib"][row]
        category = own_category - 1 if own_category else columns["category"][row]
        frame = Frame(function)
        frame.category = self.categories[category] if 0 <= category < len(self.categories) else ""
        if address >= 0 and lib >= 0 and function.kind != "js":
            frame.library, frame.address = self.libraries[lib], address
        if function.kind in ("js", "native"):
            frame.file, frame.line = file, max(0, columns["line"][row]) or None
        if function.kind == "native":
            frame.inline_depth = columns["inlineDepth"][row] > 0
        return frame

    def _new_function(self, row: int) -> tuple[Function, str | None]:
        columns, strings = self._columns, self.strings
        name, resource = strings[columns["name"][row]], columns["resource"][row]
        file = strings[index] if (index := columns["fileName"][row]) >= 0 else None
        if columns["isJS"][row] > 0:
            position = (columns[key][row] for key in ("lineNumber", "columnNumber"))
            origin = ":".join([file or "", *(str(each) for each in position if each >= 0)])
            if name.startswith("(root scope) "):
                return nameless(origin), None
            return Function(name, "js", origin), None
        if name.startswith(("0x", "<unknown at 0x")):
            return Function(name, "address"), None
        if resource >= 0 and columns["resource type"][resource] == _LIBRARY:
            index = columns["resource name"][resource]
            return Function(name, "native", strings[index] if index >= 0 else ""), file
        return UNSEEN_WAIT if name == "(waiting)" else Function(name), None


def _set_depths(stacks: Stacks) -> None:
    """Later versions say only whether a frame is inlined."""
    is_inlined = [frame.inline_depth for frame in stacks.frames]
    if not any(is_inlined):
        return
    for parent, frame in zip(stacks.parent, stacks.frame, strict=True):
        if is_inlined[frame]:
            below = -1 if parent == NO_STACK else stacks.top(parent).inline_depth
            stacks.frames[frame].inline_depth = below + 1


def _restore_return_addresses(stacks: Stacks, is_firefoxs: bool) -> None:
    """The format has them moved back into the call, and the model as they were recorded."""
    for frame, instruction in list(stacks.sites()):
        assert frame.address is not None
        in_file = frame.address
        frame.address += in_file - instruction  # 1 for a caller, and else 0
        if frame.function.kind == "address":
            # As in the raw profile, if there was one.
            shown = frame.address if is_firefoxs else in_file
            frame.function = Function.unnamed(frame.library, shown)
