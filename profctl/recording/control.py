"""Steering a recording while it goes on. Each step reaches every backend."""

import time
from collections.abc import Callable

from profctl.android.apps import App
from profctl.errors import BadInput, ProfctlError
from profctl.recording.assembly import Saved, Saving, write
from profctl.recording.backends.base import Backend, Target
from profctl.recording.lookup import Wanted, opened
from profctl.recording.snapshot import Snapshot
from profctl.recording.state import Claim, RecordingState, StoredRecording
from profctl.recording.symbolication import symbolicate
from profctl.recording.targets import require_running
from profctl.remarks import Remarks
from profctl.settings.units import format_bytes
from profctl.system.process import OsProcess
from profctl.transform.marks import Mark


def _on_each(
    recording: StoredRecording, step: Callable[[Backend], None], remarks: Remarks, timeout: float
) -> None:
    """If the first backend fails, nothing has changed. A later one's failure is a warning."""
    _require_recording(recording.state)
    if recording.state.backends != ["sampler"]:
        require_running(recording.state.target)
    for index, backend in enumerate(recording.backends(remarks, timeout)):
        try:
            step(backend)
        except ProfctlError as error:
            if index == 0:
                raise
            remarks.warn(error.cause)


def _require_recording(state: RecordingState) -> None:
    if state.phase in ("stopping", "saved") or not state.target.is_alive():
        raise ProfctlError(f"The recording of {state.label} has ended.", "`profctl stop` saves it.")


def set_paused(wanted: Wanted, paused: bool, remarks: Remarks, timeout: float) -> RecordingState:
    with opened(wanted, remarks, timeout) as recording:
        _on_each(recording, lambda backend: backend.set_paused(paused), remarks, timeout)
        recording.state.paused = paused
        recording.save()
        return recording.state


def mark(wanted: Wanted, text: str, remarks: Remarks, timeout: float) -> RecordingState:
    now = Mark.now(text.encode(errors="replace").decode())
    if not text.strip():
        raise BadInput("The mark has no text.", 'Write, say, `profctl mark "clicked login"`.')
    with opened(wanted, remarks, timeout) as recording:
        state = recording.state
        _require_recording(state)
        if isinstance(state.target, App):
            now = Mark(now.text, state.target.device(timeout).wall_clock() / 1e6, 0)
        now.in_firefox = any(each.mark(now.text) for each in recording.backends(remarks, timeout))
        if recording.is_adopted and not now.in_firefox:
            raise ProfctlError(
                "profctl did not begin this recording, and Firefox cannot take a mark now.",
                "That needs the DevTools backend, and a recording that is not paused.",
            )
        state.marks.append(now)
        state.has_marks = True
        recording.save()
        return state


def capture(
    wanted: Wanted, saving: Saving, remarks: Remarks, timeout: float, max_leak: int = 1 << 30
) -> Saved:
    saving.check()
    with opened(wanted, remarks, timeout) as recording:
        recording.save()
        _require_recording(recording.state)
        _refuse_past_leak(recording.state, max_leak)
        recording.make_room(saving.output)
        snapshot = Snapshot(recording, remarks, timeout)
        saved = write(recording, snapshot.parts(), saving, remarks)
        snapshot.carry_on(remarks)
    return symbolicate(saved, saving, remarks)


def _refuse_past_leak(state: RecordingState, max_leak: int) -> None:
    """Captures in a loop would otherwise run Firefox out of memory."""
    if not isinstance(state.target, OsProcess):
        return
    # What a child leaked is freed when it exits.
    leaked = min(state.backend_states.firefox.leaked_bytes, state.target.shared_bytes())
    if leaked > max_leak:
        raise ProfctlError(
            f"Firefox keeps memory from each save, and holds {format_bytes(leaked)} from earlier "
            f"captures. That is past --max-leak, {format_bytes(max_leak)}.",
            "It is still recording, and `profctl stop` saves that. Restart Firefox to free it.",
        )


def wait_for_end(
    target: Target, claim: Claim, duration: float | None, interrupted: Callable[[], bool]
) -> None:
    """Until the time is up, the user or another profctl ends it, or the target exits."""
    deadline = time.monotonic() + (duration or float("inf"))
    period = 2 if isinstance(target, App) else 0  # seconds; asking a device disturbs it
    next_check = 0.0
    while not interrupted() and claim.is_current() and (now := time.monotonic()) < deadline:
        if now >= next_check:
            if not target.is_alive():
                return
            next_check = now + period
        time.sleep(min(deadline - now, 0.1))
