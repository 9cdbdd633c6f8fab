"""Reads a thread's samples without decoding the rows that only repeat the one before.

In a profile of all threads, most rows repeat a sleeping thread's stack with no CPU time, and
decoding them would take most of the time. Firefox writes a row as `[stack,time,...,cpu]`, so a
repeat shows in the text itself: it begins with the same digits as the row before, and ends in
`,0]`. numpy finds those in a megabyte of text at once. Of each series of repeats only the last row
is decoded, and it stands for them all. Text in any other layout is decoded in full.
"""

from bisect import bisect_right
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec
import numpy as np

from profctl.formats.gecko import tables
from profctl.formats.gecko.document import GeckoThread

_PIECE = 1 << 20  # bytes
_DECODES_PER_EDGE = 16  # about as many rows as a binary search decodes
_DIGIT_BITS = np.uint64(0x1010_1010_1010_1010)  # a digit has its byte's bit, and a comma has not
_ENDS_WITHOUT_CPU = int.from_bytes(b",0],[", "little")
_FIVE_BYTES = np.uint64(0xFF_FFFF_FFFF)

Batch = tuple[list[tables.SampleRow], Any]  # rows, and how many each stands for


def without_repeats(thread: GeckoThread, edges: np.ndarray) -> list[Batch]:
    """Batches of rows, and how many each stands for. Those on both sides of `edges` are kept."""
    text, schema = tables.opened(thread, tables.SampleRow.table)
    if schema.get("stack") == 0 and schema.get("threadCPUDelta") == len(schema) - 1:
        decoder = tables.decoder_for(tables.SampleRow, schema)
        with suppress(msgspec.DecodeError, IndexError, RecursionError):  # not as Firefox writes it
            return [_thinned(piece, decoder, edges) for piece in _pieces(text)]
    return [(rows, np.ones(len(rows))) for rows in tables.batches(thread, tables.SampleRow)]


def _pieces(text: memoryview) -> Iterator[bytes]:
    """Whole rows, with a comma after each."""
    start = 1
    while len(piece := bytes(text[start : start + _PIECE])) == _PIECE:
        last_gap = piece.rfind(b"],[")
        if last_gap < 0:
            raise msgspec.DecodeError
        size = last_gap + len(b"],")
        yield piece[:size]
        start += size
    if b"[" in piece:
        yield piece[:-1] + b","


def _find_repeats(piece: bytes) -> tuple[np.ndarray, np.ndarray]:
    """Where each row starts, with the end of the last; and whether each is a repeat."""
    text = np.frombuffer(piece + b"[" * 8, np.uint8)
    starts = np.flatnonzero(text[: len(piece) + 1] == ord("["))
    # The eight bytes from each position, as one number with the first byte lowest.
    words = np.ndarray(len(text) - 7, "<u8", text, strides=1)
    first_words = words[starts[:-1] + 1]
    # `x ^ (x - 1)` has the bits up to the lowest of x, which here is in the first comma.
    non_digits = ~first_words & _DIGIT_BITS
    stack_digits = first_words & (non_digits ^ (non_digits - np.uint64(1)))
    is_repeat = (words[starts[1:] - 4] & _FIVE_BYTES) == _ENDS_WITHOUT_CPU
    is_repeat[1:] &= stack_digits[1:] == stack_digits[:-1]
    return starts, is_repeat


def _thinned(piece: bytes, decoder: msgspec.json.Decoder[Any], edges: np.ndarray) -> Batch:
    starts, is_repeat = _find_repeats(piece)
    is_followed_by_repeat = np.append(is_repeat[1:], False)
    is_kept = ~(is_repeat & is_followed_by_repeat)
    is_kept[:1] = True

    def time(row: int) -> float:
        found: float = decoder.decode(b"[%s]" % piece[starts[row] : starts[row + 1] - 1])[0].time
        return found

    inside = edges[(time(0) <= edges) & (edges < time(len(is_kept) - 1))]
    if len(inside) * _DECODES_PER_EDGE > len(is_kept):  # searching would take longer
        is_kept[:] = True
    elif not is_kept.all():
        for edge in inside:
            after = bisect_right(range(len(is_kept)), edge, key=time)
            is_kept[after - 1 : after + 1] = True

    # The text of each series of kept rows begins at one change of `is_kept`, and ends at the next.
    changes = np.flatnonzero(np.diff(is_kept, prepend=False, append=False))
    kept_text = b"".join([piece[a:b] for a, b in starts[changes].reshape(-1, 2).tolist()])
    rows = decoder.decode(b"[%s]" % kept_text[:-1])
    taken = np.diff(np.flatnonzero(is_kept), prepend=-1)
    # A row without its last column may end in a zero too.
    if len(rows) != len(taken) or any(rows[i].cpu != 0 for i in np.flatnonzero(taken > 1).tolist()):
        raise msgspec.DecodeError
    return rows, taken
