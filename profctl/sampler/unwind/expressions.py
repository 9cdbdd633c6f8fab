"""DWARF expressions, which describe signal frames, PLT stubs and realigned stacks.

An expression is a program for a stack machine with 64-bit words. Opcodes are written as numbers,
with their DW_OP_ names beside them. Only those that unwind tables use are handled.
"""

import operator
from collections.abc import Callable

from profctl.symbols.cfi.cursor import Cursor, Unreadable

_MASK = (1 << 64) - 1
_MOST_STEPS = 200


def _signed(value: int) -> int:
    return value - (1 << 64) if value >= 1 << 63 else value


_BINARY: dict[int, Callable[[int, int], int]] = {
    0x1A: operator.and_,
    0x1C: operator.sub,
    0x1E: operator.mul,
    0x21: operator.or_,
    0x22: operator.add,
    0x24: lambda value, bits: value << min(bits, 64),  # shl
    0x25: operator.rshift,
    0x26: lambda value, bits: _signed(value) >> bits,  # shra
    0x27: operator.xor,
}
_COMPARISONS = (operator.eq, operator.ge, operator.gt, operator.le, operator.lt, operator.ne)


def evaluate(
    expression: bytes,
    register: Callable[[int], int],
    word: Callable[[int], int],
    *initial: int,
) -> int:
    """`register` and `word` read a register and memory. `initial` is on the stack at first."""
    code = Cursor(expression)
    stack = list(initial)
    try:
        for _ in range(_MOST_STEPS):
            if not code:
                return stack[-1]
            if (result := _step(code, stack, register, word)) is not None:
                stack.append(result & _MASK)
    except IndexError:
        raise Unreadable("an expression lacks an operand") from None
    raise Unreadable("an expression does not end")


def _step(
    code: Cursor, stack: list[int], register: Callable[[int], int], word: Callable[[int], int]
) -> int | None:
    """Run one operation, and give what it pushes."""
    operation = code.byte()
    if 0x70 <= operation <= 0x8F or operation == 0x92:  # breg, bregx
        number = code.leb() if operation == 0x92 else operation - 0x70
        return register(number) + code.leb(signed=True)
    if 0x30 <= operation <= 0x4F:  # lit
        return operation - 0x30
    if 0x08 <= operation <= 0x0F:  # const1u to const8s
        size_log2, is_signed = divmod(operation - 0x08, 2)
        return code.fixed(1 << size_log2, signed=bool(is_signed))
    if operation in _BINARY:
        return _BINARY[operation](stack.pop(-2), stack.pop())
    if 0x29 <= operation <= 0x2E:  # eq to ne
        return int(_COMPARISONS[operation - 0x29](_signed(stack.pop(-2)), _signed(stack.pop())))
    match operation:
        case 0x06:  # deref
            return word(stack.pop())
        case 0x10 | 0x11:  # constu, consts
            return code.leb(signed=operation == 0x11)
        case 0x12:  # dup
            return stack[-1]
        case 0x14:  # over
            return stack[-2]
        case 0x15:  # pick
            return stack[-1 - code.byte()]
        case 0x13:  # drop
            stack.pop()
        case 0x16:  # swap
            return stack.pop(-2)
        case 0x1F:  # neg
            return -stack.pop()
        case 0x20:  # not
            return ~stack.pop()
        case 0x23:  # plus_uconst
            return stack.pop() + code.leb()
        case 0x28 | 0x2F:  # bra, skip
            distance = code.fixed(2, signed=True)
            if operation == 0x2F or stack.pop():
                code.position = max(0, code.position + distance)
        case 0x96:  # nop
            pass
        case _:
            raise Unreadable(f"expression operation {operation:#x}")
    return None
