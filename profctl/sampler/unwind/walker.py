"""Walks one thread's stack, a thousand times a second.

Each step takes the unwind rule for the current address, computes the canonical frame address (CFA),
which is the caller's stack pointer, and reads the return address from its slot on the stack.

Three things keep that cheap in Python:

- Most rules say only "the CFA is the stack pointer plus N". `_unwind` handles those inline, and
  leaves the rest to `_general_step`.
- No other register is restored as the walk goes. When a rule needs one, `_register` traces it back
  through the steps taken.
- Most of a stack is the same as last time. The walker caches the last stack's callers, and stops at
  a frame that is among them, if every return address from there to the root is still in its slot.
"""

from collections.abc import Callable, Sequence
from functools import partial
from operator import itemgetter
from typing import NamedTuple

from profctl.formats.spool.records import CUT_SHORT, Stack
from profctl.sampler.unwind.architecture import Architecture, Layout
from profctl.sampler.unwind.expressions import evaluate
from profctl.sampler.unwind.space import AddressSpace
from profctl.symbols.cfi import rules
from profctl.symbols.cfi.cursor import Unreadable
from profctl.symbols.cfi.rules import Rule

MOST_FRAMES = 4096
_LOWEST_CODE = 4096  # nothing is mapped in the first page
_LARGEST_STACK = 1 << 24  # an address further above the stack pointer is not on this stack
_WORD_SHIFT = 3  # from bytes to 64-bit words


class _SlotCheck(NamedTuple):
    """Compares many cached return addresses at once: a getter is far faster than a loop."""

    lowest_slot: int
    read_words: Callable[[Sequence[int]], tuple[int, ...]]  # from the memory at that slot
    expected: tuple[int, ...]


class _BeyondCopy(Unreadable):
    """The stack goes on beyond what was copied."""


class Walker:
    def __init__(self, architecture: Architecture) -> None:
        self._arch = architecture
        self.top = 0  # the address that the last whole stack reached up to
        self.base = 0  # the stack pointer that the last walk began at
        self.ran_out = False  # whether the last walk needed a longer copy
        self._cached_for: tuple[AddressSpace, int] | None = None  # and its generation
        # The callers in the last whole stack, root first.
        self._cached_frames: list[int] = []
        self._cached_slots: list[int] = []  # where each one's return address was
        self._cached_words: list[int] = []  # what was there
        self._cached_depths: dict[int, int] = {}  # stack pointer -> index, in the same order
        self._slot_checks: dict[int, _SlotCheck] = {}  # by the number of callers checked
        # The walk in progress.
        self._layout: Layout = {}
        self._registers: Sequence[int] = ()
        self._memory: Sequence[int] = ()
        self._steps_taken: list[tuple[Rule, int]] = []  # each step's rule and CFA

    def walk(
        self, space: AddressSpace, layout: Layout, registers: Sequence[int], copy: bytes
    ) -> Stack:
        """`registers` has those that are known, and `copy` begins at the stack pointer."""
        arch = self._arch
        if self._cached_for != (space, space.generation):
            self._cached_for = (space, space.generation)
            self._truncate_cache(0)
        self._layout, self._registers = layout, registers
        self.base = registers[layout[arch.sp]]
        self._memory = memoryview(copy)[: len(copy) - len(copy) % 8].cast("Q")
        self._steps_taken = []
        self.ran_out = False
        frames: list[int] = []
        slots: list[int] = []
        try:
            shared = self._unwind(space, registers[layout[arch.pc]], frames, slots)
        except (Unreadable, RecursionError) as error:
            self.ran_out = isinstance(error, _BeyondCopy)
            return (CUT_SHORT, *reversed(frames))
        finally:
            memory, self._memory = self._memory, ()
        if shared < len(self._cached_frames):
            self._truncate_cache(shared)
        if not shared:
            self.top = max(self.base, *slots, *(cfa for _, cfa in self._steps_taken), 0) + 8
        result = (*self._cached_frames, *reversed(frames))
        # Cache the new callers, outermost first. Step `index` led to frame `index + 1`.
        for index in range(len(frames) - 2, -1, -1):
            slot, sp = slots[index], self._steps_taken[index][1]
            if not slot or sp in self._cached_depths:  # its return address was in a register
                break
            self._cached_depths[sp] = len(self._cached_frames)
            self._cached_frames.append(frames[index + 1])
            self._cached_slots.append(slot)
            self._cached_words.append(memory[(slot - self.base) >> _WORD_SHIFT])
        return result

    def _unwind(self, space: AddressSpace, pc: int, frames: list[int], slots: list[int]) -> int:
        """Add frames, leaf first. Returns how many of the last stack's lie beyond them."""
        arch, steps, steps_taken = self._arch, space.steps, self._steps_taken
        memory, base, depths = self._memory, self.base, self._cached_depths
        sp, size = base, len(memory)
        reusable = len(self._cached_frames)
        call_offset = 0  # a return address lies just past its call, maybe in the next function
        sp_is_exact = True  # on aarch64, a step by frame pointer gives only a bound for it
        while len(frames) < MOST_FRAMES:
            frame, rule = steps.get(pc - call_offset) or space.step(pc - call_offset)
            frames.append(frame + call_offset)
            if (
                rule
                and rule.cfa_register == arch.sp
                and (return_offset := rule.return_offset) is not None
                and sp_is_exact
            ):
                cfa = sp + rule.cfa_offset
                slot = cfa + return_offset
            elif rule and _is_outermost(rule):
                return 0
            else:
                # A frame that a signal interrupted counts too: it has made no call.
                is_leaf = call_offset == 0
                address = pc - call_offset
                rule, cfa, slot = self._general_step(space, address, rule, is_leaf, sp_is_exact)
                sp_is_exact = arch.frame_ends_at_record or rule is not arch.frame_pointer_rule
            steps_taken.append((rule, cfa))
            if slot and 0 <= (index := (slot - base) >> _WORD_SHIFT) < size:
                word = memory[index]
            elif slot >= sp:
                raise _BeyondCopy
            else:  # the return address is still in a register
                slot, word = 0, self._register(len(steps_taken), rule.return_register)
            slots.append(slot)
            pc = word & arch.address_mask
            if not pc and rule is not arch.frame_pointer_rule:
                return 0  # a thread's first function returns to nowhere
            # Each caller's frame is higher up. Only a leaf may have no frame at all.
            if pc < _LOWEST_CODE or cfa < sp + call_offset:
                raise Unreadable("the walk has left the stack")
            sp = cfa
            call_offset = 0 if rule.is_signal_frame else 1
            depth = depths.get(sp, reusable)
            if depth < reusable and self._cached_words[depth] == word and sp_is_exact:
                reusable = self._count_unchanged(depth)
                if reusable == depth:
                    return depth + 1
        raise Unreadable("too many frames")

    def _count_unchanged(self, count: int) -> int:
        """How many of the last stack's first `count` return addresses are still there.

        It is -1 if the copy does not reach them all.
        """
        if not count:
            return 0
        if count not in self._slot_checks:
            self._slot_checks[count] = self._slot_check(count)
        lowest_slot, read_words, expected = self._slot_checks[count]
        try:
            actual = read_words(self._memory[max((lowest_slot - self.base) >> _WORD_SHIFT, 0) :])
        except IndexError:
            return -1
        if actual == expected:
            return count
        return next(index for index, word in enumerate(expected) if word != actual[index])

    def _slot_check(self, count: int) -> _SlotCheck:
        slots, words = self._cached_slots[:count], self._cached_words[:count]
        lowest = min(slots)
        indexes = [(slot - lowest) >> _WORD_SHIFT for slot in slots]
        # A getter of one item returns no tuple, so the first is read twice.
        return _SlotCheck(lowest, itemgetter(*indexes, indexes[0]), (*words, words[0]))

    def _truncate_cache(self, count: int) -> None:
        self._slot_checks.clear()
        del self._cached_frames[count:], self._cached_slots[count:], self._cached_words[count:]
        while len(self._cached_depths) > count:
            self._cached_depths.popitem()

    def _general_step(
        self, space: AddressSpace, address: int, rule: Rule | None, is_leaf: bool, sp_is_exact: bool
    ) -> tuple[Rule, int, int]:
        """The rule to use, the CFA, and where the return address is (0: in a register)."""
        arch, depth = self._arch, len(self._steps_taken)
        if rule is None:
            is_stub = is_leaf and self._is_stub(space, address)
            rule = arch.entry_rule if is_stub else arch.frame_pointer_rule
        try:
            if rule.cfa_register == rules.BY_EXPRESSION:
                cfa = evaluate(rule.cfa_expression, partial(self._register, depth), self._word)
            elif not sp_is_exact and rule.cfa_register == arch.sp and arch.fp in rule.saved:
                # The frame pointer points at where its old value is saved.
                _, offset_from_cfa, _ = rule.saved[arch.fp]
                cfa = self._register(depth, arch.fp) - offset_from_cfa
            else:
                cfa = self._register(depth, rule.cfa_register) + rule.cfa_offset
            if rule.return_offset is not None:
                if not 0 <= cfa - self.base < _LARGEST_STACK:  # a frame pointer that is not one
                    raise Unreadable("the walk has left the stack")
                return rule, cfa, cfa + rule.return_offset
            how, _, expression = rule.saved.get(rule.return_register, (None, 0, b""))
            if how == rules.AT_EXPRESSION:
                register = partial(self._register, depth)
                return rule, cfa, evaluate(expression, register, self._word, cfa)
            if how is None:
                self._register(depth, rule.return_register)  # raises if it is not known
            return rule, cfa, 0
        except Unreadable:
            if arch.fp in self._layout:
                raise
        return self._search_frame_record(space, address, rule)

    def _is_stub(self, space: AddressSpace, address: int) -> bool:
        """Whether a binary's code that has no rule, such as a PLT stub, was only just called."""
        arch, depth = self._arch, len(self._steps_taken)
        try:
            if arch.entry_rule.return_offset is None:
                caller = self._register(depth, arch.entry_rule.return_register)
            else:
                caller = self._word(self._register(depth, arch.sp))
        except Unreadable:
            return False
        return bool(space.locate(address)) and arch.follows_call(space, caller & arch.address_mask)

    def _search_frame_record(
        self, space: AddressSpace, address: int, rule: Rule
    ) -> tuple[Rule, int, int]:
        """For a waiting thread, of whose registers the kernel gives only two."""
        arch = self._arch
        sp = self._register(len(self._steps_taken), arch.sp)
        for record in arch.frame_records(space, address, rule, sp, self._word):
            if arch.follows_call(space, self._word(record + 8) & arch.address_mask):
                return arch.frame_pointer_rule, record + 16, record + 8
        raise Unreadable("no frame record")

    def _word(self, address: int) -> int:
        index = (address - self.base) >> _WORD_SHIFT
        if 0 <= index < len(self._memory):
            return self._memory[index]
        if 0 <= address - self.base < _LARGEST_STACK:
            raise _BeyondCopy
        raise Unreadable("not on the stack")

    def _register(self, depth: int, number: int) -> int:
        """A register's value in the frame `depth` steps up: where a callee saved it, if any did."""
        if number == self._arch.sp and depth:
            return self._steps_taken[depth - 1][1]
        while depth:
            depth -= 1
            rule, cfa = self._steps_taken[depth]
            if number not in rule.saved:
                continue
            how, where, expression = rule.saved[number]
            if how == rules.AT_OFFSET:
                if cfa + where >= self.base:  # else an epilogue has popped it already
                    return self._word(cfa + where)
            elif how == rules.IS_OFFSET:
                return cfa + where
            elif how == rules.IN_REGISTER:
                return self._register(depth, where)
            elif how == rules.UNDEFINED:
                raise Unreadable("a register is undefined")
            else:
                value = evaluate(expression, partial(self._register, depth), self._word, cfa)
                return self._word(value) if how == rules.AT_EXPRESSION else value
        if number not in self._layout:
            raise Unreadable("a register is unknown")
        return self._registers[self._layout[number]]


def _is_outermost(rule: Rule) -> bool:
    """An undefined return address marks the first function of a thread."""
    how, _, _ = rule.saved.get(rule.return_register, (None, 0, b""))
    return how == rules.UNDEFINED
