"""Ending a recording. No failure deletes recorded data, and every step can be repeated.

Each backend first halts, and brings its data into the recording's folder. The parts are then
merged and written. Only after that are the backends released and the folder removed. If a backend
fails, what the others have is saved under another name, and the folder stays for the next `stop`.
"""

import logging
import os
from contextlib import suppress
from dataclasses import replace

from profctl.errors import ProfctlError
from profctl.recording.assembly import NothingRecorded, Saved, Saving, gather, unused_name, write
from profctl.recording.backends.base import Backend, Parts
from profctl.recording.lookup import NotRecording, Wanted, opened
from profctl.recording.snapshot import Snapshot
from profctl.recording.state import Claim, StoredRecording
from profctl.recording.symbolication import symbolicate
from profctl.recording.targets import require_running
from profctl.remarks import Remarks

_log = logging.getLogger(__name__)


def stop(wanted: Wanted, saving: Saving, remarks: Remarks, timeout: float) -> Saved:
    if not isinstance(wanted, Claim):
        saving.check()
    elif saving.output and not saving.force and os.path.lexists(saving.output):
        # The name was free when the recording began.
        remarks.warn(f"{saving.output} appeared meanwhile, and is left alone.")
        saving = replace(saving, output=unused_name(saving.output))
    with opened(wanted, remarks, timeout) as recording:
        saved = finish(recording, saving, remarks, timeout)
    return symbolicate(saved, saving, remarks)


def finish(recording: StoredRecording, saving: Saving, remarks: Remarks, timeout: float) -> Saved:
    """The caller holds the lock."""
    state = recording.state
    if state.phase == "saved":
        discard(recording, remarks, timeout)
        fate = f"was already saved as {state.saved_as}" if state.saved_as else "had already ended"
        raise NotRecording(f"That recording {fate}.")
    if recording.is_adopted:
        remarks.note("profctl did not begin this recording, so it is saved unfiltered.")
    recording.make_room(saving.output)
    _require_answers(recording, saving, remarks, timeout)
    if state.phase != "starting":
        state.phase = "stopping"
    try:
        recording.save()
        backends = recording.backends(remarks, timeout)
        failure = _halt(backends)
        _log.debug("Gathering the parts in %s", recording.folder)
        parts, unread = gather(recording, backends, remarks)
        if failure := failure or unread:
            parts.provenance.incomplete = parts.provenance.incomplete or [failure.cause]
            _save_so_far(recording, parts, saving, remarks)
            raise failure
        saved = write(recording, parts, saving, remarks)
    except NothingRecorded:
        discard(recording, remarks, timeout)
        raise
    except ProfctlError as error:
        folders = filter(None, (str(recording.folder), state.backend_states.spare_folder))
        kept = f"The recording is kept in {' and '.join(folders)} until `profctl stop` saves it."
        raise ProfctlError(error.cause, f"{error.fix} {kept}") from error
    state.saved_as = str(saved.path.absolute())
    _log.debug("Saved %s", state.saved_as)
    _mark_ended(recording)
    discard(recording, remarks, timeout)
    return saved


def _require_answers(
    recording: StoredRecording, saving: Saving, remarks: Remarks, timeout: float
) -> None:
    """The sampler needs nothing from a frozen target, but Firefox has to save its own part."""
    state = recording.state
    if state.backends != ["sampler"] and not state.backend_states.firefox.collected:
        try:
            require_running(state.target)
        except ProfctlError:
            with suppress(ProfctlError):
                parts = Snapshot(recording, remarks, timeout).parts()
                _save_so_far(recording, parts, saving, remarks)
            raise


def _save_so_far(
    recording: StoredRecording, parts: Parts, saving: Saving, remarks: Remarks
) -> None:
    with suppress(NothingRecorded):
        partial = write(recording, parts, saving, remarks, provisional=True)
        remarks.warn(f"What there is so far is saved as {partial.path}.")


def _halt(backends: list[Backend]) -> ProfctlError | None:
    """The sampler first, since it is quick and would otherwise record Firefox saving."""
    failure = None
    steps = [(backend, backend.halt) for backend in reversed(backends)]
    steps += [(backend, backend.collect) for backend in reversed(backends)]
    for backend, step in steps:
        _log.debug("The %s backend: %s", backend.name, step.__name__)
        try:
            step()
        except ProfctlError as error:
            failure = error
        except OSError as error:
            failure = ProfctlError(f"{error.filename}: {error.strerror}.", "Fix that.")
        except Exception as error:  # even a bug in one backend must not cost the other's part
            failure = ProfctlError(f"The {backend.name} backend failed: {error!r}.", "Report it.")
    return failure


def discard(recording: StoredRecording, remarks: Remarks, timeout: float) -> None:
    """Only for a recording that is saved, or that holds nothing."""
    released = True
    for backend in recording.backends(remarks, timeout):
        _log.debug("Releasing the %s backend", backend.name)
        try:
            backend.release()
        except ProfctlError as error:
            remarks.warn(f"{error} Then `profctl stop` puts back what profctl changed.")
            released = False
    if released:
        _log.debug("Removing %s", recording.folder)
        _mark_ended(recording)
        recording.remove()


def _mark_ended(recording: StoredRecording) -> None:
    """So that what a kill leaves of it is not saved again."""
    if recording.state.phase != "saved":
        recording.state.phase = "saved"
        with suppress(ProfctlError, OSError):
            recording.save()
