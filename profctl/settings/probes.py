"""The probe table: `features/probes.toml`, then the `[probes.NAME]` tables of the config files."""

import re
import uuid
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from profctl.errors import BadInput, BadInputs
from profctl.resources import feature_data
from profctl.settings.config import BUILT_IN, config_files
from profctl.settings.layers import collecting_errors
from profctl.text import did_you_mean

CLASSIC, TRACELOGGING = "classic", "tracelogging"
END_OF_LAUNCH, QUIT = "sessionstore-windows-restored", "quit-application"
TOPIC_MARKER = "NotifyObservers"  # its text is the topic

_KEYS = ("marker", "topic", "guid", "provider", "description")
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f]")
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}")


@dataclass(frozen=True)
class Provider:
    name: str  # the ETW provider's name
    guid: str  # its GUID
    keywords: dict[str, int] = field(default_factory=dict)  # the mask of each of its keywords


@dataclass(frozen=True)
class Probe:
    name: str  # the probe's name
    guid: str  # its GUID, in lower case and without braces
    provider: str = CLASSIC  # its key in `providers`
    marker: str | None = None  # the marker that fires it
    topic: str | None = None  # the observer topic that fires it
    description: str = ""  # what it marks
    begins: str | None = None  # the I/O stage that it begins
    source: str = BUILT_IN  # where it is defined


@cache
def providers() -> dict[str, Provider]:
    return {
        kind: Provider(**values | {"guid": values["guid"].lower()})
        for kind, values in feature_data("probes")["providers"].items()
    }


def built_in_probes() -> list[Probe]:
    listed = feature_data("probes")["probes"]
    return [_probe(name, values, BUILT_IN) for name, values in listed.items()]


def probe_table() -> list[Probe]:
    """Raises every mistake together. A project's probe hides the user's of the same name."""
    table = {probe.name: probe for probe in built_in_probes()}
    problems: list[BadInput] = []
    for file in config_files():
        if not isinstance(file.probes, dict | None):
            problems.append(_not_a_table(f"{file.path}, probes"))
            continue
        for name, values in (file.probes or {}).items():
            where = f"{file.path}, probes.{name}"
            with collecting_errors(problems):
                probe = _probe(name, _checked(name, values, where), str(file.path))
                _refuse_clash(probe, table, where)
                table[name.lower()] = probe
    if problems:
        raise BadInputs(problems)
    return list(table.values())


def _probe(name: str, values: dict[str, Any], source: str) -> Probe:
    derived = uuid.uuid5(uuid.UUID(providers()[CLASSIC].guid), name.lower())
    guid = uuid.UUID(values["guid"]) if "guid" in values else derived
    return Probe(name, **values | {"guid": str(guid)}, source=source)


def _not_a_table(where: str) -> BadInput:
    return BadInput(
        f"{where}: this must be a table.",
        'Write a line [probes.NAME], and under it marker = "..." or topic = "...".',
    )


def _checked(name: str, values: object, where: str) -> dict[str, str]:
    if not isinstance(values, dict):
        raise _not_a_table(where)
    problems = []
    if not _NAME.fullmatch(name):
        fix = "Use up to 64 ASCII letters, digits, dots, dashes and underscores."
        problems.append(BadInput(f"{where}: that is not a probe's name.", fix))
    checked = {}
    for written, value in values.items():
        key = written.strip().lower()
        with collecting_errors(problems):
            if key in checked:
                raise BadInput(f"{where}.{written}: it is there twice.", "Keep one of the two.")
            checked[key] = _value(key, value, f"{where}.{written}")
    if problems:
        raise BadInputs(problems)
    if ("marker" in checked) == ("topic" in checked):
        raise BadInput(
            f"{where}: a probe needs either `marker` or `topic`.",
            "Give one: the name of a marker, or an observer topic.",
        )
    return checked


def _value(key: str, value: object, where: str) -> str:
    if key not in _KEYS:
        fix = did_you_mean(key, _KEYS, f"The keys are {', '.join(_KEYS)}.")
        raise BadInput(f"{where}: there is no such key.", fix)
    text = value.replace("\xa0", " ").strip() if isinstance(value, str) else None
    if text is None or _CONTROL.search(text) or not (text or key == "description"):
        raise BadInput(f"{where}: {value!r} is not a line of text.", "Write it in quotes.")
    if key == "provider":
        if text.lower() not in providers():
            fix = did_you_mean(text, providers(), f"Choose from {', '.join(providers())}.")
            raise BadInput(f"{where}: there is no provider '{text}'.", fix)
        return text.lower()
    if key == "guid":
        try:
            uuid.UUID(text)
        except ValueError:
            raise BadInput(
                f"{where}: '{text}' is not a GUID.",
                "Write 32 hex digits as 8-4-4-4-12, or leave it out to have one derived.",
            ) from None
    return text


def _refuse_clash(probe: Probe, table: dict[str, Probe], where: str) -> None:
    hidden = table.get(probe.name.lower())
    if hidden and hidden.source in (BUILT_IN, probe.source):
        raise BadInput(f"{where}: there is already a probe '{hidden.name}'.", "Rename this one.")
    others: list[Probe | Provider] = [*table.values(), *providers().values()]
    for other in others:
        if other is not hidden and other.guid == probe.guid:
            raise BadInput(
                f"{where}.guid: that is the GUID of '{other.name}'.",
                "Leave it out to have one derived.",
            )
