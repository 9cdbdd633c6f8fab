"""One thread's tables, written as JSON while they grow: as lists they take ten times as much."""

from collections.abc import Sequence
from typing import Any

import msgspec

from profctl.formats.spool.hosts import Host
from profctl.formats.spool.records import CUT_SHORT, Stack

ROOT, CUT_ROOT = "(root)", "(stack cut short)"
WAITING, RUNNING = "(waiting)", "(running)"  # in place of a stack that was not taken

_FRAME_COLUMNS = ["location", "relevantForJS", "innerWindowID", "implementation"]
_FRAME_COLUMNS += ["optimizations", "line", "column", "category", "subcategory"]
_BATCH = 256
_encode = msgspec.json.Encoder().encode


class Rows:
    def __init__(self, columns: Sequence[str] = ()) -> None:
        """Without `columns` it is a plain list."""
        schema = _encode({name: index for index, name in enumerate(columns)})
        self._text = bytearray(b'{"schema":%s,"data":[' % schema if columns else b"[")
        self._ending = b"]}" if columns else b"]"
        self.pending: list[Any] = []
        self._written = 0

    def add(self, row: Any) -> int:
        if len(self.pending) >= _BATCH:
            self.write()
        self.pending.append(row)
        return self._written + len(self.pending) - 1

    def write(self, keep: int = 0) -> None:
        """Turn all but the last `keep` rows into text."""
        if (count := len(self.pending) - keep) > 0:
            self._text += b"," * bool(self._written) + _encode(self.pending[:count])[1:-1]
            self._written += count
            del self.pending[:count]

    def finish(self) -> msgspec.Raw:
        self.write()
        self._text += self._ending
        return msgspec.Raw(bytes(self._text) if len(self._text) < 4096 else self._text)


class Tables:
    def __init__(self, host: Host, process: int) -> None:
        self._host, self._process = host, process
        self._old_format = host.profile.meta.get("version", 0) < 27
        columns = [c for c in _FRAME_COLUMNS if self._old_format or c != "optimizations"]
        self.samples = Rows(("stack", "time", "eventDelay", "threadCPUDelta"))
        self.markers = Rows(("name", "startTime", "endTime", "phase", "category", "data"))
        self._stacks, self._frames = Rows(("prefix", "frame")), Rows(columns)
        self._strings = Rows()
        self._string_ids: dict[str, int] = {}
        self._frame_ids: dict[int | str, int] = {}
        self._stack_ids: dict[int, int] = {}

    @property
    def remembered(self) -> int:
        return len(self._stack_ids) + 3 * len(self._frame_ids)

    def forget(self) -> None:
        """Free the indexes. Later rows may repeat earlier ones, which the format allows."""
        self._stack_ids, self._frame_ids, self._string_ids = {}, {}, {}

    def string(self, text: str) -> int:
        if text not in self._string_ids:
            self._string_ids[text] = self._strings.add(text)
        return self._string_ids[text]

    def stack(self, stack: Stack, idle: bool) -> int:
        """The top frame of a waiting stack has the category, so that all else is shared."""
        is_cut = bool(stack) and stack[0] == CUT_SHORT
        frames: list[int | str] = [CUT_ROOT if is_cut else ROOT, *stack[is_cut:]]
        if len(frames) == 1:
            frames.append(WAITING if idle else RUNNING)
        elif idle:
            frames[-1] = ~stack[-1]
        frame_ids, stack_ids, prefix = self._frame_ids, self._stack_ids, -1
        for frame in frames:
            frame_id = frame_ids.get(frame)
            if frame_id is None:
                frame_id = frame_ids[frame] = self._add_frame(frame)
            key = prefix << 32 | frame_id
            node = stack_ids.get(key)
            if node is None:
                node = stack_ids[key] = self._stacks.add((None if prefix < 0 else prefix, frame_id))
            prefix = node
        return prefix

    def _add_frame(self, frame: int | str) -> int:
        host = self._host
        if isinstance(frame, str):
            text, category = frame, host.idle if frame == WAITING else host.other
        else:
            text = hex(host.address(self._process, ~frame if frame < 0 else frame))
            category = host.idle if frame < 0 else -1
        row = (self.string(text), False, 0)
        if category < 0:
            return self._frames.add(row)
        return self._frames.add((*row, *[None] * (3 + self._old_format), category, 0))

    def finish(self) -> dict[str, msgspec.Raw]:
        self.forget()
        return {
            "samples": self.samples.finish(),
            "markers": self.markers.finish(),
            "stackTable": self._stacks.finish(),
            "frameTable": self._frames.finish(),
            "stringTable": self._strings.finish(),
        }
