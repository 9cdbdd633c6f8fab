"""Mozilla's `/symbolicate/v5`, as the Firefox Profiler asks it."""

import threading
from collections import defaultdict
from collections.abc import Iterable
from typing import Annotated, Any

import msgspec

from profctl.profile.libraries import Library
from profctl.symbols.resolver import Resolver
from profctl.symbols.symbol import Place, Symbol


class _Job(msgspec.Struct, rename="camel"):
    memory_map: list[tuple[str, str]] = []
    stacks: list[list[tuple[int, Annotated[int, msgspec.Meta(ge=-1)]]]] = []


class _Request(_Job):
    """A list of jobs, or one bare job."""

    jobs: list[_Job] | None = None


class SymbolApi:
    """Answers only for the profile's own libraries, so a request cannot point it at a file."""

    def __init__(self, libraries: Iterable[Library], resolver: Resolver) -> None:
        self._libraries = {lib.breakpad_id: lib for lib in libraries}
        self._resolver = resolver
        self._turn = threading.Lock()  # two requests must not download one file twice

    def answer(self, body: bytes) -> bytes:
        """Raises msgspec.DecodeError for a malformed request."""
        request = msgspec.json.decode(body, type=_Request)
        jobs = [request] if request.jobs is None else request.jobs
        with self._turn:
            return msgspec.json.encode({"results": [self._result(job) for job in jobs]})

    def _result(self, job: _Job) -> dict[str, Any]:
        wanted: dict[int, set[int]] = defaultdict(set)
        for stack in job.stacks:
            for module, address in stack:
                wanted[module].add(address)
        symbols: dict[int, dict[int, Symbol]] = defaultdict(dict)
        found: dict[str, bool | None] = {}
        for module, (name, identifier) in enumerate(job.memory_map):
            library = self._libraries.get(identifier.upper())
            if library and module in wanted:
                symbols[module] = self._resolver.resolve(library, wanted[module]).symbols
            found[f"{name}/{identifier}"] = bool(symbols[module]) if module in wanted else None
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
        frame |= _place(symbol.place) | {"function_offset": hex(address - symbol.start)}
        if symbol.size:
            frame["function_size"] = hex(symbol.size)
        if symbol.inlined:
            frame["inlines"] = [_place(place) for place in symbol.inlined]
    return frame


def _place(place: Place) -> dict[str, Any]:
    return {key: value for key, value in vars(place).items() if value is not None}
