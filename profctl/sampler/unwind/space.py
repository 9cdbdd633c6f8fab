"""A process's code: which binary an address is in, and how to step out of it.

Finding an unwind rule is slow, and the same addresses come up in every sample, so `steps` remembers
them until the mappings change. A binary's bias is the distance from where the linker put it to
where it is loaded.
"""

import contextlib
import time
from bisect import bisect_right
from collections.abc import Callable
from operator import attrgetter
from typing import NamedTuple

from profctl.formats.spool.records import ADDRESS_MASK, CUT_SHORT, LIBRARY_SHIFT, Stack
from profctl.sampler.unwind.architecture import Architecture
from profctl.sampler.unwind.binaries import Binaries, Binary
from profctl.symbols.cfi.cursor import Unreadable
from profctl.symbols.cfi.rules import UNDEFINED, Rule
from profctl.system import procfs
from profctl.system.procfs import Mapping

MOST_STEPS = 50_000
_START = attrgetter("start")
# Reading the mappings may take a hundredth of the time, or a tenth if a stack looks wrong.
_REFRESH_RATIO, _REFRESH_RATIO_IN_DOUBT = 100, 10
_ENTRY_CODE = 64  # bytes of a program's or the loader's `_start`


class LoadedBinary(NamedTuple):
    binary: Binary
    bias: int


class AddressSpace:
    def __init__(
        self,
        task: int,
        architecture: Architecture | None,
        binaries: Binaries,
        on_use: Callable[[Binary, int], None] = lambda binary, start: None,
    ) -> None:
        """`on_use` hears of each binary that a frame may be in, and where it is loaded."""
        self.task = task
        self.architecture = architecture
        self.mappings: list[Mapping] = []  # sorted, and without overlaps
        self.steps: dict[int, tuple[int, Rule | None]] = {}  # the results of `step`
        self.generation = 0  # changes when an address may have come to mean something else
        self._refreshed = self._refresh_cost = 0
        self._binaries = binaries
        self._on_use = on_use
        self._loaded: dict[Mapping, LoadedBinary | None] = {}
        self._rules: dict[object, Rule] = {}

    def add(self, new: Mapping) -> None:
        """Note executable memory, in place of whatever was there."""
        first = bisect_right(self.mappings, new.start, key=attrgetter("end"))
        last = bisect_right(self.mappings, new.end - 1, key=_START)
        replaced = self.mappings[first:last]
        if replaced == [new]:
            return
        # Code with no file is walked by frame pointer, and so is an unknown address.
        pieces = [new] if new.inode or new.path == b"[vdso]" else []
        if replaced and (old := replaced[0]).start < new.start:
            pieces.insert(0, old._replace(end=new.start))
        if replaced and (old := replaced[-1]).end > new.end:
            pieces.append(old._replace(start=new.end, offset=old.offset + new.end - old.start))
        self.mappings[first:last] = pieces
        for old in replaced:
            self._loaded.pop(old, None)
        if pieces or replaced:
            self.forget_steps()

    def refresh(self, ratio: int = 0) -> bool:
        """Read the mappings from /proc, unless that took one part in `ratio` of the time.

        True if they changed.
        """
        now, before = time.monotonic_ns(), self.generation
        if now - self._refreshed >= ratio * self._refresh_cost:
            began = time.thread_time_ns()
            current = procfs.code_mappings(self.task)
            for mapping in current:
                self.add(mapping)
            if current:  # none means that they could not be read
                for gone in self._loaded.keys() - current:
                    del self._loaded[gone]
            self._refreshed, self._refresh_cost = now, time.thread_time_ns() - began
        return self.generation != before

    def is_outdated(self, stack: Stack) -> bool:
        """Whether a binary in `stack` has been unloaded, so that another may have its addresses."""
        numbers = {frame >> LIBRARY_SHIFT for frame in stack}
        return any(
            procfs.is_unmapped(self.task, mapping)
            for mapping, loaded in self._loaded.items()
            if loaded and loaded.binary.number in numbers and mapping.inode
        )

    def forget_steps(self) -> None:
        self.steps.clear()
        self._rules.clear()
        self.generation += 1

    def frame(self, address: int) -> int:
        """`address` as the spool stores it."""
        if found := self.locate(address):
            binary, bias = found
            within = address - bias - binary.elf.base
            if 0 <= within < binary.elf.size:
                return (binary.number << LIBRARY_SHIFT) | within
        return address & ADDRESS_MASK

    def step(self, address: int) -> tuple[int, Rule | None]:
        """The frame for `address`, and the rule for finding its caller."""
        assert self.architecture
        rule = self.architecture.signal_rule(self, address)
        if rule is None and (found := self._walkable(address)):
            binary, bias = found
            entry = binary.entry(address - bias)
            rule = entry.rule(address - bias) if entry else None
            if rule is None and 0 <= address - bias - binary.elf.entry < _ENTRY_CODE:
                # `_start` has no caller, and an undefined return address says so.
                rule = Rule(self.architecture.sp, 0, None, {0: (UNDEFINED, 0, b"")}, 0)
        if rule:  # few rules differ, and there are very many addresses, so equal ones are shared
            rule = self._rules.setdefault(_hashable(rule), rule)
        if len(self.steps) >= MOST_STEPS:  # over days, JIT code alone would fill the memory
            self.steps.clear()
        result = self.steps[address] = (self.frame(address), rule)
        return result

    def read(self, address: int, size: int) -> bytes:
        """Instructions. Of those with no file, only a signal trampoline is ever of interest."""
        if found := self.locate(address):
            return found.binary.elf.at(address - found.bias, size)
        return b""

    def function(self, address: int) -> tuple[int, int] | None:
        found = self._walkable(address)
        if found and (entry := found.binary.entry(address - found.bias)):
            return entry.start + found.bias, entry.end + found.bias
        return None

    def locate(self, address: int) -> LoadedBinary | None:
        index = bisect_right(self.mappings, address, key=_START) - 1
        if index < 0 or address >= (mapping := self.mappings[index]).end:
            return None
        if mapping not in self._loaded:
            self._loaded[mapping] = self._load(mapping)
        return self._loaded[mapping]

    def _load(self, mapping: Mapping) -> LoadedBinary | None:
        with contextlib.suppress(Unreadable):
            if binary := self._binaries.find(self.task, mapping):
                size = mapping.end - mapping.start
                bias = mapping.start - binary.elf.code_address(mapping.offset, size)
                self._on_use(binary, (bias + binary.elf.base) & ADDRESS_MASK)
                return LoadedBinary(binary, bias)
        return None

    def _walkable(self, address: int) -> LoadedBinary | None:
        """None also for another processor's code, such as a 32-bit program's."""
        found = self.locate(address)
        machine = self.architecture and self.architecture.elf_machine
        return found if found and found.binary.elf.machine == machine else None


def _hashable(rule: Rule) -> tuple[object, ...]:
    cfa_register, cfa_offset, return_offset, saved, *rest = rule
    return cfa_register, cfa_offset, return_offset, *rest, *saved.items()


def with_current_mappings(space: AddressSpace, unwind: Callable[[], Stack | None]) -> Stack | None:
    """For engines that do not hear when a library is loaded."""
    space.refresh(_REFRESH_RATIO)
    stack = unwind()
    if not stack:
        return None
    is_outdated = space.is_outdated(stack)
    is_leaf_in_binary = stack[-1] >> LIBRARY_SHIFT != 0
    is_doubtful = is_outdated or stack[0] == CUT_SHORT or not is_leaf_in_binary
    if is_doubtful and space.refresh(_REFRESH_RATIO_IN_DOUBT):
        return unwind()
    return None if is_outdated else stack
