"""The backends' parts become one profile file."""

import os
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from profctl.errors import BadInput, ProfctlError
from profctl.profile.model import Profile
from profctl.profile.provenance import Provenance
from profctl.recording import unmatched
from profctl.recording.backends.base import Backend, Parts
from profctl.recording.backends.sampler import SamplerBackend
from profctl.recording.state import StoredRecording
from profctl.remarks import Remarks
from profctl.settings.threads import UNREGISTERED_FEATURE
from profctl.system.files import check_output
from profctl.system.machine import processor_model
from profctl.system.process import OsProcess
from profctl.text import buffer_wrapped, plural
from profctl.transform import unregistered
from profctl.transform.marks import add_marks
from profctl.transform.selection import keep_matching

if TYPE_CHECKING:
    from profctl.symbols.servers import Server


@dataclass(frozen=True)
class Saving:
    output: Path | None = None
    force: bool = False
    symbols: bool = True
    symbol_dirs: tuple[Path, ...] = ()
    servers: "tuple[Server, ...] | None" = None  # None: no symbolication
    scrub_keeps: tuple[str, ...] | None = None  # hosts; None: no scrubbing

    def scrubbing(self, scrub: bool, keep: Sequence[str]) -> "Saving":
        if keep and not scrub:
            raise BadInput("--keep names a site that scrubbing leaves alone.", "Add --scrub.")
        if not scrub:
            return self
        from profctl.transform.scrub.files import kept_hosts

        return replace(self, scrub_keeps=kept_hosts(keep))

    def check(self) -> None:
        """Before anything is ended."""
        check_output(self.output or unused_name(Path("profile.json.gz")), self.force)
        self.check_symbol_dirs()

    def save(self, profile: Profile, path: Path, force: bool, remarks: Remarks) -> list[str]:
        """Returns what scrubbing has to say."""
        from profctl.formats.files import save

        said = []
        if self.scrub_keeps is None:
            save(profile, path, force)
        else:
            from profctl.transform.scrub.files import save_scrubbed

            said = save_scrubbed(profile, path, force, self.scrub_keeps, remarks).sentences()
        return said

    def check_symbol_dirs(self) -> None:
        for folder in self.symbol_dirs:
            if not folder.is_dir():
                raise BadInput(f"--symbol-dir: {folder} is not a folder.", "Check the path.")


@dataclass(frozen=True)
class SavedThread:
    name: str  # the thread's name
    pid: int  # its process's id
    tid: int  # the thread's id
    process: str  # its process's name
    source: str  # what recorded it: "firefox", "sampler", or "markers" (only its CPU time is known)
    samples: int  # how many samples it has


@dataclass(frozen=True)
class Saved:
    path: Path  # the saved profile
    complete: bool  # whether the profile is whole. If not, `meta.profctl` in the file says why
    backends: list[str]  # what recorded it
    not_honoured: list[str]  # the settings that could not be applied
    threads: list[SavedThread] = field(default_factory=list)  # every thread in the profile


class NothingRecorded(ProfctlError):
    """No backend has a part."""


def unused_name(path: Path, label: str = "") -> Path:
    """`path` with `label` before its endings, and a number if that name is taken."""
    name = path.name
    stem = name.removesuffix(".gz").removesuffix(".json")
    numbers = (f"-{number}" if number > 1 else "" for number in count(1))
    names = (path.with_name(f"{stem}{label}{number}{name[len(stem) :]}") for number in numbers)
    return next(each for each in names if not os.path.lexists(each))


def gather(
    recording: StoredRecording,
    backends: list[Backend],
    remarks: Remarks,
    span: tuple[int, int] | None = None,
) -> tuple[Parts, ProfctlError | None]:
    """Also returns the failure of a part that could not be added, whose data must be kept."""
    state = recording.state
    remarks.progress("Putting the profile together")
    notes = Provenance(backends=[each.name for each in backends])
    notes.target = state.product or state.label
    notes.settings, notes.not_honoured = state.settings or {}, list(state.not_honoured)
    parts = Parts(notes, span)
    for backend in backends:
        try:
            backend.add_part(parts)
            if backend is backends[-1]:
                parts.use_outer_ids()  # unless the sampler has, with the ids that it saw
        except Exception as error:  # even a bug in one part must not cost the other
            cause = f"The {backend.name} part cannot be read: {getattr(error, 'cause', error)}"
            others = [each for each in backends if each is not backend]
            if state.phase == "starting":  # it may never have begun
                remarks.note(cause)
                return gather(recording, others, remarks, span)
            parts, _ = gather(recording, others, remarks, span)
            parts.provenance.incomplete.append(cause)
            return parts, ProfctlError(cause, "Try `profctl stop` again, or delete that folder.")
    return parts, None


def assemble(recording: StoredRecording, parts: Parts, saving: Saving, remarks: Remarks) -> Profile:
    """With the threads that were asked for, the marks, and names."""
    state, profile, notes = recording.state, parts.profile, parts.provenance
    settings = recording.settings
    if profile:
        _add_unregistered_threads(recording, profile, parts)
    if settings and profile and not notes.incomplete:
        names = {(thread.name, thread.pid) for thread in profile.threads}
        unmatched.remark_on_unmatched(settings, names, parts.seen_names, remarks, state=state)
    if profile is None or not profile.threads:
        cause = " ".join([f"Nothing was recorded of {state.label}.", *notes.incomplete])
        if settings and profile and not notes.incomplete:
            raise NothingRecorded(f"{cause} No thread matched.", "See `profctl threads`.")
        raise NothingRecorded(cause, "Record it again.")
    profile.provenance = notes
    if not profile.processor and isinstance(state.target, OsProcess):
        profile.processor = processor_model()  # Firefox's part has it, but the sampler's does not
    if state.cut_short:
        notes.cut_short_ms = state.cut_short.time_in(profile)
    if settings:
        keep_matching(profile, settings, keep_first_main=state.has_marks)
    span = parts.span
    add_marks(profile, [m for m in state.marks if not span or span[0] <= m.monotonic_ns <= span[1]])
    if not any(thread.source.bounds(thread) for thread in profile.threads):
        is_wanted = not settings or "nostacksampling" not in settings.features
        if is_wanted:
            notes.incomplete.append("No thread has a single sample.")
    _warn(notes, remarks)
    if profile.lost_ms:
        remarks.warn(buffer_wrapped(profile.lost_ms))
    if saving.symbols:
        _name_frames(recording, profile, saving, remarks)
    return profile


def _add_unregistered_threads(recording: StoredRecording, profile: Profile, parts: Parts) -> None:
    settings = recording.settings
    wanted = None
    if settings and UNREGISTERED_FEATURE not in settings.features:  # which asks for all of them
        wanted = settings.thread_filter
    names = recording.state.backend_states.firefox.thread_names
    last_names = {parts.outer_ids.get(tid, tid): name for tid, name in names.items()}
    parts.seen_names |= unregistered.add_tracks(profile, wanted, last_names)


def write(
    recording: StoredRecording,
    parts: Parts,
    saving: Saving,
    remarks: Remarks,
    provisional: bool = False,
) -> Saved:
    """A provisional file gets a name of its own, so that the whole one can follow."""
    state, notes = recording.state, parts.provenance
    profile = assemble(recording, parts, saving, remarks)
    default = Path(time.strftime(f"profile-%Y%m%d-%H%M%S-{state.target.pid or 'android'}.json.gz"))
    path = saving.output or unused_name(default)
    path = unused_name(path, ".incomplete") if provisional else path
    remarks.progress(f"Writing {path}")
    for sentence in saving.save(profile, path, saving.force, remarks):
        remarks.note(sentence)
    threads = [
        SavedThread(t.name, t.pid, t.tid, t.process.label, t.recorder, t.source.count(t))
        for t in profile.threads
    ]
    is_complete = not notes.incomplete and not notes.missing_processes
    return Saved(path, is_complete, notes.backends, notes.not_honoured, threads)


def _warn(notes: Provenance, remarks: Remarks) -> None:
    for sentence in (*notes.endings, *notes.incomplete, *notes.not_honoured):
        remarks.warn(sentence)
    if missing := notes.missing_processes:
        pids = ", ".join(map(str, missing))
        remarks.warn(f"Firefox's part lacks {plural(len(missing), 'child process')}: {pids}.")
    if notes.lost_samples:
        remarks.warn(f"The sampler lost {plural(notes.lost_samples, 'sample')}.")
    if notes.sampler_wrapped:
        remarks.warn("The sampler's buffer filled, so its oldest samples are gone; see --buffer.")


def _name_frames(
    recording: StoredRecording, profile: Profile, saving: Saving, remarks: Remarks
) -> None:
    from profctl.formats.spool.files import PINNED
    from profctl.symbols.resolver import Resolver
    from profctl.transform.naming import name_frames
    from profctl.transform.script_naming import Reach, name_scripts

    remarks.progress("Naming functions")
    target = recording.state.target
    roots = [target.reach("/")] if isinstance(target, OsProcess) and target.is_alive() else []
    try:
        roots = [root for root in roots if root != Path("/")]
        pinned = recording.folder / SamplerBackend.name / PINNED
        name_frames(profile, Resolver(remarks, saving.symbol_dirs, roots, pinned=pinned))
    except Exception as error:  # addresses are better than no file
        remarks.warn(f"Some frames stay addresses, because naming them failed: {error}")
    try:
        name_scripts(profile, saving.symbol_dirs, Reach.THIS_MACHINE, remarks)
    except Exception as error:
        remarks.warn(f"Some scripts stay minified, because reading their maps failed: {error}")
