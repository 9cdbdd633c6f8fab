"""Which recording a command is about."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from profctl.android.adb import DeviceUnreachable
from profctl.android.apps import App, find_app
from profctl.errors import BadInput, ProfctlError
from profctl.firefox.gecko import running_geckos
from profctl.recording import adoption
from profctl.recording.backends.base import Target
from profctl.recording.facts import label_of
from profctl.recording.state import Claim, StoredRecording, all_recordings, exclusive, folder_for
from profctl.recording.targets import find_target, gecko_below, gecko_parent
from profctl.remarks import Remarks
from profctl.system.presence import announcer
from profctl.system.process import OsProcess

# A PID, a target, a recording that the caller began, or None for the only one.
Wanted = int | Target | Claim | None
_log = logging.getLogger(__name__)


class NotRecording(ProfctlError):
    def __init__(self, cause: str, fix: str = "") -> None:
        usual = "`profctl start` begins a recording; `profctl status` lists them."
        super().__init__(cause, fix or usual)


def recordings_of(pid: int) -> list[StoredRecording]:
    """That of the process which has the PID now comes first, then those of earlier ones.

    A wrapper's PID that began a recording leads to it even after the wrapper has exited.
    """
    process = OsProcess.find(pid)
    live = process and (gecko_parent(process) or gecko_below(process) or process)
    found = [
        each
        for each in all_recordings()
        if pid in (each.state.target.pid, each.state.given_pid) or each.state.target == live
    ]
    return sorted(found, key=lambda each: each.state.target != live)


def android_app(package: str, serial: str | None, timeout: float) -> App:
    """One that is being recorded is found even while its device is unplugged."""
    targets = [each.state.target for each in all_recordings()]
    apps = [each for each in targets if isinstance(each, App) and each.package == package]
    try:
        return find_app(package, serial, timeout)
    except (BadInput, DeviceUnreachable):
        recorded = [each for each in apps if serial in (None, each.serial)]
        if len(recorded) != 1:
            raise
        return recorded[0]


def _locate(wanted: Wanted, remarks: Remarks) -> tuple[Path, Target | None]:
    if isinstance(wanted, Claim):
        return wanted.folder, None
    if isinstance(wanted, int):
        if found := recordings_of(wanted):
            if (pid := found[0].state.target.pid) != wanted:
                remarks.note(f"{wanted} belongs with process {pid}, which is used instead.")
            return found[0].folder, None
        left = [each.state for each in all_recordings() if not each.state.target.is_alive()]
        if left and OsProcess.find(wanted) is None:  # it may have been the wrapper of one of them
            raise BadInput(
                f"There is no process {wanted}, and no recording of it.",
                f"These have exited and left one: {', '.join(state.label for state in left)}.",
            )
        wanted = find_target(wanted, remarks)
    elif wanted is None:
        if recording := _only_recording(remarks):
            return recording.folder, None
        if not running_geckos():
            raise NotRecording("Nothing is being recorded.")
        wanted = find_target(None, remarks)
    return folder_for(wanted), wanted


def _only_recording(remarks: Remarks) -> StoredRecording | None:
    """What an exited process left does not get in the way of a live one."""
    found = all_recordings()
    live = [each for each in found if each.state.target.is_alive()]
    if len(live) > 1:
        listed = ", ".join(each.state.label for each in live)
        raise BadInput(f"Several are being recorded: {listed}.", "Give the PID of one.")
    candidates = live or found
    chosen = candidates[-1] if candidates else None  # the newest
    for other in found:
        if other is not chosen:
            remarks.note(f"{other.state.label} has exited and left a recording, not saved yet.")
    return chosen


def _recorded_by_another(target: Target) -> ProfctlError | None:
    """Another user's state cannot be read, but their sampler announces what it records."""
    pid = announcer(target.key)
    sampler = OsProcess.find(pid) if pid else None
    if sampler:
        user = sampler.user_name()
        return ProfctlError(
            f"{label_of(target)} is being recorded by {user}, whose sampler is PID {pid}.",
            f"Run this as {user}, with the HOME and XDG_STATE_HOME that began it.",
        )
    return None


@contextmanager
def opened(wanted: Wanted, remarks: Remarks, timeout: float) -> Iterator[StoredRecording]:
    """The recording, locked. It may be one that something else began."""
    folder, target = _locate(wanted, remarks)
    with exclusive(folder, timeout) as recording:
        if isinstance(wanted, Claim) and not wanted.holds(recording):
            recording = None
        if recording is None and target:
            recording = adoption.adopt(target, timeout)
            if recording is None:
                idle = f"{label_of(target)} is not being recorded."
                raise (
                    _recorded_by_another(target)
                    or adoption.why_not_adopted(target)
                    or NotRecording(idle)
                )
        if recording is None:
            raise NotRecording(
                "Another profctl ended this recording, so this one saves nothing.",
                "That command printed where it saved it.",
            )
        _log.debug("Opened %s in phase %s", recording.folder, recording.state.phase)
        if recording.state.phase == "damaged":
            adoption.repair(recording, remarks, timeout)
        try:
            yield recording
        finally:
            # Its owner may end it at any time, so no state is kept unless `stop` was cut short.
            if recording.is_adopted and recording.state.phase == "recording":
                recording.remove()
