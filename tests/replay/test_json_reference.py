"""What commands print has the fields and types that docs/json.md gives."""

from dataclasses import dataclass
from pathlib import Path
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import json_reference
import pytest

SECTIONS = {each.command: each.parts for each in json_reference.SECTIONS}
IN_JSON = {Path: str, float: (int, float)}


def fields_of(kind):
    hints = get_type_hints(kind)
    config = getattr(kind, "__struct_config__", None)
    if config and config.tag:
        hints[config.tag_field] = Literal[config.tag]
    return hints


def faults(value, hint, where):
    """The places in the value that its type does not allow."""
    origin, arguments = get_origin(hint), get_args(hint)
    if hint is Any:
        return []
    if origin in (Union, UnionType):
        return min((faults(value, each, where) for each in arguments), key=len)
    if origin is Literal:
        fits = value in arguments
    elif origin in (list, tuple, frozenset):
        if fits := isinstance(value, list):
            return [fault for each in value for fault in faults(each, arguments[0], where)]
    elif origin is dict:
        if fits := isinstance(value, dict):
            return faults(list(value.values()), list[arguments[1]], where)
    elif hint in json_reference.PLAIN_TYPES:
        fits = isinstance(value, IN_JSON.get(hint, hint))
    elif fits := isinstance(value, dict):
        return object_faults(value, fields_of(hint), where)
    return [] if fits else [f"{where} is not {hint}"]


def object_faults(value, hints, where):
    found = [f"{where}.{name} is not on the page" for name in value if name not in hints]
    for name in value.keys() & hints.keys():
        found += faults(value[name], hints[name], f"{where}.{name}")
    return found


def check(section, printed):
    hints = {"notes": list[str], "warnings": list[str]}
    for kind in SECTIONS[section]:
        hints |= fields_of(kind)
    assert printed
    assert object_faults(printed, hints, section) == []


@pytest.mark.parametrize(
    ("section", "name", "arguments"),
    [
        ("report", "troubled-157", "report FILE --tree --budget stall<=100s"),
        ("report", "glean-157-perf", "report FILE --critical-path"),
        ("report", "shop-157-vite", "report FILE"),
        ("markers", "troubled-157", "markers FILE"),
        ("markers", "troubled-157", "markers FILE --list"),
        ("compare", "glean-157-perf", "compare FILE FILE"),
        ("startup", "glean-157-launch", "probes FILE"),
        ("export", "glean-157-perf", "export FILE --format collapsed -o OUT"),
        ("scrub", "glean-157-perf", "scrub FILE -o OUT"),
    ],
)
def test_results_from_a_profile(cli, recording, tmp_path, section, name, arguments):
    paths = {"FILE": recording(name).path, "OUT": tmp_path / "out.json"}
    check(section, cli(*(paths.get(word, word) for word in arguments.split()), "--json").json)


@pytest.mark.parametrize(
    ("section", "arguments"),
    [
        ("features", "features"),
        ("probes", "probes"),
        ("env", "env"),
        ("presets list", "presets list"),
        ("presets show", "presets show glean"),
        ("completion", "completion bash"),
    ],
)
def test_results_without_a_target(cli, section, arguments):
    check(section, cli(*arguments.split(), "--json").json)


def test_a_field_without_a_comment_is_an_error():
    with pytest.raises(ValueError, match=r"Unexplained\.count needs a comment"):
        json_reference.meaning(Unexplained, "count")


@dataclass
class Unexplained:
    name: str  # this comment is not the next field's
    count: int
