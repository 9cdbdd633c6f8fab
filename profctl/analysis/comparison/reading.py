"""From two files or folders to their runs' figures, with one profile in memory at a time."""

import gc
import os
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from profctl.analysis.comparison.run import TOTAL, measure
from profctl.analysis.comparison.sides import Sides
from profctl.errors import BadInput
from profctl.formats import archives
from profctl.formats.damage import DamagedProfile
from profctl.profile.model import Caveat
from profctl.profile.view import ProfileView
from profctl.remarks import Remarks
from profctl.symbols import sidecar
from profctl.system.folders import LEFT_OUT
from profctl.text import plural, progress_bar
from profctl.transform.thread_choice import NoThreadWithId

Loader = Callable[[Path, Remarks], ProfileView]

_MAKE_SOME = "`profctl run --runs 10 -o FOLDER -- PROGRAM` records some."


class _Listing(NamedTuple):
    runs: list[Path]
    failed: list[Path]  # the logs of the runs that failed


def _listing(path: Path) -> _Listing:
    """The same for a folder and for an archive of it."""
    archive = archives.holding(path)
    if not archive and not path.exists():
        raise BadInput(
            f"There is no file or folder {path}.",
            "Give a profile or a folder of runs. To launch two commands, add --runs N.",
        )
    if not archive and not path.is_dir():
        return _Listing([path], [])
    files = archives.files_at(path, archive) if archive else _files_in_folder(path)
    if files == [path]:
        return _Listing(files, [])
    failed = [each for each in files if each.match(f"{LEFT_OUT}/run-*.log")]
    runs = [each for each in files if each.parent.name != LEFT_OUT]
    runs = [each for each in runs if not each.name.endswith(sidecar.ENDING)]
    if failed and not runs:
        raise BadInput(f"Every run in {path} failed.", f"The reasons are in {failed[0].parent}.")
    if not runs:
        raise BadInput(f"The folder {path} holds no runs.", _MAKE_SOME)
    # In an archive the runs may be deep, but must be in one folder: each folder is another test.
    if len(folders := sorted({each.parent for each in runs})) > 1:
        names = ", ".join(map(str, folders[:3]))
        raise BadInput(f"{path} has runs in {len(folders)} folders.", f"Give one, such as {names}.")
    return _Listing(runs, failed)


def _files_in_folder(path: Path) -> list[Path]:
    """With the logs of its failed runs, and without hidden files."""
    entries = sorted(each for each in path.iterdir() if not each.name.startswith("."))
    if not entries:
        raise BadInput(f"The folder {path} is empty.", _MAKE_SOME)
    files = [each for each in entries if not each.is_dir()]
    if not files and entries != [path / LEFT_OUT]:
        names = ", ".join(each.name for each in entries[:3])
        raise BadInput(
            f"{path} holds no runs, only folders: {names}.", "Give each side's own folder."
        )
    return files + sorted((path / LEFT_OUT).glob("run-*.log"))


def read_sides(
    before: Path, after: Path, wall: bool, load: Loader, remarks: Remarks, fold: bool = True
) -> Sides:
    """`fold` is as for `measure`. If Firefox is what has changed, this starts again without it."""
    reader = _Reader(Sides(before, after, wall), load, remarks, fold)
    listed = [_listing(before), _listing(after)]
    done, count = 0, sum(len(each.runs) for each in listed)
    for side, (files, failed) in enumerate(listed):
        runs = reader.sides.runs[side]
        if failed:
            runs.left_out += failed
            remarks.warn(f"Left out: {plural(len(failed), 'failed run')} in {failed[0].parent}.")
        for file in files:
            remarks.progress(f"Reading the runs: {progress_bar(done, count)} {file}")
            done += 1
            try:
                reader.add(side, file)
            except DamagedProfile as error:
                if file == runs.path:
                    raise _with_file_name(file, error) from None
                runs.left_out.append(file)
                remarks.warn(f"Left out: {_with_file_name(file, error).cause}")
            except BadInput as error:
                raise _with_file_name(file, error) from None
            gc.collect()  # a profile's parts refer to each other
            if reader.sides.hides_firefoxs_change():
                remarks.note(
                    "The sides are different builds of Firefox, so its functions keep their own "
                    "time, which otherwise counts for the page's function that called them."
                )
                return read_sides(before, after, wall, load, remarks, fold=False)
        if not runs.files:
            raise BadInput(f"The folder {runs.path} holds no profile that can be read.", _MAKE_SOME)
    for text in reader.warnings():
        remarks.warn(text)
    reader.sides.set_strays_aside(lambda file: measure(load(file, Remarks()), wall, fold), remarks)
    return reader.sides


class _Reader:
    def __init__(self, sides: Sides, load: Loader, remarks: Remarks, fold: bool) -> None:
        self.sides, self._load, self._remarks, self._fold = sides, load, remarks, fold
        self._warnings: dict[str, dict[Path, str]] = defaultdict(dict)  # by kind, then by run
        self._notes: dict[str, str] = {}  # the first of each topic
        self._seen: dict[tuple[int, float, int], Path] = {}

    def add(self, side: int, file: Path) -> None:
        is_readable = (file.is_file() and os.access(file, os.R_OK)) or archives.holding(file)
        if file != self.sides.runs[side].path and not is_readable:
            raise DamagedProfile(f"{file} is not a file that you can read.", "Remove it.")
        own = Remarks()
        run = measure(self._load(file, own), self.sides.wall, self._fold)
        first = self._seen.setdefault((side, run.epoch_ms, hash(tuple(run.ms.items()))), file)
        if first != file:  # it would make the noise look small
            raise DamagedProfile(f"{file} is a copy of {first}.", "Remove it.")
        self.sides.add(side, file, run)
        for text in own.notes:
            self._remarks.note(self._notes.setdefault(own.topics.get(text, text), text))
        for caveat in (*run.caveats, *(Caveat(text, text) for text in own.warnings)):
            self._warnings[caveat.kind].setdefault(file, caveat.text)
        if not run.ms[TOTAL]:
            self._warnings["empty"][file] = "None of the chosen threads ran."

    def warnings(self) -> Iterator[str]:
        """One of each kind, however many runs have it."""
        for texts in self._warnings.values():
            files = list(texts)
            others = f" (and {plural(len(files) - 1, 'other run')})" if len(files) > 1 else ""
            yield f"{files[0]}{others}: {texts[files[0]]}"


def _with_file_name(file: Path, error: BadInput) -> BadInput:
    cause = error.cause if error.names_its_file else f"{file}: {error.cause}"
    if isinstance(error, NoThreadWithId):
        fix = "Ids differ from one launch to the next, so choose by name, process label or site."
        return BadInput(cause, fix)
    return BadInput(cause, error.fix)
