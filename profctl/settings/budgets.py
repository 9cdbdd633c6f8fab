"""Limits on a profile's times, from `--budget` and from config files."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from difflib import get_close_matches
from pathlib import Path

from profctl.errors import BadInput
from profctl.remarks import Remarks
from profctl.settings.config import config_paths, read_config
from profctl.settings.units import parse_printed_ms
from profctl.system.text_files import read_text

STALL, PAGE = "stall", "page"
PAGE_MEASURES = ("fcp", "lcp", "interaction", "blocking")

_PREFIX = re.compile(
    r"(function|self|cpu|marker|thread|page)\s*:(?!:)\s*(.+)", re.IGNORECASE | re.DOTALL
)
_LIMIT = re.compile(r"(.*\S)\s*(?:<=|≤)([^<≤]*)", re.DOTALL)  # a name may hold "<=" too
_FORM = "Write NAME<=TIME, such as 'rebuildIndex<=1500ms'. A shell needs those quotes."


@dataclass(frozen=True)
class Budget:
    kind: str  # a prefix, STALL, or "" for whatever has that name
    name: str
    limit_ms: float
    source: str  # for messages
    is_saved: bool = False  # in a config file

    @property
    def subject(self) -> str:
        return self.name if self.kind in ("", STALL) else f"{self.kind}:{self.name}"


def in_force(flags: Iterable[str], with_files: bool, remarks: Remarks) -> list[Budget]:
    """For one subject, a flag replaces the project's limit, and that replaces the user's."""
    layers = [_saved(path, remarks) for path in config_paths()] if with_files else []
    found: list[Budget] = []
    for layer in (*layers, [parse(text, "--budget") for text in flags]):
        replaced = {budget.subject for budget in layer}
        found = [budget for budget in found if budget.subject not in replaced] + layer
    return found


def parse(text: str, source: str) -> Budget:
    if not (match := _LIMIT.fullmatch(text.strip())):
        raise BadInput(f"{source}: '{text}' is not a budget.", _FORM)
    name, time = match[1], match[2].strip()
    is_zero = re.fullmatch(r"0+(?:\.0*)?\s*(?:m?s)?", time)
    # A bare number could mean seconds or milliseconds, so it has no unit.
    limit = 0.0 if is_zero else parse_printed_ms(time, f"{source}, {name}", "")
    if (prefixed := _PREFIX.fullmatch(name)) and prefixed[1].lower() == PAGE:
        if prefixed[2].lower() not in PAGE_MEASURES:
            known = ", ".join(f"{PAGE}:{each}" for each in PAGE_MEASURES)
            raise BadInput(f"{source}: a page has no '{prefixed[2]}'.", f"Give one of {known}.")
        return Budget(PAGE, prefixed[2].lower(), limit, source)
    if prefixed:
        return Budget(prefixed[1].lower(), prefixed[2], limit, source)
    if name.lower() in (STALL, "longest stall"):
        return Budget(STALL, STALL, limit, source)
    return Budget("", name, limit, source)


def _saved(path: Path, remarks: Remarks) -> list[Budget]:
    """A mistake in the file stops a report only if the file seems to hold budgets."""
    try:
        file = read_config(path)
    except BadInput as error:
        if get_close_matches("budgets", re.findall("[a-z]+", read_text(path).lower()), cutoff=0.75):
            raise
        remarks.warn(f"No budgets are read from {path}. {error}")
        return []
    return [replace(each, is_saved=True) for each in _from_file(file.budgets, f"{path}, budgets")]


def _from_file(value: object, source: str) -> list[Budget]:
    if isinstance(value, dict):
        if nested := [name for name, limit in value.items() if isinstance(limit, dict | list)]:
            fix = 'Quote a name that has a dot, as in "thread:glean.init" = "50ms".'
            raise BadInput(f"{source}, {nested[0]}: this is not a time.", fix)
        value = [f"{name}<={str(time).strip().removeprefix('<=')}" for name, time in value.items()]
    return [parse(str(text), source) for text in (value if isinstance(value, list) else [value])]
