"""A recording outlives the command that began it: a private folder with one state file."""

import json
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import msgspec

from profctl.errors import ProfctlError
from profctl.recording.backends.base import Backend, Target
from profctl.recording.backends.registry import BACKENDS
from profctl.recording.backends.states import BackendStates
from profctl.remarks import Remarks
from profctl.settings.settings import Settings
from profctl.system.files import DiskFull, atomic_write
from profctl.system.folders import private_folder
from profctl.system.locking import locked
from profctl.system.process import OsProcess
from profctl.transform.marks import Mark

FORMAT_VERSION = 2
_SPARE_BYTES = 8192  # so that a state can grow in its own file, should the disk fill
_LARGEST_PART = 1 << 30


class RecordingState(msgspec.Struct):
    target: Target
    label: str
    backends: list[str] = []  # Firefox's first
    settings: dict[str, Any] | None = None  # None if something else began the recording
    not_honoured: list[str] = []
    threads_typed: bool = False
    phase: Literal["starting", "recording", "stopping", "saved", "damaged"] = "starting"
    started_at: float = msgspec.field(default_factory=time.time)
    paused: bool = False
    has_marks: bool = False
    marks: list[Mark] = []
    cut_short: Mark | None = None  # when a launch's recording ended, if the program still ran
    backend_states: BackendStates = msgspec.field(default_factory=BackendStates)
    saved_as: str = ""
    product: str = ""  # the target's name without its PID, if `label` has one
    given_pid: int | None = None  # as the user gave it: maybe a wrapper's, or a child process's
    version: int = FORMAT_VERSION


def _from_version_1(data: dict[str, Any]) -> dict[str, Any]:
    """Its backends shared one `memo`. Each struct now takes its own keys and ignores the rest."""
    memo = dict(data.get("memo", {}))
    states = dict.fromkeys(("firefox", "devtools", "signal", "startup", "adb"), memo)
    states["sampler"] = memo.get("sampler", {})
    return data | {"backend_states": states, "saved_as": memo.get("saved_as", ""), "version": 2}


def _with_product(data: dict[str, Any]) -> dict[str, Any]:
    """Releases up to 0.2.0 stored it only as the start of the label."""
    return data | {"product": str(data["label"]).partition(" (PID ")[0]}


def _recordings_folder() -> Path:
    folder = private_folder("state") / "recordings"
    folder.mkdir(mode=0o700, exist_ok=True)
    return folder


@dataclass(frozen=True)
class Claim:
    """How its starter finds a recording again. A restart reuses the folder, but not the time."""

    folder: Path
    started_at: float

    def holds(self, recording: "StoredRecording | None") -> bool:
        state = recording.state if recording else None
        return bool(state and (state.started_at == self.started_at or state.phase == "damaged"))

    def is_current(self) -> bool:
        return self.holds(StoredRecording.read(self.folder))


@dataclass
class StoredRecording:
    folder: Path
    state: RecordingState
    is_adopted: bool = False  # something else's, and not on disk before this command

    @classmethod
    def new(cls, state: RecordingState) -> "StoredRecording":
        """Not on disk until it is saved."""
        return cls(folder_for(state.target), state)

    @classmethod
    def read(cls, folder: Path) -> "StoredRecording | None":
        """A damaged state is rebuilt from the folder's name, so that its data can be saved."""
        try:
            data = json.loads((folder / "state.json").read_bytes())
            if data["version"] > FORMAT_VERSION:
                raise ProfctlError(
                    f"The recording in {folder} was made by a newer profctl.",
                    "Use that version to stop it.",
                )
            data = _from_version_1(data) if data["version"] == 1 else data
            data = data if "product" in data else _with_product(data)
            state = msgspec.convert(data, RecordingState, str_keys=True)
            if state.settings is not None:
                Settings.model_validate(state.settings)
            if BACKENDS.keys() >= set(state.backends):
                return cls(folder, state)
        except (OSError, ValueError, TypeError, KeyError, msgspec.ValidationError):
            pass
        pid, _, started = folder.name.partition("-")
        try:
            # The folder is made first, and a start that got no further recorded nothing.
            oldest = min(each.stat().st_mtime for each in folder.glob("[!.]*"))
            target = OsProcess(int(pid), started)
        except (OSError, ValueError):
            return None
        return cls(folder, RecordingState(target, f"PID {pid}", phase="damaged", started_at=oldest))

    @property
    def claim(self) -> Claim:
        return Claim(self.folder, self.state.started_at)

    @property
    def settings(self) -> Settings | None:
        return None if self.state.settings is None else Settings.model_validate(self.state.settings)

    def save(self) -> None:
        self.folder.mkdir(mode=0o700, exist_ok=True)
        path, text = self.folder / "state.json", json.dumps(msgspec.to_builtins(self.state))
        try:
            with atomic_write(path) as file:
                file.write(text.encode() + b" " * _SPARE_BYTES)
        except DiskFull as full:
            try:
                with path.open("r+b") as old:
                    old.write(text.encode().ljust(path.stat().st_size))
            except OSError:
                raise full from None

    def make_room(self, output: Path | None) -> None:
        """Where the state's disk is nearly full, Firefox's part goes to the output's."""
        states, own = self.state.backend_states, self.folder.parent
        beside = output.absolute().parent if output else Path.cwd()
        holds_a_part = states.firefox.collected or states.simpleperf.collected
        if not holds_a_part:
            with suppress(OSError):  # an empty one goes, so that another disk can be chosen
                os.rmdir(states.spare_folder)
        if states.spare_folder and not os.path.isdir(states.spare_folder):
            if holds_a_part:
                cause = (
                    f"Part of the recording is in {states.spare_folder}, which is not there now."
                )
                raise ProfctlError(cause, "Attach its disk, or create it anew to go without.")
            states.spare_folder = ""
        if states.spare_folder or self.state.backends == ["sampler"]:
            return
        with suppress(OSError):  # saving will say what is wrong with the output's folder
            room = min(_LARGEST_PART, shutil.disk_usage(beside).free)
            if beside.stat().st_dev != own.stat().st_dev and shutil.disk_usage(own).free < room:
                states.spare_folder = tempfile.mkdtemp(prefix="profctl-unsaved-", dir=beside)
                self.save()

    def remove(self) -> None:
        """The state goes last, so that what a kill leaves is still known to be saved."""
        if spare := self.state.backend_states.spare_folder:
            shutil.rmtree(spare, ignore_errors=True)
        for each in sorted(self.folder.glob("*"), key=lambda path: path.name == "state.json"):
            shutil.rmtree(each) if each.is_dir() else each.unlink()
        shutil.rmtree(self.folder, ignore_errors=True)

    def backend(self, name: str, remarks: Remarks, timeout: float) -> Backend:
        state = self.state
        own = state.started_at, state.backend_states, self.save
        return BACKENDS[name](state.target, self.folder, remarks, timeout, *own)

    def backends(self, remarks: Remarks, timeout: float) -> list[Backend]:
        return [self.backend(name, remarks, timeout) for name in self.state.backends]


def all_recordings() -> list[StoredRecording]:
    """The oldest first."""
    folders = [each for each in _recordings_folder().iterdir() if each.is_dir()]
    found = [recording for folder in folders if (recording := StoredRecording.read(folder))]
    return sorted(found, key=lambda recording: recording.state.started_at)


def folder_for(target: Target) -> Path:
    """A launch through a wrapper is filed under the wrapper, so the states are asked first."""
    folders = (each.folder for each in all_recordings() if each.state.target == target)
    return next(folders, _recordings_folder() / target.key)


@contextmanager
def exclusive(folder: Path, timeout: float) -> Iterator[StoredRecording | None]:
    """What is in `folder`, with no other profctl working on it."""
    with locked(folder.with_name(f"{folder.name}.lock"), timeout):
        if (recording := StoredRecording.read(folder)) is None:
            with suppress(OSError):  # what a kill left before the first state, or after the last
                for partial in folder.glob(".*.part"):
                    partial.unlink()
                folder.rmdir()
        yield recording
