"""From addresses in a library to functions: local files, then the cache, then any servers."""

import logging
import os
import tempfile
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from profctl.profile.libraries import Library
from profctl.remarks import Remarks
from profctl.symbols import demangle, files, sidecar
from profctl.symbols.cache import SymbolCache
from profctl.symbols.lookup import Lookup
from profctl.symbols.search_paths import SearchPaths

if TYPE_CHECKING:
    from profctl.symbols.servers import Downloader, Server

_log = logging.getLogger(__name__)


class Resolver:
    """Without a `downloader` it never touches the network.

    One that `is_thorough` takes the time for all debug information, and for names already given.
    """

    def __init__(
        self,
        remarks: Remarks,
        symbol_dirs: Sequence[Path] = (),
        roots: Sequence[Path] = (),
        cache: SymbolCache | None = None,
        downloader: "Downloader | None" = None,
        is_thorough: bool = False,
        pinned: Path | None = None,
        samplys_names: sidecar.Sidecar | None = None,
    ) -> None:
        self._samplys_names = samplys_names
        self.remarks, self.is_thorough = remarks, is_thorough or bool(symbol_dirs)
        self._search_paths = SearchPaths(symbol_dirs, roots, pinned)
        self._cache = cache or SymbolCache()
        self._files = files.SymbolFiles(remarks, self._cache, is_thorough)
        self._downloader = downloader

    def is_cached(self, library: Library) -> bool:
        return bool(self._cache.files(library))

    def resolve(self, addresses: Mapping[Library, Iterable[int]]) -> dict[Library, Lookup]:
        lookups = {library: Lookup(library, sorted(each)) for library, each in addresses.items()}
        # Without an id, no file could be checked against a library.
        known = [lookup for lookup in lookups.values() if lookup.library.breakpad_id]
        refusals = [self._search_locally(lookup) for lookup in known]
        if self._samplys_names:
            sidecar.add_names(self._samplys_names, known, self.remarks)
        if self._downloader and not all(lookup.is_done for lookup in known):
            self._search_servers(known, self._downloader)
        for lookup, refused in zip(known, refusals, strict=True):
            if lookup.unnamed and not lookup.is_done:
                for reason in refused:
                    self.remarks.note(reason)
            if lookup.symbols and not demangle.AVAILABLE:
                self.remarks.note("C++ and Rust names stay mangled: pycxxfilt is not installed.")
        return lookups

    def _search_locally(self, lookup: Lookup) -> list[str]:
        """Returns a sentence for each file that was there but of no use."""
        library, seen = lookup.library, set()
        refused: dict[object, str] = {}  # by file, whatever path led to it
        queue: deque[tuple[Path, int | None]] = deque()  # with a debug link's checksum
        queue += ((path, None) for path in self._search_paths.candidates(library))
        while queue and lookup.wanted:
            path, checksum = queue.popleft()
            if not os.path.isfile(path) or (identity := _identity(path)) in seen:
                continue
            try:
                link = self._files.read(path, lookup, str(path), checksum)
            except files.Refused as error:
                _log.debug("%s: %s", path, error)
                refused.setdefault(identity, f"No names for {library.name} from {path}: {error}.")
                continue
            _log.debug("%s: %d addresses are left", path, len(lookup.unnamed))
            seen.add(identity)
            refused.pop(identity, None)  # a debug link's checksum has now vouched for it
            if link:
                name, its_checksum = link
                linked = self._search_paths.linked(library, path, name)
                queue += ((each, its_checksum) for each in linked)
        self._search_cache(lookup)
        return list(refused.values())

    def _search_cache(self, lookup: Lookup) -> None:
        library = lookup.library
        if lookup.wanted:  # earlier answers say nothing of the addresses that were not asked
            was_complete = lookup.is_complete
            lookup.add(self._cache.answers(library, lookup.wanted), "cache")
            lookup.is_complete = was_complete
        for path in self._cache.files(library, ".debug", ".symcache"):
            try:
                if lookup.wanted:
                    self._files.read(path, lookup, "cache")
                self._cache.mark_used(path)
            except files.Refused:
                self._cache.forget(path)

    def _search_servers(self, lookups: list[Lookup], downloader: "Downloader") -> None:
        try:
            work = tempfile.TemporaryDirectory(prefix=".work-", dir=self._cache.create())
        except OSError as error:
            self.remarks.note(f"Symbols are not kept in {self._cache.folder}: {error.strerror}.")
            work = tempfile.TemporaryDirectory()
        with work:
            for server in downloader.servers:
                left = [lookup for lookup in lookups if not lookup.is_done]
                answers = downloader.ask(server, {each.library: each.wanted for each in left})
                for lookup in left:
                    if lookup.library in answers:
                        self._cache.keep_answers(lookup.library, answers[lookup.library])
                        lookup.add(answers[lookup.library], server.api_url)
                    else:
                        self._download(lookup, server, downloader, Path(work.name, "download"))
        self._cache.trim()

    def _download(
        self, lookup: Lookup, server: "Server", downloader: "Downloader", path: Path
    ) -> None:
        library = lookup.library
        if server.is_debuginfod:
            kept = self._cache.path(library, "debug")
        elif files.can_index():
            kept = self._cache.index_path(library, server.url)  # reading the file leaves this
        else:
            self.remarks.note(f"No files come from {server.url}: reading them needs `symbolic`.")
            return
        if kept.exists() or not downloader.fetch(server, library, path, self._cache.limit):
            return
        try:
            self._files.read(path, lookup, server.url)
        except files.Refused as error:
            self.remarks.warn(f"No symbols for {library.name} from {server.url}: {error}.")
            return
        if server.is_debuginfod:
            with suppress(OSError):
                path.replace(kept)


def _identity(path: Path) -> object:
    with suppress(OSError):
        status = path.stat()
        return status.st_dev, status.st_ino
    return path
