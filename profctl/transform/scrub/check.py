"""Looks for the private names that scrubbing met in what it is about to write.

This is the second line of defence: a rule may keep a text, such as a library's name, that happens
to hold a host or a user's name. Names turn up in many spellings, so both sides are reduced to
lower-case words before they are compared. Reversed, punycode and base64 forms are tried too.
"""

import re
from base64 import b64encode
from collections.abc import Iterable, Iterator
from contextlib import suppress
from urllib.parse import unquote

from profctl.transform.scrub.pseudonyms import Pseudonyms

# A shorter name, such as "root" or "max", may just be a word in Firefox's code.
_SHORTEST_DISTINCT = 8
_REPOSITORY = re.compile(r"^(hg|git):[\w.-]+/[\w./-]+:", re.MULTILINE)
_BASE64 = re.compile(r"[A-Za-z0-9+/]{8,}")
_BETWEEN_WORDS = re.compile(r"[^\w\n]+|_")
_BEFORE_HOST = ("http", "https", "ws", "wss")
_BEFORE_USER = ("home", "users")


def strings_in(pieces: Iterable[bytes | memoryview]) -> set[bytes]:
    """Every string and key of JSON text, which is cut anywhere."""
    found, unfinished = set[bytes](), b""
    for piece in pieces:
        text = unfinished + piece
        if b'"' not in text:  # much quicker than a split
            continue
        # With no escaped quotes left, every second stretch between quotes is a string.
        if b"\\" in text:
            text = text.replace(b"\\\\", b"/").replace(b'\\"', b"'")
        stretches = text.split(b'"')
        ends_inside_string = len(stretches) % 2 == 0
        unfinished = b'"' + stretches.pop() if ends_inside_string else b""
        found.update(stretches[1::2])
    return found


def left_over(pieces: Iterable[bytes | memoryview], met: Pseudonyms) -> list[str]:
    """The hosts, user names and extension ids that are still in the JSON text."""
    text = b"\n".join(strings_in(pieces)).decode(errors="replace")
    # Source files are named by their repository, whose site the user may also have visited.
    text = _REPOSITORY.sub("", text)
    all_words = _WordSearch(text, met.kept_hosts)
    kept_words = _WordSearch("\n".join(met.kept_texts), met.kept_hosts)
    base64_text = " ".join(set(_BASE64.findall(text)))

    def is_left(name: str, words_before: tuple[str, ...] = ()) -> bool:
        if len(name) < _SHORTEST_DISTINCT and "." not in name:
            # It counts only in a text that people chose, or where such a name would stand.
            return name in kept_words or any(f"{w} {name}" in all_words for w in words_before)
        if any(spelling in all_words for spelling in _spellings(name)):
            return True
        return any(encoded in base64_text for encoded in _in_base64(name))

    allowed = set(met.kept_hosts)  # `--keep` takes these other names too
    found = {host for host in met.hosts if is_left(host, _BEFORE_HOST)}
    found |= {user for user in met.users - allowed if is_left(user, _BEFORE_USER)}
    found |= {extension for extension in met.extensions - allowed if is_left(extension)}
    return sorted(found)


class _WordSearch:
    """Without case, escapes and punctuation, so that `a+++b.org` and `a%3A//B.org` are alike."""

    def __init__(self, text: str, ignored: Iterable[str]) -> None:
        self._text = _as_words(re.sub(r"\\[nrt]", " ", text)).replace("\n", " \n ")
        for host in ignored:
            self._text = self._text.replace(_as_words(host), " \n ")
        self._words = set(self._text.split())  # rules out most names without a search

    def __contains__(self, name: str) -> bool:
        phrase = _as_words(name)
        words = phrase.split()
        return bool(words) and self._words.issuperset(words) and phrase in self._text


def _as_words(text: str) -> str:
    """With a space before and after each word."""
    words = filter(None, _BETWEEN_WORDS.split(unquote(unquote(text)).lower()))
    return f" {' '.join(words)} "


def _spellings(name: str) -> Iterator[str]:
    yield name
    yield name[::-1]  # as Firefox's history stores a host
    with suppress(UnicodeError):
        yield name.encode("idna").decode()
        yield name.encode().decode("idna")


def _in_base64(name: str) -> Iterator[str]:
    """Base64 encodes three bytes at a time, so a name has three forms, by where it begins.

    Each form leaves out the bytes that would share a group with the text around the name.
    """
    data = name.encode()
    if len(data) < _SHORTEST_DISTINCT:
        return
    for skipped in range(3):
        whole_groups = (len(data) - skipped) // 3
        yield b64encode(data[skipped : skipped + 3 * whole_groups]).decode()
