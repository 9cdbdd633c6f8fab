"""Unwinding on aarch64.

A call leaves its return address in the link register, and not on the stack. The kernel's signal
trampoline has no usable unwind entry, so it is known by its instructions, and gets a rule that
reads the registers that the kernel saved.
"""

import os
from collections.abc import Callable, Iterator

from profctl.sampler.unwind.architecture import Architecture, Code
from profctl.symbols.cfi.rules import AT_EXPRESSION, AT_OFFSET, BY_EXPRESSION, Rule
from profctl.symbols.elf import align_down
from profctl.system import procfs

_FP, _LR, _SP, _PC = 29, 30, 31, 32
_IN_ORDER = {number: number for number in range(33)}

_SIGRETURN = bytes.fromhex("681180d2010000d4")  # mov x8, #139; svc #0
_SAVED_REGISTERS = 128 + 176 + 8  # past siginfo, the start of ucontext, and the fault address


def _saved_by_kernel(register: int) -> bytes:
    """A DWARF expression for where that register is, in a signal's frame."""
    offset = _SAVED_REGISTERS + 8 * register
    as_leb128 = [(offset & 0x7F) | 0x80, offset >> 7]
    return bytes([0x70 + _SP, *as_leb128])  # DW_OP_breg31: the stack pointer plus this


_SIGNAL_RULE = Rule(
    cfa_register=BY_EXPRESSION,
    cfa_offset=0,
    return_offset=None,
    saved={number: (AT_EXPRESSION, 0, _saved_by_kernel(number)) for number in _IN_ORDER},
    return_register=_PC,
    cfa_expression=_saved_by_kernel(_SP) + b"\x06",  # DW_OP_deref
    is_signal_frame=True,
)


def _signal_rule(code: Code, address: int) -> Rule | None:
    # The walk looks up a caller at one byte before its return address, so undo that.
    instruction = align_down(address + 1, 4)
    return _SIGNAL_RULE if code.read(instruction, 8) == _SIGRETURN else None


def _follows_call(code: Code, address: int) -> bool:
    instruction = int.from_bytes(code.read(address - 4, 4), "little")
    is_direct_call = instruction >> 26 == 0b100101  # bl
    is_indirect_call = instruction & 0xFEFFF000 == 0xD63F0000  # blr, and its signed forms
    return is_direct_call or is_indirect_call


def _frame_records(
    code: Code, address: int, rule: Rule, sp: int, word: Callable[[int], int]
) -> Iterator[int]:
    """Any word that points a little way up the stack may be a saved frame pointer."""
    for record in range(sp, sp + (1 << 16), 8):
        if record < word(record) < record + (1 << 20):
            yield record


def _address_bits() -> int:
    """Pointer authentication signs in the bits above these. Kernels have 39, 42, 47 or 48."""
    ends = (each.end for each in procfs.code_mappings(os.getpid()) if each.end <= 1 << 48)
    return max(39, (max(ends, default=1 << 48) - 1).bit_length())


ARCHITECTURE = Architecture(
    elf_machine=183,
    pc=_PC,
    sp=_SP,
    fp=_FP,
    call_arguments=(0, 1, 2, 3, 4, 5),
    perf_mask=(1 << 33) - 1,
    perf_layout=_IN_ORDER,
    address_mask=(1 << _address_bits()) - 1,
    entry_rule=Rule(_SP, 0, None, {}, _LR),
    frame_pointer_rule=Rule(
        _FP, 16, -8, {_LR: (AT_OFFSET, -8, b""), _FP: (AT_OFFSET, -16, b"")}, _LR
    ),
    frame_ends_at_record=False,
    follows_call=_follows_call,
    signal_rule=_signal_rule,
    frame_records=_frame_records,
)
