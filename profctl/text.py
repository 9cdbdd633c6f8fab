"""Small helpers for text that came from users or from other programs."""

import re
from collections.abc import Iterable

# Up to the next space, where a command in backticks counts as having none.
_WORD = re.compile(r"(?:`[^`]*`|\S)+")
_ASCII_CUT = re.compile(r"(?<=.)(?<!::)~")  # at the start or after "::", it is a destructor's


def printable(text: str) -> str:
    """`text` with controls, escapes and undecodable bytes spelled out, safe for a terminal."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else _spell(char) for char in text)


def _spell(char: str) -> str:
    if "\udc80" <= char <= "\udcff":  # how Python carries a byte that is not UTF-8
        return f"\\x{ord(char) - 0xDC00:02x}"
    return repr(char)[1:-1]


def wrapped(text: str, width: int) -> list[str]:
    """Breaks no word and no command in backticks. One that is too long gets a line to itself."""
    lines: list[str] = []
    for word in _WORD.findall(text):
        if lines and len(lines[-1]) + 1 + len(word) <= width:
            lines[-1] += f" {word}"
        else:
            lines.append(word)
    return lines


def split_list(text: str) -> list[str]:
    """The items of a comma list, without spaces around them or empty ones."""
    return [item.strip() for item in text.split(",") if item.strip()]


def holds(text: str, part: str) -> bool:
    """In any case. `part` may be as a report prints it: with "…" or "~" where it was cut."""
    text, part = printable(text).lower(), printable(part).lower()
    if "…" not in part:
        part = _ASCII_CUT.sub("…", part, count=1)
    head, _, tail = part.partition("…")
    start = text.find(head := head.rstrip() if tail else head)
    return start >= 0 and tail.lstrip() in text[start + len(head) :]


def nearest(word: str, choices: Iterable[str], count: int = 1, cutoff: float = 0.6) -> list[str]:
    """The choices most like `word`, whatever the case."""
    import difflib

    by_lower = {choice.lower(): choice for choice in choices}
    close = difflib.get_close_matches(word.lower(), by_lower, count, cutoff)
    return [by_lower[match] for match in close]


def did_you_mean(word: str, choices: Iterable[str], otherwise: str) -> str:
    """The fix for an unknown name: the nearest choice, or `otherwise`."""
    close = nearest(word, choices)
    return f"Did you mean '{close[0]}'?" if close else otherwise


def plural(count: int, noun: str) -> str:
    ending = "" if count == 1 else "es" if noun.endswith("s") else "s"
    return f"{count:,} {noun}{ending}"


def progress_bar(done: int, count: int, width: int = 20) -> str:
    return f"[{'#' * (width * done // count):-<{width}}] {done}/{count}"


def buffer_wrapped(lost_ms: float) -> str:
    return (
        f"Firefox's buffer wrapped: up to {lost_ms / 1000:.1f} s at the start are gone. "
        "Record with a larger --buffer, or fewer threads."
    )
