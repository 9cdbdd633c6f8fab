"""Reading DWARF's numbers from bytes that may be damaged."""

# A pointer's encoding (DW_EH_PE) has its form in the low four bits, and what it counts from above.
_FIXED = {0: (8, False), 2: (2, False), 3: (4, False), 4: (8, False)}  # size, and whether signed
_FIXED |= {10: (2, True), 11: (4, True), 12: (8, True)}
_ULEB128, _SLEB128 = 1, 9
_PC_RELATIVE, _DATA_RELATIVE = 0x10, 0x30


class Unreadable(Exception):
    """The data is damaged, missing, or of a kind that is not handled."""


class Cursor:
    def __init__(self, data: bytes, address: int = 0) -> None:
        self.data = data
        self.address = address  # of data[0], in the binary
        self.position = 0

    def __bool__(self) -> bool:
        return self.position < len(self.data)

    def take(self, size: int) -> bytes:
        start = self.position
        self.position += size
        if self.position > len(self.data):
            raise Unreadable("the data ends early")
        return self.data[start : self.position]

    def byte(self) -> int:
        try:
            value = self.data[self.position]
        except IndexError:
            raise Unreadable("the data ends early") from None
        self.position += 1
        return value

    def fixed(self, size: int, signed: bool = False) -> int:
        return int.from_bytes(self.take(size), "little", signed=signed)

    def leb(self, signed: bool = False) -> int:
        """LEB128: seven bits a byte, lowest first. The top bit says that another byte follows."""
        value = 0
        for shift in range(0, 70, 7):
            byte = self.byte()
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                is_negative = signed and byte & 0x40
                return value - (0x80 << shift) if is_negative else value
        raise Unreadable("a number does not end")

    def block(self) -> bytes:
        return self.take(self.leb())

    def pointer(self, encoding: int) -> int:
        """A value in one of the DW_EH_PE encodings."""
        here = self.address + self.position
        form, relation = encoding & 0x0F, encoding & 0x70
        if form in _FIXED:
            value = self.fixed(*_FIXED[form])
        elif form in (_ULEB128, _SLEB128):
            value = self.leb(signed=form == _SLEB128)
        else:
            raise Unreadable(f"pointer encoding {encoding:#x}")
        if relation == _PC_RELATIVE:
            return value + here
        return value + self.address if relation == _DATA_RELATIVE else value
