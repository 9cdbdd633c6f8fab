"""One parser for each setting, whether it came from a flag, a variable or a file."""

import re
from collections.abc import Callable, Sequence
from typing import Any, Literal, get_args

from profctl.errors import BadInput
from profctl.settings.units import format_bytes, parse_bytes, parse_seconds
from profctl.text import did_you_mean, split_list

SamplerChoice = Literal["auto", "perf", "ptrace", "procfs", "off"]
BackendChoice = Literal["auto", "devtools", "signal", "sampler"]

_SHORTEST_INTERVAL_MS, _LONGEST_INTERVAL_MS = 0.01, 5000
_SMALLEST_BUFFER, _LARGEST_BUFFER = 64 << 10, 1 << 40


def _text(value: object, where: str) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise BadInput(f"{where}: {value!r} is not a text or a number.", "Write a single value.")
    text = " ".join(str(value).split()) if "\xa0" in str(value) else str(value).strip()
    if not text.isprintable():
        raise BadInput(f"{where}: '{text}' holds a control character.", "Type it again.")
    return text


def _items(value: object, where: str) -> tuple[str, ...]:
    parts = value if isinstance(value, list | tuple | set | frozenset) else [value]
    lines = [
        line for part in parts for line in (part.splitlines() if isinstance(part, str) else [part])
    ]
    items = [item for line in lines for item in split_list(_text(line, where))]
    if not items:
        raise BadInput(
            f"{where}: the list is empty.", "Name at least one, or leave the setting out."
        )
    return tuple(dict.fromkeys(items))


def _interval(value: object, where: str) -> float:
    milliseconds = round(parse_seconds(_text(value, where), where, bare_unit="ms") * 1000, 6)
    if not _SHORTEST_INTERVAL_MS <= milliseconds <= _LONGEST_INTERVAL_MS:
        raise BadInput(
            f"{where}: {milliseconds:g} ms is out of range.",
            f"Choose from {_SHORTEST_INTERVAL_MS} ms to {_LONGEST_INTERVAL_MS} ms.",
        )
    return milliseconds


def _buffer(value: object, where: str) -> int:
    size = parse_bytes(_text(value, where), where)
    if not _SMALLEST_BUFFER <= size <= _LARGEST_BUFFER:
        raise BadInput(
            f"{where}: {format_bytes(size)} is out of range.",
            "Write a size with a unit, such as 256MiB. Firefox takes 128MiB to 2GiB.",
        )
    return size


def _logs(value: object, where: str) -> str:
    modules = [item.replace(" ", "") for item in _items(value, where)]
    for module in modules:
        if not re.fullmatch(r"[\w:*.-]+:[0-5]", module):
            raise BadInput(f"{where}: '{module}' is not MODULE:LEVEL.", "Write, say, nsHttp:5.")
    return ",".join(modules)


def _one_of(choices: Sequence[str]) -> Callable[[object, str], str]:
    def parse(value: object, where: str) -> str:
        word = _text(value, where).lower()
        if word not in choices:
            fix = did_you_mean(word, choices, f"Choose from {', '.join(choices)}.")
            raise BadInput(f"{where}: '{word}' is not a choice.", fix)
        return word

    return parse


PARSERS: dict[str, Callable[[object, str], Any]] = {
    "preset": lambda value, where: _text(value, where).lower(),
    "features": _items,
    "threads": _items,
    "interval": _interval,
    "buffer": _buffer,
    "logs": _logs,
    "backend": _one_of(get_args(BackendChoice)),
    "sampler": _one_of(get_args(SamplerChoice)),
}
