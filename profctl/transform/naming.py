"""Gives frames the functions, files and lines that their addresses stand for."""

from collections import defaultdict
from dataclasses import dataclass, field

from profctl.errors import BadInput
from profctl.profile.libraries import Library
from profctl.profile.model import Profile
from profctl.profile.stacks import NO_STACK, Frame, Function
from profctl.symbols.resolver import Resolver


@dataclass
class LibraryShare:
    """How many of a library's frames have names. A frame counts once in each thread."""

    name: str
    breakpad_id: str
    frames: int = 0
    named: int = 0
    newly_named: int = 0
    sources: list[str] = field(default_factory=list)


def name_frames(profile: Profile, resolver: Resolver) -> list[LibraryShare]:
    """In place. The shares come most frames first.

    Addresses that get no name are grouped by the function that the unwind table puts them in.
    """
    shares: dict[Library, LibraryShare] = {}
    unnamed: dict[Library, dict[int, list[Frame]]] = defaultdict(lambda: defaultdict(list))
    for thread in profile.threads:
        try:
            stacks = thread.stacks
        except BadInput as error:
            resolver.remarks.warn(f"{thread} keeps its addresses. {error.cause}")
            continue
        calling = set(map(stacks.frame.__getitem__, set(stacks.parent) - {NO_STACK}))
        callers = set(map(id, map(stacks.frames.__getitem__, calling)))
        for key, frame in {id(frame): frame for frame in stacks.frames}.items():
            if library := frame.library:
                if (share := shares.get(library)) is None:
                    share = shares[library] = LibraryShare(library.name, library.breakpad_id)
                share.frames += 1
                if frame.address is None or frame.function.kind != "address":
                    share.named += 1
                else:  # a return address is past its call, and past the function if that came last
                    unnamed[library][frame.address - (key in callers)].append(frame)
    for library in sorted(unnamed, key=lambda library: -shares[library].frames):
        frames, share = unnamed[library], shares[library]
        lookup = resolver.resolve(library, frames)
        share.sources = lookup.sources
        for address, symbol in lookup.symbols.items():
            place = symbol.place
            function = Function(place.function, "native", library.name)
            share.newly_named += len(frames[address])
            for frame in frames[address]:
                frame.function, frame.file, frame.line = function, place.file, place.line
        share.named += share.newly_named
        for start, addresses in lookup.unnamed_functions().items():
            function = Function.unnamed(library, start)
            for address in addresses:
                for frame in frames[address]:
                    frame.function = function
    return sorted(shares.values(), key=lambda share: -share.frames)
