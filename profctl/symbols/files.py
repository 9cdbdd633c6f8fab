"""Reads one symbol file, of any kind. A bad file costs only its own names.

A file is used only if it is known to be of the library's own build, since another build's names
would be wrong without looking wrong. ELF symbol tables are read directly. All other formats, and
DWARF, are first turned into an index, which the cache keeps if it was slow to make.
"""

import os
from bisect import bisect_right
from contextlib import suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any, BinaryIO

from profctl.errors import ProfctlError
from profctl.profile.libraries import Library, breakpad_id
from profctl.remarks import Remarks
from profctl.symbols import elf, elf_names, macho
from profctl.symbols.cache import SymbolCache
from profctl.symbols.lookup import Lookup
from profctl.symbols.search_paths import SYSTEM_DEBUG

LARGEST_QUICK_DWARF = 64 << 20
_OTHER_MAGICS = (b"MODULE ", b"Microsoft C/C++", b"MZ", *macho.MAGICS)
_INDEX_MAGIC = b"SYMC"
_LEAST_WORTH_KEEPING = 1 << 20  # a smaller file of this machine's is indexed again at once
_ANOTHER_BUILD = "the file is from another build"


class Refused(Exception):
    """Says why a file is of no use."""


def can_index() -> bool:
    return find_spec("symbolic") is not None


@dataclass
class SymbolFiles:
    remarks: Remarks
    cache: SymbolCache
    is_thorough: bool  # whether any DWARF is worth the time to index it

    def read(
        self, path: Path, lookup: Lookup, source: str, checksum: int | None = None
    ) -> tuple[str, int] | None:
        """Add what `path` names to `lookup`. Returns the debug link that it has.

        `checksum` is from the link that led here.
        """
        try:
            with open(path, "rb") as file:
                magic = file.read(16)
                if magic.startswith(elf.MAGIC):
                    return self._read_elf(path, file, lookup, source, checksum)
            if magic.startswith(_INDEX_MAGIC) and path.parent == self.cache.folder:
                symcache = _symcache()
                lookup.add(symcache.lookup_in(symcache.open_index(path), lookup.wanted), source)
            elif not magic.startswith(_OTHER_MAGICS):
                raise Refused("the file is not a symbol file")
            elif can_index() or not magic.startswith(b"MZ"):
                self._read_other(path, magic, lookup, source)
            return None
        except Refused:
            raise
        except OSError as error:
            raise Refused(f"the file cannot be read ({error.strerror})") from None
        except Exception as error:  # parsers raise anything at all on damaged input
            reason = str(error).partition("\n")[0] or type(error).__name__
            raise Refused(f"the file is damaged ({reason})") from None

    def _read_elf(
        self, path: Path, file: BinaryIO, lookup: Lookup, source: str, checksum: int | None
    ) -> tuple[str, int] | None:
        image = elf.Elf.from_file(file)
        check_build(image, file, lookup.library, checksum)
        if ".text" in image.sections:
            lookup.binary = lookup.binary or path
        exact = {address for address, known in lookup.symbols.items() if known.size}
        lookup.add(elf_names.lookup(image, [a for a in lookup.wanted if a not in exact]), source)
        if dwarf := image.sections.get(".debug_info"):
            try:
                self._read_dwarf(path, dwarf.size, lookup, source)
            except Exception as error:  # the names stand without it
                reason = str(error).partition("\n")[0]
                self.remarks.note(f"No lines for {lookup.library.name} from {source}: {reason}.")
        return image.debug_link

    def _read_dwarf(self, path: Path, size: int, lookup: Lookup, source: str) -> None:
        name = lookup.library.name
        if not self.is_thorough and not self._cached_index_path(path, lookup, source).exists():
            if SYSTEM_DEBUG in path.as_posix():  # every recording would pay for the C library
                return
            if size > LARGEST_QUICK_DWARF:
                advice = f"`profctl symbolicate` adds the lines and inlined calls of {name}."
                self.remarks.note(advice)
                return
        symcache = _symcache()
        index = self._index(path, lookup, source, None)
        found = symcache.lookup_in(index, lookup.wanted)
        lookup.add({address: each for address, each in found.items() if each.has_lines}, source)

    def _read_other(self, path: Path, magic: bytes, lookup: Lookup, source: str) -> None:
        if magic.startswith(b"MZ") and "debug" not in _symcache().find_build(path, None).features:
            return  # its exports have no sizes; the names are in its PDB
        index = self._index(path, lookup, source, lookup.library)
        found = _symcache().lookup_in(index, lookup.wanted)
        if magic.startswith(macho.MAGICS):  # where a name was stripped, the one before reaches on
            starts = macho.function_starts(path.read_bytes(), lookup.library.breakpad_id)
            found = {
                address: symbol
                for address, symbol in found.items()
                if bisect_right(starts, address) == bisect_right(starts, symbol.start)
            }
        lookup.add(found, source)

    def _cached_index_path(self, path: Path, lookup: Lookup, source: str) -> Path:
        """One build can have several files, of which one may know more than another."""
        origin = source if "://" in source else str(path.stat().st_size)
        return self.cache.index_path(lookup.library, origin)

    def _index(self, path: Path, lookup: Lookup, source: str, library: Library | None) -> Any:
        symcache, cached = _symcache(), self._cached_index_path(path, lookup, source)
        if (build := symcache.find_build(path, library)) is None:
            raise Refused(_ANOTHER_BUILD)
        with suppress(Exception):
            return symcache.open_index(cached)
        is_large = path.stat().st_size >= _LEAST_WORTH_KEEPING
        if is_large:
            self.remarks.progress(f"Indexing symbols: {lookup.library.name}")
        scratch = self.cache.folder if os.access(self.cache.folder, os.W_OK) else None
        index = symcache.build_index(path, build, scratch)
        # The index of a bare symbol table would lend names to stripped code.
        is_bounded = "debug" in build.features or build.file_format == "breakpad"
        if is_bounded and (is_large or (library and "://" in source)):
            with suppress(OSError, ProfctlError):  # it only saves time
                self.cache.store(cached, index.open_stream())
        return index


def _symcache() -> Any:
    try:
        from profctl.symbols import symcache
    except (ImportError, OSError):
        raise Refused("that needs the package `symbolic`, which is not installed here") from None
    return symcache


def check_build(image: elf.Elf, file: BinaryIO, library: Library, checksum: int | None) -> None:
    """Refuse a file that is not known to be of this build."""
    if image.build_id and library.code_id:
        is_same = image.build_id.hex() == library.code_id
    elif image.build_id:
        is_same = breakpad_id(image.build_id.hex()) == library.breakpad_id
    elif checksum is not None:
        is_same = elf.file_checksum(file) == checksum
    elif ".text" in image.sections and len(library.code_id) in (0, 32):
        hashes = (image.text_hash(padded) for padded in (False, True))
        is_same = library.breakpad_id in (breakpad_id(each.hex()) for each in hashes)
    else:
        raise Refused("the file has no build id to check")
    if not is_same:
        raise Refused(_ANOTHER_BUILD)
