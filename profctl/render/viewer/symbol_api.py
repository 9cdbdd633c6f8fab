"""Mozilla's `/symbolicate/v5` and `/source/v1`, as the Firefox Profiler asks them."""

import os
import re
import threading
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from typing import Annotated, Any

import msgspec

from profctl.profile.libraries import Library
from profctl.symbols.resolver import Resolver
from profctl.symbols.symbol import SourceLocation, Symbol
from profctl.transform.scrub.native_paths import public_symbol

MAX_SOURCE_BYTES = 16 << 20
_SOURCE_NAME = re.compile(
    r"\.(c|cc|cpp|cxx|h|hh|hpp|hxx|inc|inl|tcc|m|mm|rs|go|s|asm|swift|zig)$", re.I
)


class _SourceRequest(msgspec.Struct, rename="camel"):
    debug_id: str
    module_offset: str
    file: str


class _Job(msgspec.Struct, rename="camel"):
    memory_map: list[tuple[str, str]] = []
    stacks: list[list[tuple[int, Annotated[int, msgspec.Meta(ge=-1)]]]] = []


class _Request(_Job):
    """A list of jobs, or one bare job."""

    jobs: list[_Job] | None = None


class SymbolApi:
    """Answers only for the profile's own libraries, so a request cannot point it at a file."""

    def __init__(
        self,
        libraries: Iterable[Library],
        stored: dict[Library, dict[int, Symbol]],
        resolver: Resolver,
        is_scrubbed: bool,
    ) -> None:
        """`stored` is what the profile's own names say."""
        self._stored = stored
        self._is_scrubbed = is_scrubbed  # an upload from the viewer holds what it was told
        self._libraries = {lib.breakpad_id: lib for lib in libraries}
        self._resolver = resolver
        self._lock = threading.Lock()  # two requests must not download one file twice

    def answer(self, body: bytes) -> bytes:
        """Raises msgspec.DecodeError for a malformed request."""
        request = msgspec.json.decode(body, type=_Request)
        jobs = [request] if request.jobs is None else request.jobs
        with self._lock:
            wanted: dict[Library, set[int]] = defaultdict(set)
            for job in jobs:
                libraries = self._modules(job)
                for module, address in (frame for stack in job.stacks for frame in stack):
                    if library := libraries.get(module):
                        wanted[library].add(address)
            known = self._symbols(wanted)
        return msgspec.json.encode({"results": [self._result(job, known) for job in jobs]})

    def source(self, body: bytes) -> bytes:
        """A file is served only if the address that comes with it really is in that file."""
        request = msgspec.json.decode(body, type=_SourceRequest)
        address, path = int(request.module_offset, 16), request.file
        library = self._libraries.get(request.debug_id.upper())
        with self._lock:
            is_own = library is not None and self._is_in_file(library, address, path)
        if not is_own:
            return msgspec.json.encode({"error": f"{path} is not among this profile's files."})
        with suppress(OSError, ValueError):
            is_local = os.path.isabs(path) and not path.startswith(("\\\\", "//"))
            if is_local and os.path.isfile(path) and os.path.getsize(path) <= MAX_SOURCE_BYTES:
                with open(path, encoding="utf-8-sig", errors="replace") as file:
                    return msgspec.json.encode(
                        {"file": path, "source": file.read(MAX_SOURCE_BYTES)}
                    )
        return msgspec.json.encode({"error": f"{path} is not on the machine that serves it."})

    def _is_in_file(self, library: Library, address: int, path: str) -> bool:
        # A profile may come from anyone, so its own word counts only for what looks like source.
        stored = self._stored.get(library, {}).get(address)
        if _SOURCE_NAME.search(path) and _has_file(stored, path):
            return True
        found = self._resolver.resolve({library: [address]})[library]
        return _has_file(found.symbols.get(address), path)

    def _symbols(self, wanted: dict[Library, set[int]]) -> dict[Library, dict[int, Symbol]]:
        """The profile's own lines are as good as any, but a bare name may be bettered."""
        found: dict[Library, dict[int, Symbol]] = {}
        rest: dict[Library, list[int]] = {}
        for library, addresses in wanted.items():
            stored = self._stored.get(library, {})
            found[library] = {address: stored[address] for address in addresses & stored.keys()}
            with_lines = {address for address, each in found[library].items() if each.has_lines}
            rest[library] = list(addresses - with_lines)
        for library, lookup in self._resolver.resolve(rest).items():
            for address, symbol in lookup.symbols.items():
                found[library][address] = public_symbol(symbol) if self._is_scrubbed else symbol
        return found

    def _modules(self, job: _Job) -> dict[int, Library | None]:
        return {
            module: self._libraries.get(breakpad_id.upper())
            for module, (_, breakpad_id) in enumerate(job.memory_map)
        }

    def _result(self, job: _Job, known: dict[Library, dict[int, Symbol]]) -> dict[str, Any]:
        asked = {module for stack in job.stacks for module, _ in stack}
        symbols: dict[int, dict[int, Symbol]] = defaultdict(dict)
        symbols |= {n: known.get(lib, {}) for n, lib in self._modules(job).items() if lib}
        found = {
            f"{name}/{identifier}": bool(symbols[module]) if module in asked else None
            for module, (name, identifier) in enumerate(job.memory_map)
        }
        names = {module: name for module, (name, _) in enumerate(job.memory_map)}
        stacks = [
            [
                _frame(position, names.get(module, ""), address, symbols[module].get(address))
                for position, (module, address) in enumerate(stack)
            ]
            for stack in job.stacks
        ]
        return {"stacks": stacks, "found_modules": found}


def _frame(position: int, module: str, address: int, symbol: Symbol | None) -> dict[str, Any]:
    frame: dict[str, Any] = {"frame": position, "module": module, "module_offset": hex(address)}
    if symbol:
        frame |= _location(symbol.location) | {"function_offset": hex(address - symbol.start)}
        if symbol.size:
            frame["function_size"] = hex(symbol.size)
        if symbol.inlined:
            frame["inlines"] = [_location(location) for location in symbol.inlined]
    return frame


def _location(location: SourceLocation) -> dict[str, Any]:
    fields: dict[str, Any] = msgspec.to_builtins(location)
    return fields


def _has_file(symbol: Symbol | None, path: str) -> bool:
    return symbol is not None and any(
        each.file == path for each in (symbol.location, *symbol.inlined)
    )
