"""Walking one thread's stack, again and again."""

from collections.abc import Sequence
from functools import partial
from operator import itemgetter

from profctl.formats.spool.records import CUT_SHORT, Stack
from profctl.sampler.unwind.architecture import Architecture, Layout
from profctl.sampler.unwind.expressions import evaluate
from profctl.sampler.unwind.space import AddressSpace
from profctl.symbols.cfi import rules
from profctl.symbols.cfi.cursor import Unreadable
from profctl.symbols.cfi.rules import Rule

MOST_FRAMES = 4096


class _PastTheCopy(Unreadable):
    """The stack goes on beyond what was copied."""


class Walker:
    """Most of a stack is the same as last time. So the walk stops at a frame that it has seen
    before, if every return address from there to the root is still in its place."""

    def __init__(self, architecture: Architecture) -> None:
        self._arch = architecture
        self.top = 0  # the address that the last whole stack reached up to
        self.base = 0  # the stack pointer that the last walk began at
        self.ran_out = False  # whether the last walk needed a longer copy
        self._known_in: tuple[AddressSpace, int] | None = None
        # The callers in the last whole stack, root first.
        self._frames: list[int] = []
        self._slots: list[int] = []  # where each one's return address was
        self._words: list[int] = []  # what was there
        self._depths: dict[int, int] = {}  # stack pointer -> index, in the same order
        self._checks: dict[int, tuple[int, itemgetter[tuple[int, ...]], tuple[int, ...]]] = {}
        # The walk in progress.
        self._layout: Layout = {}
        self._values: Sequence[int] = ()
        self._memory: Sequence[int] = ()
        self._trail: list[tuple[Rule, int]] = []  # each step's rule and CFA

    def walk(
        self, space: AddressSpace, layout: Layout, values: Sequence[int], copy: bytes
    ) -> Stack:
        """`values` are the registers that are known, and `copy` begins at the stack pointer."""
        arch = self._arch
        if self._known_in != (space, space.generation):
            self._known_in = (space, space.generation)
            self._keep(0)
        self._layout, self._values = layout, values
        self.base = values[layout[arch.sp]]
        self._memory = memoryview(copy)[: len(copy) & -8].cast("Q")
        self._trail = []
        self.ran_out = False
        frames: list[int] = []
        slots: list[int] = []
        try:
            shared = self._climb(space, values[layout[arch.pc]], frames, slots)
        except (Unreadable, RecursionError) as error:
            self.ran_out = isinstance(error, _PastTheCopy)
            return (CUT_SHORT, *reversed(frames))
        finally:
            memory, self._memory = self._memory, ()
        if shared < len(self._frames):
            self._keep(shared)
        if not shared:
            self.top = max(self.base, *slots, *(cfa for _, cfa in self._trail), 0) + 8
        result = (*self._frames, *reversed(frames))
        for index in range(len(frames) - 2, -1, -1):
            slot, sp = slots[index], self._trail[index][1]
            if not slot or sp in self._depths:  # its return address was in a register
                break
            self._depths[sp] = len(self._frames)
            self._frames.append(frames[index + 1])
            self._slots.append(slot)
            self._words.append(memory[slot - self.base >> 3])
        return result

    def _climb(self, space: AddressSpace, pc: int, frames: list[int], slots: list[int]) -> int:
        """Add frames, leaf first. Returns how many of the last stack's lie beyond them."""
        arch, steps, trail = self._arch, space.steps, self._trail
        memory, base, depths = self._memory, self.base, self._depths
        sp, size = base, len(memory)
        reusable = len(self._frames)
        back = 0  # a return address lies just past its call, maybe in the next function
        sp_is_exact = True
        while len(frames) < MOST_FRAMES:
            frame, rule = steps.get(pc - back) or space.step(pc - back)
            frames.append(frame + back)
            if rule and rule[0] == arch.sp and rule[2] is not None and sp_is_exact:
                cfa = sp + rule[1]
                slot = cfa + rule[2]
            elif rule and rule.saved.get(rule.return_register, (None,))[0] == rules.UNDEFINED:
                return 0
            else:
                rule, cfa, slot = self._unusual_step(space, pc - back, rule, not back, sp_is_exact)
                sp_is_exact = arch.frame_ends_at_record or rule is not arch.frame_pointer_rule
            trail.append((rule, cfa))
            if slot and 0 <= (index := slot - base >> 3) < size:
                word = memory[index]
            elif slot >= sp:
                raise _PastTheCopy
            else:
                slot, word = 0, self._register(len(trail), rule.return_register)
            slots.append(slot)
            pc = word & arch.address_mask
            if not pc and rule is not arch.frame_pointer_rule:
                return 0
            if pc < 4096 or cfa < sp + back:
                raise Unreadable("the walk has left the stack")
            sp, back = cfa, 0 if rule[6] else 1
            depth = depths.get(sp, reusable)
            if depth < reusable and self._words[depth] == word and sp_is_exact:
                reusable = self._unchanged(depth)
                if reusable == depth:
                    return depth + 1
        raise Unreadable("too many frames")

    def _unchanged(self, count: int) -> int:
        """How many of the last stack's first `count` return addresses are still there."""
        if not count:
            return 0
        if count not in self._checks:  # a getter reads many words far faster than a loop does
            lowest = min(self._slots[:count])
            places = [slot - lowest >> 3 for slot in self._slots[:count]]
            words = (*self._words[:count], self._words[0])  # the repeat makes it always a tuple
            self._checks[count] = (lowest, itemgetter(*places, places[0]), words)
        lowest, getter, words = self._checks[count]
        try:
            now = getter(self._memory[max(lowest - self.base >> 3, 0) :])
        except IndexError:
            return -1
        if now == words:
            return count
        return next(index for index, word in enumerate(words) if word != now[index])

    def _keep(self, count: int) -> None:
        self._checks.clear()
        del self._frames[count:], self._slots[count:], self._words[count:]
        while len(self._depths) > count:
            self._depths.popitem()

    def _unusual_step(
        self, space: AddressSpace, address: int, rule: Rule | None, on_top: bool, sp_is_exact: bool
    ) -> tuple[Rule, int, int]:
        """The rule to use, the CFA, and where the return address is (0: in a register)."""
        arch, depth = self._arch, len(self._trail)
        if rule is None:
            rule = arch.entry_rule if on_top and self._is_stub(space, address) else None
        rule = rule or arch.frame_pointer_rule
        try:
            if rule.cfa_register == rules.BY_EXPRESSION:
                cfa = evaluate(rule.cfa_expression, partial(self._register, depth), self._word)
            elif not sp_is_exact and rule.cfa_register == arch.sp and arch.fp in rule.saved:
                cfa = self._register(depth, arch.fp) - rule.saved[arch.fp][1]
            else:
                cfa = self._register(depth, rule.cfa_register) + rule.cfa_offset
            if rule.return_offset is not None:
                if not 0 <= cfa - self.base < 1 << 24:  # a frame pointer that is not one
                    raise Unreadable("the walk has left the stack")
                return rule, cfa, cfa + rule.return_offset
            how, _, expression = rule.saved.get(rule.return_register, (None, 0, b""))
            if how == rules.AT_EXPRESSION:
                register = partial(self._register, depth)
                return rule, cfa, evaluate(expression, register, self._word, cfa)
            if how is None:
                self._register(depth, rule.return_register)
            return rule, cfa, 0
        except Unreadable:
            if arch.fp in self._layout:
                raise
        return self._search_frame(space, address, rule)

    def _is_stub(self, space: AddressSpace, address: int) -> bool:
        """Whether a binary's code that has no rule, such as a PLT stub, was only just called."""
        arch, depth = self._arch, len(self._trail)
        try:
            if arch.entry_rule.return_offset is None:
                caller = self._register(depth, arch.entry_rule.return_register)
            else:
                caller = self._word(self._register(depth, arch.sp))
        except Unreadable:
            return False
        return bool(space.locate(address)) and arch.follows_call(space, caller & arch.address_mask)

    def _search_frame(self, space: AddressSpace, address: int, rule: Rule) -> tuple[Rule, int, int]:
        """For a waiting thread, of whose registers the kernel gives only two."""
        arch = self._arch
        sp = self._register(len(self._trail), arch.sp)
        for record in arch.frame_records(space, address, rule, sp, self._word):
            if arch.follows_call(space, self._word(record + 8) & arch.address_mask):
                return arch.frame_pointer_rule, record + 16, record + 8
        raise Unreadable("no frame record")

    def _word(self, address: int) -> int:
        index = address - self.base >> 3
        if 0 <= index < len(self._memory):
            return self._memory[index]
        raise _PastTheCopy if 0 <= index < 1 << 21 else Unreadable("not on the stack")

    def _register(self, depth: int, number: int) -> int:
        """A register's value in the frame `depth` steps up. Few are ever needed, so each is
        traced down through the steps on demand."""
        if number == self._arch.sp and depth:
            return self._trail[depth - 1][1]
        while depth:
            depth -= 1
            rule, cfa = self._trail[depth]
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
        return self._values[self._layout[number]]
