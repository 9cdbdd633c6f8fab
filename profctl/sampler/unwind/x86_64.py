"""Unwinding on x86_64.

Of a waiting thread, the kernel tells only the stack pointer and the program counter. If a function
on its stack needs the frame pointer, its frame record has to be found from its prologue instead.
"""

import re
from collections.abc import Callable, Iterator

from profctl.sampler.unwind.architecture import Architecture, Code
from profctl.symbols.cfi.rules import AT_OFFSET, Rule

# The registers, in DWARF's order and in perf's.
_DWARF = ("ax", "dx", "cx", "bx", "si", "di", "bp", "sp", *range(8, 16), "ip")
_PERF = ("ax", "bx", "cx", "dx", "si", "di", "bp", "sp", "ip", *range(8, 16))
_FP, _SP, _PC = 6, 7, 16

# A direct call, then an indirect one with each length of operand.
_CALL = re.compile(
    rb"(\xe8....|\xff([\x10-\x13\x16\x17\xd0-\xd7]|[\x14\x50-\x53\x55-\x57].|\x54.."
    rb"|[\x15\x90-\x93\x95-\x97]....|\x94.....))\Z",
    re.DOTALL,
)
_SUBTRACT_FROM_SP = re.compile(rb"\x48\x83\xec([\x08-\x78])|\x48\x81\xec(...\x00)", re.DOTALL)
_STACK_PROBE = 4096  # a large frame is reserved a page at a time
_LONGEST_PROLOGUE = 160


def _follows_call(code: Code, address: int) -> bool:
    return _CALL.search(code.read(address - 7, 7)) is not None


def _frame_records(
    code: Code, address: int, rule: Rule, sp: int, word: Callable[[int], int]
) -> Iterator[int]:
    function = code.function(address)
    if function is None:
        return
    start = function[0]
    # The rule tells what the prologue pushed, and its instructions what else it reserved.
    pushed = -min((where for how, where, _ in rule.saved.values() if how == AT_OFFSET), default=0)
    reserved = 0
    for match in _SUBTRACT_FROM_SP.finditer(
        code.read(start, min(address - start, _LONGEST_PROLOGUE))
    ):
        amount = int.from_bytes(match[1] or match[2], "little")
        reserved += amount
        if amount != _STACK_PROBE:
            break
    record = sp + reserved + max(pushed - 16, 0)  # the record itself is 16 of the pushed bytes
    yield from range(record, record + 40, 8)  # padding and arguments may be pushed too
    # A frame of no fixed size. Old return addresses litter it, so only a call of this very
    # function counts.
    for record in range(sp, sp + (1 << 16), 8):
        return_address = word(record + 8)
        call = code.read(return_address - 5, 5)
        distance = int.from_bytes(call[1:], "little", signed=True)
        if call[:1] == b"\xe8" and return_address + distance == start:
            yield record


ARCHITECTURE = Architecture(
    elf_machine=62,
    pc=_PC,
    sp=_SP,
    fp=_FP,
    call_arguments=tuple(map(_DWARF.index, ("di", "si", "dx", 10, 8, 9))),
    perf_mask=0xFF01FF,
    perf_layout={number: _PERF.index(name) for number, name in enumerate(_DWARF)},
    address_mask=(1 << 64) - 1,
    entry_rule=Rule(_SP, 8, -8, {_PC: (AT_OFFSET, -8, b"")}, _PC),
    frame_pointer_rule=Rule(
        _FP, 16, -8, {_PC: (AT_OFFSET, -8, b""), _FP: (AT_OFFSET, -16, b"")}, _PC
    ),
    frame_ends_at_record=True,
    follows_call=_follows_call,
    signal_rule=lambda code, address: None,  # the C library describes its trampoline
    frame_records=_frame_records,
)
