"""From a profile's text to a scrubbed file, which is written only once it has been checked."""

import getpass
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec

from profctl.errors import BadInput, ProfctlError
from profctl.formats import files
from profctl.formats.damage import UnsupportedProfile, damaged
from profctl.formats.gecko import files as gecko_files
from profctl.formats.gecko.document import GeckoProcess
from profctl.formats.reading import Source
from profctl.profile.model import Profile
from profctl.remarks import Remarks
from profctl.text import plural, split_list
from profctl.transform.scrub import check, gecko
from profctl.transform.scrub.scrubber import Scrubber

REMAINS = (
    "times, sizes and counts",
    "native code's names, and those of Firefox's own scripts",
    "the names and ids of libraries",
    "the build, the system and the processor",
)
_HOST_IN_URL = re.compile(r"(?:\w+://)?(?:\*?\.)?([\w.-]+|\[[\w:]+\])(?::\d+)?(?:/.*)?")
# What users are told was replaced, by the word that its pseudonyms begin with.
_REPLACED = {"site": "site", "path": "path", "extension": "extension id", "function": "function"}
_REPLACED |= {"thread": "thread name", "marker": "marker name", "text": "other text"}


@dataclass(frozen=True)
class Scrubbed:
    # How many distinct texts were replaced, by the first word of their pseudonyms.
    replaced: dict[str, int]
    dropped: dict[str, int]  # how many screenshots and unknown fields were removed
    kept: list[str]  # the hosts that `--keep` names
    checked: int  # how many hosts, user names and extension ids the result was searched for

    def sentences(self) -> list[str]:
        replaced = [
            plural(count, _REPLACED[kind]) for kind, count in self.replaced.items() if count
        ]
        dropped = [plural(count, kind) for kind, count in self.dropped.items() if count]
        remains = list(REMAINS)
        if self.kept:
            remains.insert(0, f"the paths, functions and marks of {', '.join(self.kept)}")
        lines = [f"Replaced with pseudonyms: {', '.join(replaced) or 'nothing'}."]
        if dropped:
            lines.append(f"Dropped: {' and '.join(dropped)}.")
        return [
            *lines,
            f"Checked: no host, user name or extension id is left, of {self.checked:,} met.",
            f"What remains: {'; '.join(remains)}.",
        ]


def kept_hosts(given: Iterable[str]) -> tuple[str, ...]:
    """From the values of `--keep`, each of which may be a list."""
    items = [item for value in given for item in split_list(value) or [value]]
    return tuple(dict.fromkeys(map(_host, items)))


def _host(text: str) -> str:
    """People paste URLs."""
    if match := _HOST_IN_URL.fullmatch(text):
        with suppress(UnicodeError):
            return match[1].lower().encode("idna").decode().rstrip(".")
    raise BadInput(f"--keep: '{text}' is not a host.", "Write, say, example.org.")


def scrub(source: Source, destination: Path, force: bool, kept: Sequence[str]) -> Scrubbed:
    scrubber = Scrubber(kept)
    met = scrubber.texts.pseudonyms
    with suppress(OSError, KeyError):
        met.users.add(getpass.getuser())
    try:
        pieces = _scrubbed(source, scrubber)
    except (LookupError, TypeError, ValueError, AttributeError, RecursionError) as error:
        raise damaged(f"a part of it has a form that is not known ({error!r})") from None
    source.remarks.progress("Checking that nothing private is left")
    if left := check.left_over(pieces, met):
        names = ", ".join(left[:5]) + (" and more" if len(left) > 5 else "")
        raise ProfctlError(
            f"After scrubbing, the profile would still hold {names}, so nothing was written.",
            "It may be part of a library's name. If it may be seen, add --keep with it.",
        )
    files.write_file(destination, pieces, force)
    for host in sorted(set(kept) - met.users):
        if not any(host in text.lower() for text in met.kept_texts):
            source.remarks.warn(f"--keep: nothing in the profile is from {host}.")
    if scrubber.texts.has_dropped_library_path:
        source.remarks.note(
            "Some libraries have lost their paths. To find their functions in the copy, "
            "give --symbol-dir or run `profctl symbolicate`."
        )
    replaced = {kind: len(met.numbers[kind]) for kind in _REPLACED}
    dropped = {kind: scrubber.fields.dropped[kind] for kind in ("screenshot", "field")}
    return Scrubbed(replaced, dropped, list(kept), len(met.hosts | met.users | met.extensions))


def save_scrubbed(
    profile: Profile, path: Path, force: bool, kept: Sequence[str], remarks: Remarks
) -> Scrubbed:
    """The private version never reaches the disk."""
    source = Source(path, remarks)
    source.data = bytearray().join(files.encode(profile))
    source.stored_bytes = len(source.data)
    return scrub(source, path, force, kept)


def _scrubbed(source: Source, scrubber: Scrubber) -> Sequence[bytes | memoryview]:
    profile = files.read(source)
    if profile.format_name == "gecko":
        root = profile.processes[0].origin
        assert isinstance(root, GeckoProcess)
        sampled = {(each.pid, each.tid) for each in profile.threads if each.engine}
        return list(gecko_files.pieces(gecko.scrub(root, sampled, scrubber)))
    if profile.format_name == "processed":
        from profctl.formats.processed.document import Document
        from profctl.transform.scrub import processed

        scrubbed = processed.scrub(Document(source, is_whole=True), scrubber)
        text = memoryview(msgspec.json.encode(scrubbed))
        return [text[start : start + (1 << 20)] for start in range(0, len(text), 1 << 20)]
    raise UnsupportedProfile(
        f"A {profile.format_name} trace cannot be scrubbed.",
        "`profctl open` shows it in the Firefox Profiler. Scrub what its Download saves.",
    )
