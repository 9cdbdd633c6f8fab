"""Makes docs/json.md from the types of the commands' results.

A field's meaning is the comment on its line, or else the comment just above it. A field without
one is an error. In a comment, a "quoted" value becomes code, and docs/PAGE.md becomes a link.
A type's docstring introduces its table, which stands under the first command that uses it.
"""

import ast
import inspect
import re
import textwrap
from functools import cache
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, NamedTuple, Union, get_args, get_origin, get_type_hints

from profctl.analysis.comparison.results import Comparison
from profctl.analysis.findings import InThread
from profctl.analysis.results import Report
from profctl.cli import json_fields as fields
from profctl.recording.assembly import Saved
from profctl.transform.scrub.files import Scrubbed
from profctl.workflows.startup.result import StartupResult
from profctl.workflows.watch.events import WatchEvent

DOCS = Path(__file__).parent.parent / "docs"
HEAD = """\
# JSON fields

With `--json`, a command prints its result as one object. This page lists the fields by command.
The results [in Python](python.md#read) have the same fields.

- Fields that end in `_ms` are in milliseconds. In a profile, a moment counts from the start of the
  recording.
- A value that was not recorded, or does not apply, is null.
- An "object of number" has names as its keys, and numbers as its values.
- Most results also have `notes` and `warnings`, which are arrays of strings.
- `--limit` sets the length of the lists in `report`, `markers` and `compare`.

`scripts/generate.py` writes this page from the result types and their comments.
"""


class Section(NamedTuple):
    """A command, and the types whose fields together make its object."""

    command: str
    parts: list[type]
    text: str = ""


SECTIONS = [
    Section("report", [fields.ReportFields, Report]),
    Section("markers", [fields.MarkersFields]),
    Section("compare", [Comparison]),
    Section(
        "startup",
        [StartupResult, fields.BaselineFields],
        "`probes FILE` prints the same object, without `comparison`.",
    ),
    Section("probes", [fields.ProbesFields], "This is the result without a file."),
    Section("watch", [fields.CaptureFields, WatchEvent], "It prints one line for each capture."),
    Section(
        "start",
        [fields.PlanFields],
        "`record`, `run` and `watch` print the same with `--dry-run`. `run` then adds "
        "`variables`, as in [env](#env).",
    ),
    Section("stop", [Saved, fields.SavedFields], "`record` and `capture` print the same."),
    Section("run", [fields.RunFields], "It prints the fields of [stop](#stop), and these."),
    Section("run --runs", [fields.SeriesFields]),
    Section("status", [fields.StatusFields]),
    Section("mark", [fields.StepFields], "`pause` and `resume` print the same, without `text`."),
    Section("ps", [fields.PsFields]),
    Section("threads", [fields.ThreadsFields], "With `--watch`, it prints one object per line."),
    Section("features", [fields.FeaturesFields]),
    Section("doctor", [fields.DoctorFields]),
    Section("env", [fields.EnvFields]),
    Section("open", [fields.OpenFields]),
    Section("export", [fields.ExportFields]),
    Section("scrub", [fields.ScrubFields, Scrubbed]),
    Section("symbolicate", [fields.SymbolicateFields]),
    Section("presets list", [fields.PresetListFields]),
    Section("presets show", [fields.ListedPreset, fields.PresetFields]),
    Section("presets save", [fields.PresetFileFields], "`presets delete` prints the same."),
    Section("setup", [fields.SetupFields]),
    Section("completion", [fields.CompletionFields]),
    Section("etw", [fields.EtwFields]),
    Section("vtune collector", [fields.CollectorFields]),
]
NOT_PRINTED = {(Report, "by_cpu")}
PLAIN_TYPES = {
    str: "string",
    Path: "string",
    int: "integer",
    float: "number",
    bool: "boolean",
    NoneType: "null",
    Any: "any",
}


@cache
def comments(kind):
    """The comment of each field that the class itself declares."""
    source = inspect.getsource(kind)
    lines, found = source.splitlines(), {}
    for node in ast.parse(source).body[0].body:
        if not isinstance(node, ast.AnnAssign):
            continue
        above = []
        for line in reversed(lines[: node.lineno - 1]):
            if not line.lstrip().startswith("#"):
                break
            above.insert(0, line.lstrip("# "))
        beside = lines[node.end_lineno - 1][node.end_col_offset :].lstrip("# ")
        found[node.target.id] = beside or " ".join(above)
    return found


def link(match):
    title = (DOCS / match[1]).read_text().partition("\n")[0].lstrip("# ")
    return f"[{title}]({match[1]}{match[2] or ''})"


def sentence(comment):
    text = comment[0].upper() + comment[1:].removesuffix(".") + "."
    text = re.sub(r'"([^"]+)"', r"`\1`", text)
    return re.sub(r"docs/([\w-]+\.md)(#[\w-]+)?", link, text)


def meaning(kind, name):
    owner = next(each for each in kind.__mro__ if name in inspect.get_annotations(each))
    if not (comment := comments(owner)[name]):
        raise ValueError(f"{owner.__name__}.{name} needs a comment, for docs/json.md.")
    return sentence(comment)


def json_type(hint, used):
    """The type in words. The classes that it links to are added to `used`."""
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is Literal:
        return " or ".join(f"`{value}`" for value in arguments)
    if origin in (Union, UnionType):
        return " or ".join(json_type(each, used) for each in arguments)
    if origin in (list, tuple, frozenset):
        item = json_type(arguments[0], used)
        return f"array of ({item})" if " or " in item else f"array of {item}"
    if origin is dict:
        value = json_type(arguments[1], used)
        if value == "any":
            return "object"
        return f"object of ({value})" if " or " in value else f"object of {value}"
    if hint in PLAIN_TYPES:
        return PLAIN_TYPES[hint]
    used.append(hint)
    return f"[{hint.__name__}](#{hint.__name__.lower()})"


def rows(kind, used):
    hints = get_type_hints(kind)
    # So many types begin with the fields of InThread that they share one table.
    if InThread in kind.__mro__[1:]:
        shared = get_type_hints(InThread)
        names = ", ".join(f"`{name}`" for name in shared)
        yield names, "", f"As in {json_type(InThread, used)}."
        hints = {name: hint for name, hint in hints.items() if name not in shared}
    config = getattr(kind, "__struct_config__", None)
    if config and config.tag:
        yield f"`{config.tag_field}`", f"`{config.tag}`", "Which type of entry this is."
    for name, hint in hints.items():
        is_pydantics_own = name.startswith(("_", "model_"))
        if not is_pydantics_own and (kind, name) not in NOT_PRINTED:
            yield f"`{name}`", json_type(hint, used), meaning(kind, name)


def block(heading, text, parts, used):
    lines = [heading, ""]
    if text:
        lines += [*textwrap.wrap(text, 100, break_on_hyphens=False), ""]
    lines += ["| Field | Type | Meaning |", "|---|---|---|"]
    lines += [f"| {' | '.join(row)} |" for kind in parts for row in rows(kind, used)]
    return [*lines, ""]


def blocks_of(kinds, shown):
    """A table for each type that has none yet, followed by those of the types in it."""
    for kind in kinds:
        if kind not in shown:
            shown.add(kind)
            used = []
            # Not __doc__, which a dataclass fills with its signature.
            text = ast.get_docstring(ast.parse(inspect.getsource(kind)).body[0])
            yield from block(f"### {kind.__name__}", text, [kind], used)
            yield from blocks_of(used, shown)


def page():
    anchors = [(each.command, each.command.replace(" ", "-")) for each in SECTIONS]
    contents = ", ".join(f"[{command}](#{anchor})" for command, anchor in anchors)
    lines, shown = [HEAD, f"Commands: {contents}.", ""], set()
    for section in SECTIONS:
        used = []
        lines += block(f"## {section.command}", section.text, section.parts, used)
        lines += blocks_of(used, shown)
    return "\n".join(lines)
