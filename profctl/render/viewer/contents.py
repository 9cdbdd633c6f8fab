"""What the viewer is given of a file, and which of its threads it shows at first."""

from contextlib import suppress
from dataclasses import dataclass, field

import msgspec

from profctl.errors import BadInput
from profctl.formats import files
from profctl.formats.damage import UnsupportedProfile
from profctl.formats.gecko.frames import library
from profctl.formats.reading import Source
from profctl.profile.libraries import Library
from profctl.profile.model import Profile, Thread
from profctl.profile.samples import ALL_TIME
from profctl.settings.threads import ThreadFilter, known_threads
from profctl.symbols.symbol import Symbol
from profctl.transform.naming import restore_addresses, stored_symbols
from profctl.transform.unregistered import add_missing_tracks

_DIGITS = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ._"
_URL_VERSION = 17
_MOST_ON_TOP = 20


class _Libraries(msgspec.Struct):
    libs: list[dict[str, object]] = []


@dataclass
class Contents:
    pieces: list[bytes | memoryview]  # mostly views of the text that was read
    libraries: list[Library] = field(default_factory=list)
    symbols: dict[Library, dict[int, Symbol]] = field(default_factory=dict)
    query: str = ""  # for the viewer's URL
    is_scrubbed: bool = False

    @classmethod
    def of(cls, source: Source) -> "Contents":
        """Unpacked and repaired. What only the viewer can read is served as it is."""
        try:
            profile = files.read(source)
        except UnsupportedProfile as error:
            source.remarks.note(f"{error.cause} It is served as it is.")
            found = cls([memoryview(source.data)])
            with suppress(msgspec.DecodeError, RecursionError):
                found.libraries = [
                    *map(library, msgspec.json.decode(source.data, type=_Libraries).libs)
                ]
            return found
        libraries = [each for process in profile.processes for each in process.libraries]
        symbols = stored_symbols(profile, source.remarks)
        add_missing_tracks(profile)
        query = _selection(profile)
        if profile.format_name == "gecko":  # which has no place for a file, so the viewer must ask
            restore_addresses(profile, source.remarks)
        return cls(list(files.encode(profile)), libraries, symbols, query, profile.is_scrubbed)


def _selection(profile: Profile) -> str:
    """Told which thread to select, the viewer hides none. Otherwise it hides the quiet ones.

    `threadOrder` puts the threads that were asked for at the top, so that they are in view: their
    processes before the others, and each of them first in its process.
    """
    asked = profile.provenance.settings.get("threads") if profile.provenance else None
    if not isinstance(asked, list) or asked == list(known_threads().default):
        return ""
    named = ThreadFilter(each for each in asked if isinstance(each, str) and each != "*")
    threads = [thread for thread in profile.threads if named.matches(thread.name, thread.pid)]
    # The sampler's threads are what one records with profctl for.
    if not (chosen := [thread for thread in threads if thread.engine] or threads):
        return ""
    chosen.sort(key=_cpu_ms, reverse=True)
    processes = {thread.process for thread in chosen}
    mains = [t for t in profile.threads if t.is_main and t.process in processes]
    mains.sort(key=lambda main: main.process is not chosen[0].process)
    numbers = {thread: number for number, thread in enumerate(profile.threads)}
    order = "-".join(str(numbers[t]) for t in dict.fromkeys([*mains, *chosen[:_MOST_ON_TOP]]))
    return f"&threadOrder={order}&thread={_encoded(numbers[chosen[0]])}&v={_URL_VERSION}"


def _cpu_ms(thread: Thread) -> float:
    with suppress(BadInput):
        return thread.samples(ALL_TIME).cpu_ms
    return 0.0


def _encoded(number: int) -> str:
    """As the viewer's URLs write numbers: five bits a digit, and a sixth if more follow."""
    text = _DIGITS[number & 31]
    while number := number >> 5:
        text = _DIGITS[32 | (number & 31)] + text
    return text
