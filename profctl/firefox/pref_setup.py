"""Sets the three DevTools prefs in a Firefox profile, and puts back what was there.

The prefs are appended to the profile's files, and an undo file records what was appended. Undoing
removes that text. Firefox rewrites prefs.js in its own order whenever it runs, so the undo file
also keeps the original statements, to put back in that case.
"""

import json
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from profctl.errors import ProfctlError
from profctl.firefox.prefs import DEVTOOLS_PREFS, pref_lines, statements, written_values
from profctl.system.files import atomic_write
from profctl.system.owner import acting_as, owner_of

UNDO_FILE = "profctl-undo.json"  # in the profile, so that it moves with it
FORMAT_VERSION = 1


class InUse(Exception):
    """A running Firefox rewrites its prefs, so a change on disk would be lost."""


class _Undo(msgspec.Struct):
    version: int
    prefs_js_existed: bool
    prefs_js_had: str  # the statements that set the three prefs
    appended: dict[str, str]  # by file name


@contextmanager
def _holding(folder: Path) -> Iterator[None]:
    """Firefox's own lock, so that it cannot start meanwhile."""
    with acting_as(owner_of(folder)):
        lock = folder / ("parent.lock" if sys.platform == "win32" else ".parentlock")
        try:
            file = lock.open("r+b")
        except FileNotFoundError:  # it has never been used
            yield
            return
        except PermissionError:
            if sys.platform == "win32":
                raise InUse from None
            raise
        with file:
            if sys.platform != "win32":
                try:
                    os.lockf(file.fileno(), os.F_TLOCK, 0)
                except (BlockingIOError, PermissionError):
                    raise InUse from None
            yield


def is_in_use(folder: Path) -> bool:
    try:
        with _holding(folder):
            return False
    except InUse:
        return True


def _read(path: Path) -> str:
    return path.read_bytes().decode(errors="surrogateescape") if path.exists() else ""


def _write(path: Path, text: str) -> None:
    real = path.resolve()  # user.js is often a link into someone's dotfiles
    existed = real.exists()
    staged = real.with_name(f".{real.name}.profctl")
    with atomic_write(staged) as file:
        file.write(text.encode(errors="surrogateescape"))
    if existed:
        shutil.copymode(real, staged)
    staged.replace(real)


def _split_ours(text: str) -> tuple[str, str]:
    """The statements that set the three prefs, and all the rest."""
    ours = ""
    for each in reversed(statements(text)):
        if each["name"][1:-1] in DEVTOOLS_PREFS:
            ours, text = each[0] + ours, text[: each.start()] + text[each.end() :]
    return ours, text


def _missing_newline(text: str) -> str:
    return "" if text.endswith("\n") or not text else "\n"


def enable(folder: Path) -> None:
    with _holding(folder):
        texts = {name: _read(folder / name) for name in ("prefs.js", "user.js")}
        forced = written_values(texts["user.js"])
        if all(forced.get(k) in (None, json.dumps(v)) for k, v in DEVTOOLS_PREFS.items()):
            del texts["user.js"]  # it does not stand in the way
        # A later statement wins, so the user's own lines are never edited.
        lines = pref_lines(DEVTOOLS_PREFS)
        appended = {name: _missing_newline(text) + lines for name, text in texts.items()}
        had, _ = _split_ours(texts["prefs.js"])
        undo = _Undo(FORMAT_VERSION, (folder / "prefs.js").exists(), had, appended)
        if earlier := _read_undo(folder):  # what was there first still counts
            undo = msgspec.structs.replace(earlier, appended=earlier.appended | appended)
        _write(folder / UNDO_FILE, json.dumps(msgspec.to_builtins(undo)))
        for name, text in texts.items():
            _write(folder / name, text + appended[name])


def undo(folder: Path) -> bool:
    """False if there is nothing to undo."""
    with _holding(folder):
        if (record := _read_undo(folder)) is None:
            return False
        for name, ending in record.appended.items():
            path = folder / Path(name).name
            text = _read(path)
            before, found, after = text.rpartition(ending)
            if found:
                text = before + ("\n" if after and ending[0] == "\n" else "") + after
            ours, rest = _split_ours(text)
            if name == "prefs.js" and ours != record.prefs_js_had:  # Firefox has rewritten it
                text = rest + _missing_newline(rest) + record.prefs_js_had
            if name == "prefs.js" and not text and not record.prefs_js_existed:
                path.unlink(missing_ok=True)
            elif path.exists():
                _write(path, text)
        (folder / UNDO_FILE).unlink()
        return True


def _read_undo(folder: Path) -> _Undo | None:
    path = folder / UNDO_FILE
    if not path.exists():
        return None
    try:
        record = msgspec.convert(json.loads(_read(path)), _Undo)
        if record.version == FORMAT_VERSION:
            return record
    except (ValueError, msgspec.ValidationError):
        pass
    raise ProfctlError(
        f"{path} is damaged, or from a newer profctl.",
        f"Delete it, and reset {', '.join(DEVTOOLS_PREFS)} in about:config.",
    )


def values_before(folder: Path) -> dict[str, str | None]:
    """What undoing would restore, as written; None is Firefox's default. Empty if nothing."""
    with acting_as(owner_of(folder)):
        record = _read_undo(folder)
    had = written_values(record.prefs_js_had if record else "")
    return {name: had.get(name) for name in DEVTOOLS_PREFS if record}
