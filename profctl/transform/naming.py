"""Gives frames the functions, files and lines that their addresses stand for."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache

from msgspec.structs import replace

from profctl.errors import BadInput
from profctl.profile.libraries import Library
from profctl.profile.model import Profile
from profctl.profile.stacks import NO_STACK, Frame, Function, Name, Stacks
from profctl.remarks import Remarks
from profctl.symbols.lookup import Lookup
from profctl.symbols.resolver import Resolver
from profctl.symbols.symbol import SourceLocation, Symbol
from profctl.transform.scrub.native_paths import public_symbol


@dataclass
class LibraryShare:
    """How many of a library's frames have names. A frame counts once in each thread."""

    name: str  # the library's name
    breakpad_id: str  # the id of its build
    frames: int = 0  # how many frames are in it
    named: int = 0  # how many of them have names
    newly_named: int = 0  # how many got their names now
    improved: int = 0  # those, and the frames that got a better name, a line or inlined calls
    sources: list[str] = field(default_factory=list)  # where its symbols came from


def name_frames(profile: Profile, resolver: Resolver) -> list[LibraryShare]:
    """In place. The shares come most frames first.

    A frame that has a name gets a better one, if there may be any. Addresses that get no name are
    grouped by the function that the unwind table puts them in.
    """
    shares: dict[Library, LibraryShare] = {}
    wanted: dict[Library, set[int]] = defaultdict(set)
    to_name: list[tuple[Stacks, list[tuple[Frame, int]]]] = []
    is_cached = cache(resolver.is_cached)
    for stacks in _readable_stacks(profile, resolver.remarks):
        sites: list[tuple[Frame, int]] = []
        to_name.append((stacks, sites))
        for frame, address in stacks.sites():
            library = frame.library
            assert library
            if (share := shares.get(library)) is None:
                share = shares[library] = LibraryShare(library.name, library.breakpad_id)
            is_named = frame.function.kind != "address"
            share.frames += 1
            if is_named:
                share.named += 1
            if not is_named or resolver.is_thorough or (frame.file is None and is_cached(library)):
                wanted[library].add(address)
                sites.append((frame, address))
        # profctl 0.1.0 saved a name without its address.
        for frame in {id(f): f for f in stacks.frames if f.library and f.address is None}.values():
            library = frame.library
            assert library
            share = shares.setdefault(library, LibraryShare(library.name, library.breakpad_id))
            share.frames += 1
            share.named += 1
    lookups = resolver.resolve(wanted)
    found = {library: _names(lookup, profile.is_scrubbed) for library, lookup in lookups.items()}
    for stacks, sites in to_name:
        better = []
        for frame, address in sites:
            library = frame.library
            assert library
            if (names := found[library].get(address)) and _is_better(names, frame):
                better.append((frame, names))
                outermost, _, _ = names[0]
                if outermost.kind != "address":
                    shares[library].improved += 1
                    if frame.function.kind == "address":
                        shares[library].newly_named += 1
        stacks.rename(better)
    for library, lookup in lookups.items():
        shares[library].sources = lookup.sources
        shares[library].named += shares[library].newly_named
    return sorted(shares.values(), key=lambda share: -share.frames)


def restore_addresses(profile: Profile, remarks: Remarks) -> None:
    """Takes the names from the frames that have lines, which only the viewer itself can place."""
    for stacks in _readable_stacks(profile, remarks):
        stacks.rename(
            (frame, [(Function.unnamed(frame.library, frame.address or 0), None, None)])
            for frame, _ in list(stacks.sites())
            if frame.file is not None or frame.inline_depth
        )


def stored_symbols(profile: Profile, remarks: Remarks) -> dict[Library, dict[int, Symbol]]:
    """What the profile's own names say about each address."""
    found: dict[Library, dict[int, Symbol]] = defaultdict(dict)
    for stacks in _readable_stacks(profile, remarks):
        addresses = {id(frame): address for frame, address in stacks.sites()}
        for stack in range(len(stacks)):
            frame = stacks.top(stack)
            if (
                frame.function.kind != "native"
                or (address := addresses.pop(id(frame), None)) is None
            ):
                continue
            locations = [SourceLocation(frame.function.name, frame.file, frame.line)]
            while stacks.top(stack).inline_depth and (stack := stacks.parent[stack]) != NO_STACK:
                outer = stacks.top(stack)
                locations.append(SourceLocation(outer.function.name, outer.file, outer.line))
            assert frame.library
            assert frame.address is not None
            known = found[frame.library]
            known[address] = symbol = Symbol(locations[-1], address, None, tuple(locations[:-1]))
            # The viewer has its own idea of which are return addresses.
            for nearby in (frame.address, frame.address - 1):
                known.setdefault(nearby, replace(symbol, start=nearby))
    return found


def _readable_stacks(profile: Profile, remarks: Remarks) -> Iterator[Stacks]:
    for thread in profile.threads:
        try:
            yield thread.stacks
        except BadInput as error:
            remarks.warn(f"{thread} keeps its addresses. {error.cause}")


def _names(lookup: Lookup, is_scrubbed: bool) -> dict[int, list[Name]]:
    """For each address, outermost first."""
    library, symbols = lookup.library, lookup.symbols
    if is_scrubbed:
        symbols = {address: public_symbol(symbol) for address, symbol in symbols.items()}
    function = cache(lambda name: Function(name, "native", library.name))
    found: dict[int, list[Name]] = {
        address: [(function(p.function), p.file, p.line) for p in (s.location, *s.inlined[::-1])]
        for address, s in symbols.items()
    }
    for start, addresses in lookup.unnamed_functions().items():
        names: list[Name] = [(Function.unnamed(library, start), None, None)]
        found |= dict.fromkeys(addresses, names)
    return found


def _is_better(names: list[Name], frame: Frame) -> bool:
    """A name is replaced only by one that adds inlined calls, or a file without losing any."""
    if frame.function.kind == "address":
        return True
    if (frame.function, frame.file, frame.line, frame.inline_depth) == (*names[-1], len(names) - 1):
        return False
    has_inlined_calls = len(names) > 1
    _, file, _ = names[0]
    return has_inlined_calls or (file is not None and not frame.inline_depth)
