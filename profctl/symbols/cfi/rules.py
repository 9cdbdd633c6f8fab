"""Running a function's call frame instructions, to learn how to find its caller.

The instructions describe the function from its start. Some move the location forward, and the rest
change the rule that holds from there on. So the rule at an address is the state after running them
until the location passes it. Opcodes are written as numbers, with their DW_CFA_ names beside them.
"""

from typing import NamedTuple

from profctl.symbols.cfi.cursor import Cursor, Unreadable

# Where the caller's value of a register is. CFA is the caller's stack pointer.
AT_OFFSET, IS_OFFSET, IN_REGISTER, AT_EXPRESSION, IS_EXPRESSION, UNDEFINED = range(6)
RegisterRule = tuple[int, int, bytes]  # one of those, then its number or its expression
BY_EXPRESSION = -1
_CfaRule = tuple[int, int, bytes]  # a register and an offset, or BY_EXPRESSION and an expression
_MOST_REMEMBERED = 64


class Rule(NamedTuple):
    """How to get from a frame to its caller's, at one address."""

    cfa_register: int  # or BY_EXPRESSION
    cfa_offset: int
    return_offset: int | None  # from the CFA, in the usual case that the address is saved there
    saved: dict[int, RegisterRule]
    return_register: int
    cfa_expression: bytes = b""
    is_signal_frame: bool = False


class Cie(NamedTuple):
    """A common information entry: what the entries of many functions share."""

    code_factor: int
    data_factor: int
    return_register: int
    pointer_encoding: int
    has_augmentation: bool
    is_signal_frame: bool
    instructions: bytes


def rule_at(cie: Cie, instructions: Cursor, start: int, address: int) -> Rule:
    """The rule in force at `address`, in the function that begins at `start`."""
    interpreter = _Interpreter(cie)
    interpreter.run(Cursor(cie.instructions), start, address)
    interpreter.initial = dict(interpreter.saved)
    interpreter.run(instructions, start, address)
    if interpreter.cfa is None:
        raise Unreadable("no CFA")
    register, offset, expression = interpreter.cfa
    how, where, _ = interpreter.saved.get(cie.return_register, (UNDEFINED, 0, b""))
    return Rule(
        register,
        offset,
        where if how == AT_OFFSET else None,
        interpreter.saved,
        cie.return_register,
        expression,
        cie.is_signal_frame,
    )


class _Interpreter:
    def __init__(self, cie: Cie) -> None:
        self.cie = cie
        self.cfa: _CfaRule | None = None
        self.saved: dict[int, RegisterRule] = {}
        self.initial: dict[int, RegisterRule] = {}
        self.remembered: list[tuple[_CfaRule | None, dict[int, RegisterRule]]] = []

    def run(self, code: Cursor, location: int, address: int) -> None:
        while code and location <= address:
            operation = code.byte()
            # The three commonest operations carry their operand in the low six bits.
            high, low = operation >> 6, operation & 0x3F
            if high == 1:  # advance_loc
                location += low * self.cie.code_factor
            elif high == 2:  # offset
                self.saved[low] = (AT_OFFSET, code.leb() * self.cie.data_factor, b"")
            elif high == 3:  # restore
                self._restore(low)
            elif operation == 0x01:  # set_loc
                location = code.pointer(self.cie.pointer_encoding)
            elif 0x02 <= operation <= 0x04:  # advance_loc1, 2 and 4
                size = 1 << (operation - 0x02)
                location += code.fixed(size) * self.cie.code_factor
            elif operation in (0x0C, 0x0D, 0x0E, 0x0F, 0x12, 0x13):  # def_cfa and its kin
                self._define_cfa(operation, code)
            elif operation != 0x00:  # nop
                self._run_rare(operation, code)

    def _define_cfa(self, operation: int, code: Cursor) -> None:
        register, offset, _ = self.cfa or (0, 0, b"")
        if operation == 0x0F:  # def_cfa_expression
            self.cfa = (BY_EXPRESSION, offset, code.block())
            return
        if operation in (0x0C, 0x0D, 0x12):  # def_cfa, def_cfa_register, def_cfa_sf
            register = code.leb()
        if operation in (0x0C, 0x0E):  # def_cfa, def_cfa_offset
            offset = code.leb()
        elif operation in (0x12, 0x13):  # their signed, factored forms
            offset = code.leb(signed=True) * self.cie.data_factor
        self.cfa = (register, offset, b"")

    def _run_rare(self, operation: int, code: Cursor) -> None:
        saved = self.saved
        match operation:
            case 0x05 | 0x11 | 0x14 | 0x15 | 0x2F:  # offset_extended, val_offset and their kin
                register = code.leb()
                offset = code.leb(signed=operation in (0x11, 0x15)) * self.cie.data_factor
                how = IS_OFFSET if operation in (0x14, 0x15) else AT_OFFSET
                saved[register] = (how, -offset if operation == 0x2F else offset, b"")
            case 0x06:  # restore_extended
                self._restore(code.leb())
            case 0x07:  # undefined
                saved[code.leb()] = (UNDEFINED, 0, b"")
            case 0x08:  # same_value
                saved.pop(code.leb(), None)
            case 0x09:  # register
                register = code.leb()
                saved[register] = (IN_REGISTER, code.leb(), b"")
            case 0x0A if len(self.remembered) < _MOST_REMEMBERED:  # remember_state
                self.remembered.append((self.cfa, dict(saved)))
            case 0x0B if self.remembered:  # restore_state
                self.cfa, self.saved = self.remembered.pop()
            case 0x10 | 0x16:  # expression, val_expression
                register = code.leb()
                how = AT_EXPRESSION if operation == 0x10 else IS_EXPRESSION
                saved[register] = (how, 0, code.block())
            case 0x2C | 0x2D:  # aarch64 signs the return address; the walk always strips that
                pass
            case 0x2E:  # GNU_args_size, which only exception handling needs
                code.leb()
            case _:
                raise Unreadable(f"call frame instruction {operation:#x}")

    def _restore(self, register: int) -> None:
        if register in self.initial:
            self.saved[register] = self.initial[register]
        else:
            self.saved.pop(register, None)
