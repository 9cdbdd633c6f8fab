"""DWARF expressions, which describe signal frames, PLT stubs and realigned stacks."""

import operator
from collections.abc import Callable

from profctl.symbols.cfi.cursor import Cursor, Unreadable

_MASK = (1 << 64) - 1
_MOST_STEPS = 200


def _signed(value: int) -> int:
    return value - (value >> 63 << 64)


_BINARY: dict[int, Callable[[int, int], int]] = {
    0x1A: operator.and_,
    0x1C: operator.sub,
    0x1E: operator.mul,
    0x21: operator.or_,
    0x22: operator.add,
    0x24: lambda value, bits: value << min(bits, 64),
    0x25: operator.rshift,
    0x26: lambda value, bits: _signed(value) >> bits,
    0x27: operator.xor,
}
_COMPARISONS = (operator.eq, operator.ge, operator.gt, operator.le, operator.lt, operator.ne)


def evaluate(
    expression: bytes,
    register: Callable[[int], int],
    word: Callable[[int], int],
    *initial: int,
) -> int:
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
        return code.fixed(1 << (operation - 0x08 >> 1), signed=bool(operation & 1))
    if operation in _BINARY:
        return _BINARY[operation](stack.pop(-2), stack.pop())
    if 0x29 <= operation <= 0x2E:
        return int(_COMPARISONS[operation - 0x29](_signed(stack.pop(-2)), _signed(stack.pop())))
    match operation:
        case 0x06:  # deref
            return word(stack.pop())
        case 0x10 | 0x11:  # constu, consts
            return code.leb(signed=operation == 0x11)
        case 0x12 | 0x14 | 0x15:  # dup, over, pick
            return stack[-1 - (code.byte() if operation == 0x15 else operation == 0x14)]
        case 0x13:  # drop
            stack.pop()
        case 0x16:  # swap
            return stack.pop(-2)
        case 0x1F:
            return -stack.pop()
        case 0x20:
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
