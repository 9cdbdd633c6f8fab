"""The messages of Mozilla's symbolication API, `/symbolicate/v5`, as its client sees them."""

import re
from collections.abc import Mapping, Sequence

import msgspec

from profctl.profile.libraries import Library
from profctl.symbols.demangle import demangle
from profctl.symbols.symbol import PLACEHOLDER, SourceLocation, Symbol

Query = Mapping[Library, Sequence[int]]  # the addresses to name
BATCH_SIZE = 10_000  # addresses in a request, as the Firefox Profiler sends them
# One name or id of any other form, such as "[kernel.kallsyms]", fails the whole request.
_DEBUG_NAME = re.compile(r"[A-Za-z0-9_.+{}@<> ~-]+")
_DEBUG_ID = re.compile(r"[0-9A-Fa-f]+")


class _Inline(msgspec.Struct):
    function: str | None = None
    file: str | None = None
    line: int | None = None

    @property
    def location(self) -> SourceLocation | None:
        if self.function is None or PLACEHOLDER.fullmatch(self.function):
            return None
        return SourceLocation(demangle(self.function), self.file, self.line or None)


class _Frame(_Inline):
    function_offset: str = "0x0"
    function_size: str | None = None
    inlines: list[_Inline] = []  # innermost first


class _Result(msgspec.Struct):
    stacks: list[list[_Frame]]
    found_modules: dict[str, bool | None]


class _Response(msgspec.Struct):
    results: tuple[_Result]


def batches(query: Query) -> list[Query]:
    """Only what the API accepts. Its addresses have 32 bits."""
    wanted = [
        (library, address)
        for library, addresses in query.items()
        if _DEBUG_NAME.fullmatch(library.debug_name) and _DEBUG_ID.fullmatch(library.breakpad_id)
        for address in addresses
        if 0 <= address < 1 << 32
    ]
    found: list[Query] = []
    for start in range(0, len(wanted), BATCH_SIZE):
        batch: dict[Library, list[int]] = {}
        for library, address in wanted[start : start + BATCH_SIZE]:
            batch.setdefault(library, []).append(address)
        found.append(batch)
    return found


def request(query: Query) -> bytes:
    """One job, with a stack for each library."""
    modules = [(library.debug_name, library.breakpad_id) for library in query]
    stacks = [
        [(module, address) for address in addresses]
        for module, addresses in enumerate(query.values())
    ]
    return msgspec.json.encode({"jobs": [{"memoryMap": modules, "stacks": stacks}]})


def parse(query: Query, body: bytes) -> dict[Library, dict[int, Symbol]]:
    """For each library that the server has. Raises ValueError if that is no answer to it."""
    try:
        (result,) = msgspec.json.decode(body, type=_Response).results
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(error) from None
    found: dict[Library, dict[int, Symbol]] = {}
    for (library, addresses), frames in zip(query.items(), result.stacks, strict=True):
        if result.found_modules.get(f"{library.debug_name}/{library.breakpad_id}"):
            found[library] = {}
            for address, frame in zip(addresses, frames, strict=True):
                if symbol := _symbol(address, frame):
                    found[library][address] = symbol
    return found


def _symbol(address: int, frame: _Frame) -> Symbol | None:
    offset, size = int(frame.function_offset, 16), int(frame.function_size or "0", 16)
    if not (location := frame.location) or not 0 <= offset <= address or not 0 <= size < 1 << 32:
        return None
    inlined = tuple(filter(None, (each.location for each in frame.inlines)))
    return Symbol(location, address - offset, size or None, inlined)
