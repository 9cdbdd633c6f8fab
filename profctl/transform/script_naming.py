"""Gives a bundle's functions the names, files and lines that they have in its sources."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path

from profctl.errors import BadInput
from profctl.profile.function_names import script_of
from profctl.profile.model import Profile
from profctl.profile.scripts import ANONYMOUS, TOP_LEVEL, is_wasm, position_of
from profctl.profile.stacks import Frame, Function, Generated, Stacks
from profctl.remarks import Remarks
from profctl.symbols.files import can_index
from profctl.symbols.source_maps.finding import Bundle, BundleFinder, Reach, Unusable
from profctl.symbols.source_maps.lookup import Position, SourceMap

__all__ = ["Reach", "name_scripts"]

_SCHEMES = ("http://", "https://", "file://", "moz-extension://")
_MOST_CANDIDATES = 20  # files of one name


def name_scripts(profile: Profile, folders: Sequence[Path], reach: Reach, remarks: Remarks) -> int:
    """In place. Returns how many functions got their source's name."""
    if profile.is_scrubbed or (reach is Reach.FOLDERS and not folders):
        return 0
    finder, named = BundleFinder(folders, reach), 0
    for url, frames in _unmapped_frames(profile).items():
        functions = {frame.function for _, frame in frames}
        if source_map := _matching_map(url, functions, profile, finder, remarks):
            named += _rename(frames, source_map)
    return named


def _unmapped_frames(profile: Profile) -> dict[str, list[tuple[Stacks, Frame]]]:
    """By script. Not those written into a page, or made by `eval`: no file has their positions."""

    @cache
    def script(function: Function) -> str | None:
        url = script_of(function.origin)
        is_file = url.startswith(_SCHEMES) and " > " not in url and url not in pages
        return url if is_file and position_of(function) and not is_wasm(function) else None

    pages = {url.partition("#")[0] for url in profile.pages.values()}
    found = defaultdict(list)
    for thread in profile.threads:
        try:
            stacks = thread.stacks
        except BadInput:  # naming the native frames has said so
            continue
        for frame in {id(each): each for each in stacks.frames}.values():
            is_unmapped = frame.function.kind == "js" and not frame.generated
            if is_unmapped and (url := script(frame.function)):
                found[url].append((stacks, frame))
    return found


def _matching_map(
    url: str, functions: set[Function], profile: Profile, finder: BundleFinder, remarks: Remarks
) -> SourceMap | None:
    starts = [(each.name, Position(*at)) for each in functions if (at := position_of(each))]
    refusals = []
    try:
        for place, read in _candidates(url, profile, finder):
            try:
                if (bundle := read()) is None:
                    continue
                if not can_index():
                    remarks.note("Source maps are not read: `symbolic` is not installed.")
                    return None
                source_map = SourceMap(bundle)
                source_map.check_build(starts)
                return source_map
            except Unusable as error:
                refusals.append(f"No source names for {url}{place}: {error}.")
    except ValueError as error:  # from any of the URLs, which a page wrote
        refusals.append(f"No source names for {url}: a URL is not valid ({error}).")
    for refusal in refusals:
        remarks.warn(refusal)
    return None


def _candidates(
    url: str, profile: Profile, finder: BundleFinder
) -> Iterator[tuple[str, Callable[[], Bundle | None]]]:
    """Words for each place that may have the script, and a function that reads it there."""
    for path in finder.in_folders(url)[:_MOST_CANDIDATES]:
        yield f" from {path}", partial(finder.from_file, path, url)
    named_map = profile.source_maps.get(url)
    if named_map != "" and finder.may_fetch(url):
        yield "", partial(finder.fetch, url, named_map)


def _rename(frames: list[tuple[Stacks, Frame]], source_map: SourceMap) -> int:
    @cache
    def in_source(function: Function) -> Function | None:
        start = position_of(function)
        # A bundle's top level is that of all its sources.
        if not start or function.name == TOP_LEVEL:
            return None
        if function.name == ANONYMOUS and source_map.is_bundlers_own(Position(*start)):
            return function._replace(name=TOP_LEVEL)  # which the bundler has wrapped
        if not (original := source_map.original(Position(*start))):
            return None
        origin = f"{original.file}:{original.line}:{original.column}"
        return Function(source_map.name(Position(*start)) or function.name, "js", origin)

    named = set()
    for stacks, frame in frames:
        if not (function := in_source(frame.function)):
            continue
        running = None
        if frame.line and frame.column is not None:
            running = source_map.original(Position(frame.line, frame.column))
        frame.generated = Generated(frame.function, frame.line, frame.column)
        frame.function, frame.file = function, script_of(function.origin)
        frame.line = frame.column = None
        if running and running.file == frame.file:  # else the minifier moved that code here
            frame.line, frame.column = running.line, running.column
        stacks.is_renamed = True
        if function.name != TOP_LEVEL:
            named.add(function)
    return len(named)
