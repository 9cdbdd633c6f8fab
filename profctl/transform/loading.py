"""From a file to the part of it that is asked about, with names."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from profctl.formats.files import load
from profctl.profile.model import Thread
from profctl.profile.view import ProfileView
from profctl.remarks import Remarks
from profctl.transform.narrowing import narrow
from profctl.transform.unregistered import add_missing_tracks


def load_named(
    path: Path,
    remarks: Remarks,
    symbol_dirs: Sequence[Path] | None,
    threads: str | None,
    between: tuple[str, str] | None,
    during: str | None,
    waits: bool,
    names_later: bool = False,
) -> ProfileView:
    """With the names that local files can give it, or none if `symbol_dirs` is None.

    With `names_later`, a thread gets them only from the view's `name_frames`.
    """
    whole = load(path, remarks)
    add_missing_tracks(whole)
    profile = narrow(whole, threads, between, waits, remarks, during)
    if symbol_dirs is not None:
        from profctl.formats import sidecars
        from profctl.symbols.resolver import Resolver
        from profctl.transform.naming import name_frames

        resolver = Resolver(remarks, symbol_dirs, samplys_names=sidecars.beside(path))

        named: set[Thread] = set()

        def name_threads(*threads: Thread) -> None:
            if new := [each for each in dict.fromkeys(threads) if each not in named]:
                named.update(new)
                processes = [replace(each.process, threads=[each]) for each in new]
                name_frames(replace(profile, processes=processes), resolver)

        if symbol_dirs or not names_later:
            named.update(profile.threads)
            name_frames(profile, resolver)
        if symbol_dirs:
            from profctl.transform.script_naming import Reach, name_scripts

            name_scripts(profile, symbol_dirs, Reach.FOLDERS, remarks)
        profile.name_frames = name_threads
    return profile
