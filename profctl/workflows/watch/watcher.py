"""Listens to the sampler's alarms, and captures them.

The sampler sends a line of JSON for each alarm, and an empty line while all is calm. When the
`Schedule` says that an alarm is due, the watcher takes one snapshot of the recording, cuts each due
alarm's window from it, and saves those that the profile confirms. In calm times it empties
Firefox's buffer, to keep the next snapshot short.
"""

import contextlib
import logging
import select
import socket
import time
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from profctl.errors import ProfctlError, TimedOut
from profctl.recording.assembly import NothingRecorded, Saved, Saving, assemble, unused_name
from profctl.recording.backends.sampler import SamplerBackend
from profctl.recording.lookup import NotRecording, opened
from profctl.recording.snapshot import Snapshot
from profctl.recording.state import Claim, StoredRecording
from profctl.recording.stop import discard
from profctl.recording.symbolication import symbolicate
from profctl.remarks import Remarks
from profctl.sampler.channel import request_line
from profctl.sampler.triggers import Alarm, Orders, Trigger
from profctl.system.worker import crash_line
from profctl.transform.marks import Mark
from profctl.workflows.watch.schedule import Schedule

if TYPE_CHECKING:
    from profctl.workflows.watch.events import WatchEvent

_TICK = 0.25  # seconds; how soon Ctrl-C is heard
_SHORT_TIMEOUT = 2.0  # seconds, with a parent that seems to hang
_SETTLING = 100_000_000  # Firefox tidies up after it has answered
_log = logging.getLogger(__name__)


class RecordingKept(ProfctlError):
    """Watching has failed, and the recording holds something that is not saved yet."""

    def __init__(self, cause: str, fix: str = "") -> None:
        super().__init__(cause, f"{fix} The recording is kept; `profctl stop` saves it.".strip())


@dataclass
class Capture:
    path: Path
    time: datetime  # when the event began
    event: "WatchEvent"
    complete: bool
    warnings: list[str]


@dataclass
class Watcher:
    claim: Claim
    pid: int
    triggers: list[Trigger]
    schedule: Schedule
    folder: Path
    saving: Saving
    remarks: Remarks
    timeout: float
    exit_status: int | None = None  # the target's, if it failed
    leaked: int = 0  # bytes that Firefox's parent has kept from the saves
    _is_calm: bool = False  # the sampler has just said so

    def captures(
        self, announce: Callable[[], None], is_over: Callable[[], bool]
    ) -> Generator[Capture, None, None]:
        """Until `is_over` or the sampler's end. Close it before the end: it may hold the lock."""
        orders = msgspec.json.encode(Orders(self.triggers, self.schedule.keep(self.triggers)))
        spool, received = self.claim.folder / SamplerBackend.name, bytearray()
        with request_line(spool, b"watch " + orders, self.timeout) as connection:
            connection.recv(1)
            announce()
            is_last = False
            while not is_last:
                sampler_runs = self._listen(connection, received)
                is_last = not sampler_runs or is_over()
                if self.schedule.is_due(time.monotonic_ns(), is_last):
                    try:
                        yield from self._capture(is_last)
                    except TimedOut as error:  # another command has the lock; the alarm waits
                        if is_last:
                            raise RecordingKept(error.cause) from error
                elif self._is_calm and self.schedule.is_stale(time.monotonic_ns(), self.triggers):
                    self._empty_buffer()
        if not sampler_runs:
            with (
                contextlib.suppress(NotRecording),
                opened(self.claim, self.remarks, self.timeout) as recording,
            ):
                if recording.state.target.is_alive() and recording.state.phase != "stopping":
                    raise RecordingKept(
                        f"The sampler has ended: {crash_line(spool) or 'it was killed'}."
                    )

    def _listen(self, connection: socket.socket, received: bytearray) -> bool:
        """False once the sampler has ended."""
        wait, self._is_calm = _TICK, False
        while select.select([connection], [], [], wait)[0]:
            if not (data := connection.recv(1 << 16)):
                return False
            *lines, unfinished = (received + data).split(b"\n")
            received[:] = unfinished
            self._is_calm = lines == [b""]
            for text in filter(None, lines):
                _log.debug("Alarm: %s", text.decode())
                alarm = msgspec.json.decode(text, type=Alarm)
                if alarm.trigger.kind == "exit" and alarm.ids[0] == self.pid:
                    self.exit_status = None if alarm.value is None else int(alarm.value)
                if alarm.trigger in self.triggers:
                    self.schedule.add(alarm)
            wait = 0
        return True

    def _capture(self, is_last: bool) -> Iterator[Capture]:
        with opened(self.claim, self.remarks, self.timeout) as recording:
            schedule, began = self.schedule, time.monotonic_ns()
            snapshot = Snapshot(
                recording, Remarks(), self.timeout, self._why_firefox_cannot_save(recording)
            )
            if snapshot.has_firefox:
                self.leaked = recording.state.backend_states.firefox.leaked_bytes
                schedule.worked(began, time.monotonic_ns() + _SETTLING)
            while alarms := schedule.due(began, is_last, snapshot.has_stopped_firefox):
                if capture := self._save(alarms[0], began, recording, snapshot):
                    yield capture
            snapshot.forget_exited_children()
            if not is_last:
                self._carry_on(snapshot)

    def _empty_buffer(self) -> None:
        """Firefox can only save all of it, and a full one freezes it for many seconds."""
        began, has_emptied = time.monotonic_ns(), False
        with (
            contextlib.suppress(ProfctlError),  # the next capture says what is wrong
            opened(self.claim, Remarks(), _SHORT_TIMEOUT) as recording,
        ):
            firefox = recording.backends(Remarks(), _SHORT_TIMEOUT)[0]
            has_emptied = not recording.state.paused and firefox.empty_buffer()
        _log.debug("Firefox's buffer is %s", "emptied" if has_emptied else "left as it is")
        self.schedule.tried_to_empty(began, time.monotonic_ns(), has_emptied)

    def _why_firefox_cannot_save(self, recording: StoredRecording) -> str:
        """Why Firefox cannot give its part. Behind a dialog, a parent only seems to hang."""
        if not recording.state.target.is_alive():
            return "It exited before it was saved."
        try:
            if self.schedule.is_stalled(self.pid):
                recording.backends(Remarks(), _SHORT_TIMEOUT)[0].status()
        except ProfctlError:
            return "Its main thread hangs."
        return ""

    def _carry_on(self, snapshot: Snapshot) -> None:
        began = time.monotonic_ns()
        if snapshot.carry_on(self.remarks):
            self.schedule.began = time.monotonic_ns()
            self.schedule.worked(began, self.schedule.began + _SETTLING)

    def _save(
        self, alarm: Alarm, now: int, recording: StoredRecording, snapshot: Snapshot
    ) -> Capture | None:
        from profctl.workflows.watch.events import confirm  # it needs numpy

        window, remarks = self.schedule.window(alarm, now), Remarks()
        parts, event = snapshot.parts(window), None
        if (lead := self.schedule.short_lead(alarm)) is not None:
            parts.provenance.not_honoured.append(
                f"Firefox's threads begin only {lead / 1e9:.1f} s before the event, as its buffer "
                "had just been emptied."
            )
        with contextlib.suppress(NothingRecorded):
            profile = assemble(recording, parts, self.saving, remarks)
            event = confirm(alarm, profile)
        if event is None:
            _log.debug("The recording does not bear out alarm %d", alarm.number)
            for gap in parts.provenance.incomplete:
                self.remarks.warn(f"An event may have been missed. {gap}")
            self.schedule.refuted(alarm, time.monotonic_ns())
            return None
        when = datetime.fromtimestamp(Mark.at(alarm.start).epoch_ms / 1000).astimezone()
        path = unused_name(self.folder / f"{when:%Y%m%d-%H%M%S}-{event.kind}-{event.pid}.json.gz")
        try:
            self.saving.save(profile, path, False, remarks)
        except ProfctlError as error:
            raise RecordingKept(error.cause, error.fix) from error
        is_whole = not parts.provenance.incomplete
        symbolicate(Saved(path, is_whole, [], []), self.saving, remarks)
        self.schedule.captured(alarm, window, is_whole)
        return Capture(path, when, event, is_whole, remarks.warnings)

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind not in (RecordingKept, KeyboardInterrupt):
            self.end()

    def end(self) -> None:
        """Leaves the target as it was found."""
        with (
            contextlib.suppress(NotRecording),
            opened(self.claim, self.remarks, self.timeout) as recording,
        ):
            if recording.state.phase == "stopping":  # `stop` has yet to save it
                return
            try:
                for backend in reversed(recording.backends(self.remarks, self.timeout)):
                    backend.abandon()
            except ProfctlError as error:
                if recording.state.target.is_alive():
                    fix = "Its profiler is still on. When it answers, `profctl stop` ends that."
                    raise ProfctlError(error.cause, fix) from error
            discard(recording, self.remarks, self.timeout)
