"""A long JSON list of numbers as an array, without a Python object for each.

A processed profile has columns of millions of numbers, and making an object of each would take
most of the time of reading it. So the text of each number is taken as one 64-bit word, with its
first character lowest, and numpy works on all the words at once. Two kinds of column are common:

- Mostly repeats, such as a sleeping thread's stack. Only the words that change are decoded.
- Times such as 0.251234: one digit, a point and up to six digits. Arithmetic gives their values.

Whatever is neither goes to the JSON decoder.
"""

import msgspec
import numpy as np

_PIECE = 1 << 18  # small enough for the processor's cache
_LEAST_WORTH_IT = 1 << 14
_LONGEST_MEAN = 9.5  # with the comma. Above that, too many numbers do not fit in a word.
_DECODER = msgspec.json.Decoder(list[float | bool | None])
# By a number's length, the bytes of its word that belong to it. None if it is longer than a word.
_MASKS = np.array([(1 << 8 * length) - 1 for length in range(9)] + [0], np.uint64)
_ZEROS = np.uint64(int.from_bytes(b"0.000000", "little"))
# Adding this sets a byte's high bit if it is above 9, or in the point's place, above 0.
_ABOVE_NINE = np.uint64(0x7676_7676_7676_7F76)
_HIGH_BITS = np.uint64(0x8080_8080_8080_8080)


def parse(text: memoryview) -> np.ndarray:
    """With NaN for null. Raises msgspec.DecodeError for anything but such a list."""
    if len(text) < _LEAST_WORTH_IT or text[0] != ord("[") or text[-1] != ord("]"):
        return _plain(text)
    parts, start = [], 1
    while size := (piece := bytes(text[start : start + _PIECE])).rfind(b",") + 1:
        parts.append(_parse_piece(piece[:size]))
        start += size
    rest = _plain(b"[" + bytes(text[start:]))
    return np.concatenate([*parts, rest])


def _plain(text: bytes | memoryview) -> np.ndarray:
    values = _DECODER.decode(text)
    return np.fromiter(values, float, len(values))


def _parse_piece(piece: bytes) -> np.ndarray:
    """It has a comma after each number."""
    text = np.frombuffer(piece + bytes(8), np.uint8)
    ends = np.flatnonzero(text == ord(","))
    if len(piece) > _LONGEST_MEAN * len(ends):
        return _plain(b"[%s]" % piece[:-1])
    starts = np.concatenate(([0], ends[:-1] + 1))
    masks = _MASKS.take(ends - starts, mode="clip")
    words = np.ndarray(len(text) - 7, "<u8", text, strides=1)[starts] & masks
    is_too_long = masks == 0

    is_new = np.concatenate(([True], words[1:] != words[:-1])) | is_too_long
    if np.count_nonzero(is_new) < len(ends) // 4:
        new = np.flatnonzero(is_new)
        return np.repeat(_decoded(piece, starts[new], ends[new]), np.diff(new, append=len(ends)))

    # In a time, this leaves each digit's value in its byte, and a zero for the point.
    digits = (words ^ _ZEROS) & masks
    has_other_character = (((digits + _ABOVE_NINE) | digits) & _HIGH_BITS) != 0
    others = np.flatnonzero(has_other_character | is_too_long)
    if len(others) > len(ends) // 4:
        return _plain(b"[%s]" % piece[:-1])
    values = _times(digits)
    values[others] = _decoded(piece, starts[others], ends[others])
    return values


def _times(digits: np.ndarray) -> np.ndarray:
    """From words whose bytes are a digit, a zero and six more digits, to their values."""
    # The first digit moves up to the point's place, which leaves a number of eight digits.
    first = digits & np.uint64(0xFF)
    digits = digits - first + (first << np.uint64(8))
    # Neighbours join: eight digits become four numbers below 100, then two below 10,000, then one.
    for bits, mask in ((8, 0x00FF_00FF_00FF_00FF), (16, 0x0000_FFFF_0000_FFFF), (32, 0xFFFF_FFFF)):
        joined = digits * np.uint64(10 ** (bits // 8)) + (digits >> np.uint64(bits))
        digits = joined & np.uint64(mask)
    values: np.ndarray = digits.view(np.int64) / 1e6
    return values


def _decoded(piece: bytes, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    texts = [piece[start:end] for start, end in zip(starts.tolist(), ends.tolist(), strict=True)]
    found = _plain(b"[%s]" % b",".join(texts))
    if len(found) != len(texts):
        raise msgspec.DecodeError("a number is missing")
    return found
