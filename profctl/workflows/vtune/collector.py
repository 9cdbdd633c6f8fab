"""VTune's custom collector: the Gecko profiler runs from VTune's `start` to its `stop`.

`start` must return at once, and Firefox may not be up yet, so it leaves the work to a worker.
The two leave each other notes in the worker's folder.
"""

import hashlib
import os
import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from profctl.errors import BadInput, BadInputs, ProfctlError, TimedOut
from profctl.firefox.gecko import as_gecko, running_geckos
from profctl.profile.view import ProfileView
from profctl.remarks import Remarks
from profctl.settings.layers import Layer, flag_layer
from profctl.settings.probes import probe_table
from profctl.system.files import atomic_write
from profctl.system.folders import private_folder
from profctl.system.process import OsProcess
from profctl.system.waiting import wait_for
from profctl.system.worker import Worker
from profctl.system.worker_process import JOB, serve

if TYPE_CHECKING:
    from profctl.recording.state import Claim

_OUTCOME, _CANCEL = "outcome.json", "cancel"
_PROFILE = "gecko-profile.json.gz"


class _StartJob(msgspec.Struct):
    pid: int | None
    flags: dict[str, Any]
    timeout: float


class _Outcome(msgspec.Struct):
    recording: tuple[str, float] | None = None  # its folder, and when it began
    error: tuple[str, str] | None = None
    notes: list[str] = []
    warnings: list[str] = []

    @property
    def claim(self) -> "Claim | None":
        from profctl.recording.state import Claim

        return Claim(Path(self.recording[0]), self.recording[1]) if self.recording else None


class Collection:
    """One run of VTune, known by its data folder."""

    def __init__(self, environment: Mapping[str, str], remarks: Remarks, timeout: float) -> None:
        self._remarks, self._timeout = remarks, timeout
        self._environment = environment
        self.data = Path(environment.get("AMPLXE_DATA_DIR", "")).absolute()
        if not environment.get("AMPLXE_DATA_DIR") or not self.data.is_dir():
            raise BadInput("AMPLXE_DATA_DIR does not name a folder.", "VTune sets it; let it call.")
        key = hashlib.sha256(os.fsencode(self.data.resolve())).hexdigest()[:16]
        self._folder = private_folder("state") / f"vtune-1-{key}"  # 1 is the notes' version
        self._worker = Worker(self._folder, "starter of the Gecko profiler")

    def start(self, pid: int | None, flags: Layer) -> None:
        problems: list[BadInput] = []
        flags.parse(problems)
        if problems:
            raise BadInputs(problems)
        probe_table()
        if pid is None and (named := self._environment.get("AMPLXE_COLLECT_PID", "")).isdecimal():
            pid = int(named) or None
        if pid and (pid >= 2**31 or not OsProcess.find(pid)):
            raise BadInput(f"There is no process {pid}.", "`profctl ps` lists the Firefoxes.")
        try:
            self._folder.mkdir()
        except FileExistsError:
            raise ProfctlError(
                f"A collection for {self.data} has already begun.",
                "Stop it first, or choose another result folder.",
            ) from None
        job = _StartJob(pid, {**flags.values, "sudo": flags.sudo}, self._timeout)
        self._worker.start(__name__, job, timeout=None, cwd=".")  # for the project's presets

    def set_paused(self, paused: bool) -> None:
        """A recording that cannot pause is no reason to fail VTune's collection."""
        from profctl.recording.control import set_paused

        try:
            if claim := self._outcome().claim:
                set_paused(claim, paused, self._remarks, self._timeout)
        except ProfctlError as error:
            self._remarks.warn(f"The Gecko profiler goes on as it was. {error.cause}")

    def stop(self, markers: str | None) -> tuple[Path, Path]:
        """Gives the CSV and the profile. VTune reads the folder next, so this one waits."""
        from profctl.formats import files
        from profctl.profile.probes import find_probes
        from profctl.recording.assembly import Saving, unused_name
        from profctl.recording.stop import stop
        from profctl.workflows.vtune import csv_export as vtune

        with suppress(FileNotFoundError):
            (self._folder / _CANCEL).touch()
        outcome = self._outcome()
        shutil.rmtree(self._folder)
        if not outcome.claim:
            cause, fix = outcome.error or ("Its starter was killed.", "Try again.")
            raise ProfctlError(f"The Gecko profiler did not start. {cause}", fix)
        saving = Saving(unused_name(self.data / _PROFILE), symbols=False)
        saved = stop(outcome.claim, saving, self._remarks, self._timeout)
        profile = ProfileView.of(files.load(saved.path, self._remarks))
        path = vtune.csv_path(
            self.data / "firefox", self._environment.get("AMPLXE_HOSTNAME") or None
        )
        try:
            probes = find_probes(profile, probe_table())
            files.write_file(path, vtune.write(profile, probes, markers, self._remarks), True)
        except ProfctlError as error:
            raise ProfctlError(error.cause, f"{error.fix} The profile is {saved.path}.") from error
        return path, saved.path

    def _outcome(self) -> _Outcome:
        if not self._folder.exists():
            raise ProfctlError(
                f"No collection for {self.data} has begun.", "See what its `start` printed."
            )
        if not wait_for(lambda: not self._worker.is_running(), 3 * self._timeout):
            raise TimedOut("The Gecko profiler is still starting.", "See `profctl status`.")
        note = self._folder / _OUTCOME
        if not note.exists():
            return _Outcome()
        outcome = msgspec.json.decode(note.read_bytes(), type=_Outcome)
        for text in outcome.notes:
            self._remarks.note(text)
        for text in outcome.warnings:
            self._remarks.warn(text)
        return outcome


def _firefox(job: _StartJob, folder: Path, remarks: Remarks) -> OsProcess:
    """With a PID, only that process or one below it, since VTune may have launched a wrapper."""
    from profctl.recording.targets import find_target, gecko_parent

    def find() -> OsProcess | None:
        if job.pid is None:
            is_up = any(gecko.profile_folder() for gecko in running_geckos())
            return find_target(None, remarks) if is_up else None
        root = OsProcess.find(job.pid)
        family = [gecko_parent(root) or root, *root.descendants()] if root else []
        ready = (each for each in family if (gecko := as_gecko(each)) and gecko.profile_folder())
        return next(ready, None)

    def is_cancelled() -> bool:
        return (folder / _CANCEL).exists() or not (folder / JOB).exists()

    found = wait_for(lambda: find() or is_cancelled(), job.timeout)
    if isinstance(found, OsProcess):
        return found
    where = f" in or below process {job.pid}" if job.pid else ""
    raise ProfctlError(f"No Firefox appeared{where}.", "Give its PID with --pid.")


def _work(folder: Path, job: _StartJob) -> None:
    from profctl.recording.start import start

    remarks = Remarks()
    outcome = _Outcome(notes=remarks.notes, warnings=remarks.warnings)
    try:
        target = _firefox(job, folder, remarks)
        # VTune samples every thread itself.
        flags = flag_layer({"sampler": "off"} | job.flags)
        claim = start(target, flags, remarks, job.timeout).claim
        outcome.recording = (str(claim.folder), claim.started_at)
    except ProfctlError as error:
        outcome.error = (error.cause, error.fix)
    except Exception as error:  # no one would see a traceback
        outcome.error = (f"{type(error).__name__}: {error}", "See `profctl status`.")
    with atomic_write(folder / _OUTCOME) as file:
        file.write(msgspec.json.encode(outcome))


if __name__ == "__main__":
    serve(_StartJob, _work)
