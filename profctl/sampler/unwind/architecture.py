"""What the walk must know about a processor.

A frame record is the pair of words that a function with a frame pointer saves: its caller's frame
pointer, and then its return address.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple, Protocol

from profctl.symbols.cfi.rules import Rule

Layout = dict[int, int]  # a register's DWARF number -> its place in a list of values


class Code(Protocol):
    """A process's instructions."""

    def read(self, address: int, size: int) -> bytes: ...

    def function(self, address: int) -> tuple[int, int] | None:
        """The start and the end of the function around an address."""


class Architecture(NamedTuple):
    elf_machine: int
    # The DWARF numbers of the program counter, the stack pointer and the frame pointer.
    pc: int
    sp: int
    fp: int
    call_arguments: tuple[int, ...]  # the registers of a system call's
    perf_mask: int  # the registers to ask perf for
    perf_layout: Layout  # the order in which it gives them
    address_mask: int  # strips a return address's signature
    entry_rule: Rule  # of a function that has saved nothing yet
    frame_pointer_rule: Rule  # for code that has no rule of its own
    frame_ends_at_record: bool  # whether a frame pointer also gives the caller's stack pointer
    follows_call: Callable[[Code, int], bool]  # whether an address could be a return address
    signal_rule: Callable[[Code, int], Rule | None]  # for a trampoline with no usable entry
    # Where the frame record may be, best first, when the frame pointer is not known. Gets the
    # code, an address in the function, its rule, its stack pointer and a reader of stack words.
    frame_records: Callable[[Code, int, Rule, int, Callable[[int], int]], Iterable[int]]
