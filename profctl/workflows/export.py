"""Converts part of a profile for another tool, or to a page."""

import shlex
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from profctl.errors import BadInput
from profctl.formats import archives, files
from profctl.profile.view import ProfileView
from profctl.remarks import Remarks
from profctl.system.files import check_output
from profctl.transform.loading import load_named
from profctl.transform.narrowing import narrow

_SAMPLES_ONLY = ("pprof", "speedscope")  # these have a header even when they hold no time


@dataclass(frozen=True)
class Export:
    """The fields are the flags of `profctl export`."""

    file: Path
    format_name: str
    threads: str | None = None
    between: tuple[str, str] | None = None
    during: str | None = None
    waits: bool = False
    markers: str | None = None  # for VTune
    hostname: str | None = None  # likewise
    symbol_dirs: Sequence[Path] | None = ()  # None: addresses are not named
    scrub: bool = False
    keep: Sequence[str] = ()

    def __post_init__(self) -> None:
        if self.format_name == "vtune":
            if self.waits:
                raise BadInput("--waits is about samples, and VTune has its own.", "Leave it out.")
        elif self.markers is not None or self.hostname is not None:
            raise BadInput("--markers and --hostname are for --format vtune.", "Leave them out.")

    def filters(self) -> str:
        """The flags that choose a part of the profile, as they are typed."""
        words = []
        if self.threads is not None:
            words += ["--threads", self.threads]
        if self.between:
            words += ["--between", *self.between]
        if self.during is not None:
            words += ["--during", self.during]
        return shlex.join(words)


def choose_destination(
    export: Export, wanted: Path | None, force: bool, remarks: Remarks
) -> Path | None:
    """The file to write, checked before any work is done. None is standard output."""
    destination = _vtune_path(export, wanted, remarks) if export.format_name == "vtune" else wanted
    if destination:
        if archives.is_stored_in(export.file, destination):
            raise BadInput(f"{destination} is the profile itself.", "Choose another name.")
        check_output(destination, force)
    return destination


def _vtune_path(export: Export, wanted: Path | None, remarks: Remarks) -> Path:
    from profctl.workflows.vtune.csv_export import csv_path

    if wanted is None or wanted.is_dir():
        return csv_path((wanted or Path()) / export.file.name, export.hostname)
    path = csv_path(wanted, export.hostname)
    if path != wanted:
        remarks.note(f"VTune requires a name with the host in it, so it is {path}.")
    return path


def convert(export: Export, remarks: Remarks) -> Iterator[bytes | memoryview]:
    """The result's bytes, in chunks. The profile is read at once, and so a bad one raises here."""
    with _scrubbed_if_asked(export, remarks) as source:
        if source.format_name == "vtune":
            return _warning_if_empty(_vtune_csv(source, remarks), True, remarks)
        profile = load_named(
            source.file,
            remarks,
            source.symbol_dirs,
            source.threads,
            source.between,
            source.during,
            source.waits,
        )
        if source.format_name == "html":
            from profctl.render.page.summary import page

            return iter([page(profile, source.file.name, source.filters())])
        has_time = source.format_name not in _SAMPLES_ONLY or _has_counted_time(profile)
        return _warning_if_empty(files.encode(profile, source.format_name), has_time, remarks)


@contextmanager
def _scrubbed_if_asked(export: Export, remarks: Remarks) -> Iterator[Export]:
    """The same export, but from a scrubbed copy of the file."""
    if not (export.scrub or export.keep):
        yield export
        return
    from profctl.recording.assembly import Saving

    saving = Saving().scrubbing(export.scrub, export.keep)
    # Functions are named first, while the libraries still have their paths.
    named = load_named(export.file, remarks, export.symbol_dirs, None, None, None, waits=True)
    with TemporaryDirectory() as folder:
        copy = Path(folder, "Scrubbed profile")  # a page takes this name as its title
        for sentence in saving.save(named, copy, False, remarks):
            remarks.note(sentence)
        del named  # so that only one profile is in memory at a time
        # Naming the copy again would bring back the paths of source files.
        yield replace(export, file=copy, symbol_dirs=None)


def _vtune_csv(export: Export, remarks: Remarks) -> Iterable[bytes | memoryview]:
    from profctl.profile.probes import find_probes
    from profctl.settings.probes import probe_table
    from profctl.workflows.vtune import csv_export

    whole = files.load(export.file, remarks)
    part = narrow(whole, export.threads, export.between, export.waits, remarks, export.during)
    return csv_export.write(part, find_probes(whole, probe_table()), export.markers, remarks)


def _has_counted_time(profile: ProfileView) -> bool:
    return any(
        state in profile.counted
        for thread in profile.threads
        for state in memoryview(profile.samples(thread).state)
    )


def _warning_if_empty(
    chunks: Iterable[bytes | memoryview], has_time: bool, remarks: Remarks
) -> Iterator[bytes | memoryview]:
    size = 0
    for chunk in chunks:
        size += len(chunk)
        yield chunk
    if not size or not has_time:
        remarks.warn("The result is empty: no chosen thread ran. --waits adds where they waited.")
