"""Reads the prefs of a Firefox profile."""

import json
import re
from collections.abc import Mapping
from pathlib import Path

from profctl.system.owner import Owner, read_small_file

PrefValue = bool | int | str

PROMPT_PREF = "devtools.debugger.prompt-connection"
DEVTOOLS_PREFS = {
    "devtools.debugger.remote-enabled": True,
    "devtools.chrome.enabled": True,
    PROMPT_PREF: False,
}
PREF_FILES = ("prefs.js", "user.js")  # the later one wins

_STRING = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""
_COMMENT = r"/\*.*?\*/|(?://|\#)[^\r\n]*"
_GAP = rf"(?:\s|{_COMMENT})*+"
_TOKEN = re.compile(
    rf"""{_COMMENT} | user_pref {_GAP} \( {_GAP} (?P<name>{_STRING}) {_GAP} , {_GAP}
        (?P<value>{_STRING}|[-+\w]+) {_GAP} \) {_GAP} ; [ \t]* (?:\r?\n)? | {_STRING}""",
    re.DOTALL | re.VERBOSE,
)


def statements(text: str) -> list[re.Match[str]]:
    """Each `user_pref` call outside comments, with the groups `name` and `value`, as written."""
    return [match for match in _TOKEN.finditer(text) if match["name"]]


def pref_lines(prefs: Mapping[str, PrefValue]) -> str:
    return "".join(
        f"user_pref({json.dumps(name)}, {json.dumps(value)});\n" for name, value in prefs.items()
    )


def written_values(text: str) -> dict[str, str]:
    return {match["name"][1:-1]: match["value"] for match in statements(text)}


def unset_devtools_prefs(folder: Path, owner: Owner | None, running: bool) -> list[str]:
    """Which of the three prefs lack the value that the DevTools backend needs.

    A running Firefox has copied user.js into prefs.js, where about:config's changes go too.
    """
    values: dict[str, str] = {}
    for name in reversed(PREF_FILES) if running else PREF_FILES:
        values |= written_values(read_small_file(folder / name, owner))
    return [name for name, value in DEVTOOLS_PREFS.items() if values.get(name) != json.dumps(value)]
