"""The wire format of protocol buffers, which is all that two small schemas need."""

from collections.abc import Iterable, Iterator

_VARINT, _FIXED_64, _BYTES, _FIXED_32 = 0, 1, 2, 5
_FIXED_SIZES = {_FIXED_64: 8, _FIXED_32: 4}
_LOW_64_BITS = (1 << 64) - 1


def fields(data: bytes) -> Iterator[tuple[int, int | bytes]]:
    """Each field's number and value. Raises ValueError for damage."""
    position = 0
    while position < len(data):
        key, position = _read_varint(data, position)
        number, wire_type = divmod(key, 8)
        if wire_type == _VARINT:
            value, position = _read_varint(data, position)
            yield number, value
            continue
        if wire_type == _BYTES:
            size, position = _read_varint(data, position)
        elif wire_type in _FIXED_SIZES:
            size = _FIXED_SIZES[wire_type]
        else:
            raise ValueError(f"a field has wire type {wire_type}")
        if position + size > len(data):
            raise ValueError("a field ends early")
        yield number, data[position : position + size]
        position += size


def _read_varint(data: bytes, position: int) -> tuple[int, int]:
    """A number and the position after it. Each byte has 7 bits of it, and a flag for more."""
    if position < len(data) and data[position] < 0x80:
        return data[position], position + 1
    value = 0
    for index, byte in enumerate(data[position : position + 10]):
        value |= (byte & 0x7F) << (7 * index)
        if byte < 0x80:
            return value & _LOW_64_BITS, position + index + 1
    raise ValueError("a number ends early")


def message(*values: int | bytes | None) -> bytes:
    """With its fields numbered from 1."""
    return b"".join(field(n, value) for n, value in enumerate(values, 1) if value is not None)


def field(number: int, value: int | bytes) -> bytes:
    if isinstance(value, int):
        return _varint(number << 3 | _VARINT) + _varint(value)
    return _varint(number << 3 | _BYTES) + _varint(len(value)) + value


def packed(numbers: Iterable[int]) -> bytes:
    return b"".join(map(_varint, numbers))


def _varint(value: int) -> bytes:
    value, encoded = value & _LOW_64_BITS, bytearray()
    while value > 0x7F:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes((*encoded, value))
