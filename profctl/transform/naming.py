"""Replaces a profile's addresses with function names, in the form that the viewer reads."""

from array import array
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from profctl.formats.gecko import tables
from profctl.formats.gecko.document import DamagedProfile, Profile, Thread
from profctl.profile.libraries import AddressSpace, Library, address_spaces
from profctl.remarks import Remarks
from profctl.symbols.resolver import Resolver

# For each library: string indexes, and the address that each stands for.
_Addresses = dict[Library, tuple["array[int]", "array[int]"]]


@dataclass
class LibraryShare:
    """How many of a library's frames have names. A frame counts once in each thread."""

    name: str
    breakpad_id: str
    frames: int = 0
    named: int = 0
    newly_named: int = 0
    sources: list[str] = field(default_factory=list)


def name_frames(
    profile: Profile,
    remarks: Remarks,
    symbol_dirs: Sequence[Path] = (),
    roots: Sequence[Path] = (),
) -> list[LibraryShare]:
    """Name, in place, every frame that local files can. `roots` are other file systems' roots."""
    return name_frames_with(profile, Resolver(remarks, symbol_dirs, roots))


def name_frames_with(profile: Profile, resolver: Resolver) -> list[LibraryShare]:
    """The shares come most frames first. A frame that gets no name stays exactly as it was."""
    shares: dict[Library, LibraryShare] = {}
    threads: list[tuple[Thread, _Addresses]] = []
    wanted: dict[Library, set[int]] = defaultdict(set)
    for process, space in address_spaces(profile):
        for library in space.libraries:
            shares.setdefault(library, LibraryShare(library.name, library.breakpad_id))
        by_ending = {_ending(library): shares[library] for library in space.libraries}
        for thread in process.threads:
            try:
                found = _addresses(thread, space, by_ending)
            except DamagedProfile as error:
                resolver.remarks.warn(f"{thread} keeps its addresses. {error.cause}")
                continue
            threads.append((thread, found))
            for library, (_, addresses) in found.items():
                shares[library].frames += len(addresses)
                wanted[library].update(addresses)

    names: dict[Library, dict[int, str]] = {}
    for library in sorted(wanted, key=lambda library: -shares[library].frames):
        lookup = resolver.resolve(library, wanted.pop(library))
        ending = _ending(library)
        names[library] = {
            at: symbol.place.function + ending for at, symbol in lookup.symbols.items()
        }
        shares[library].sources = lookup.sources

    for thread, found in threads:
        _rename(thread, found, names, shares)
    return sorted((s for s in shares.values() if s.frames), key=lambda share: -share.frames)


def _ending(library: Library) -> str:
    return f" (in {library.name.replace('(', '[').replace(')', ']')})"  # the viewer stops at ")"


def _addresses(
    thread: Thread, space: AddressSpace, by_ending: dict[str, LibraryShare]
) -> _Addresses:
    """Also counts the frames that have a name already."""
    strings = tables.strings(thread)
    locations = [frame.location for frame in tables.rows(thread, tables.FrameRow)]
    callers = {locations[frame] for frame in _calling_frames(thread) if frame < len(locations)}
    found: _Addresses = defaultdict(lambda: (array("L"), array("q")))
    for index in set(locations):
        text = strings[index] if index < len(strings) else ""
        if not text.startswith("0x"):
            if share := by_ending.get(text[text.rfind(" (in ") :]):
                share.frames += 1
                share.named += 1
        elif located := space.locate(text):
            indexes, addresses = found[located[0]]
            indexes.append(index)
            # A return address is past its call, and past the function if the call came last.
            addresses.append(located[1] - (index in callers))
    return found


def _calling_frames(thread: Thread) -> set[int]:
    frames, calling = array("L"), set()
    for batch in tables.batches(thread, tables.StackRow):
        frames.extend([stack.frame for stack in batch])
        known = len(frames)
        calling |= {frames[s.prefix] for s in batch if s.prefix is not None and s.prefix < known}
    return calling


def _rename(
    thread: Thread,
    found: _Addresses,
    names: dict[Library, dict[int, str]],
    shares: dict[Library, LibraryShare],
) -> None:
    strings = None
    for library, (indexes, addresses) in found.items():
        known, share = names[library], shares[library]
        for index, address in zip(indexes, addresses, strict=True) if known else ():
            if name := known.get(address):
                strings = strings or tables.strings(thread)
                strings[index] = name
                share.named += 1
                share.newly_named += 1
    if strings:
        thread.set("stringTable", strings)
