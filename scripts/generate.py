#!/usr/bin/env python
"""Writes completions/words.tsv, docs/commands.md and docs/json.md from the code itself.

A test fails when one has drifted.
"""

import re
import textwrap
from collections import Counter
from pathlib import Path
from typing import get_args

import json_reference
import typer

from profctl.cli.app import app
from profctl.resources import feature_data
from profctl.settings.catalogue import catalogue
from profctl.settings.platforms import platform_names
from profctl.settings.threads import known_threads
from profctl.settings.values import BackendChoice, SamplerChoice

ROOT = Path(__file__).parent.parent
KINDS = {
    "--threads": "threads",
    "--record-threads": "threads",
    "--features": "features",
    "--preset": "preset",
    "--platform": "platform",
    "--firefox": "file",
    "--backend": "|".join(get_args(BackendChoice)),
    "--sampler": "|".join(get_args(SamplerChoice)),
    "NAME": "preset",
}
# What a command that reads a profile completes from that file.
IN_FILE = {"--threads": "file:thread", "--function": "file:function"}
IN_FILE |= dict.fromkeys(("--between", "--during", "--name"), "file:marker")
# Flags that commands take together: a heading, a command that has them all, and their names.
GROUPS = {
    "Recording flags": ("start", "preset threads features interval buffer sampler sudo"),
    "Saving flags": (
        "stop",
        "no-symbols symbol-dir symbolicate symbol-server debuginfod scrub keep",
    ),
    "Selection flags": ("report", "threads between during"),
}
ON_EVERY_COMMAND = ("--json", "Print the result as JSON.")


def commands(command=None, path="profctl"):
    command = command or typer.main.get_command(app)
    yield path, command
    for name in command.list_commands(None) if hasattr(command, "list_commands") else ():
        child = command.get_command(None, name)
        if not child.hidden:
            yield from commands(child, f"{path} {name}")


def is_option(parameter):
    return parameter.opts[0].startswith("-")


def kind_of(parameter):
    metavar = parameter.metavar or ""
    if getattr(parameter, "is_flag", False):
        return ""
    if named := KINDS.get(parameter.opts[0] if is_option(parameter) else metavar):
        return named
    if "PID" in metavar:
        return "pid"
    if any(word in metavar for word in ("FILE", "DIR", "PROGRAM", "PROFILE", "DUMP", "BEFORE")):
        return "file"
    return metavar if "|" in metavar and metavar.islower() else "text"


def summary(text):
    return " ".join((text or "").strip().partition("\n\n")[0].split())


def words():
    rows = []
    for path, command in commands():
        parent, _, name = path.rpartition(" ")
        rows += [(parent, name, "command", summary(command.help))] if parent else []
        arguments = [kind_of(each) for each in command.params if not is_option(each)]
        rows.append(
            (
                path,
                "",
                "command" if hasattr(command, "list_commands") else "".join(arguments[:1]),
                "",
            )
        )
        in_file = IN_FILE if any("--during" in each.opts for each in command.params) else {}
        rows.append((path, "--help", "", "Show help."))
        rows += [
            (
                path,
                flag,
                in_file.get(flag) or kind_of(each),
                summary(each.help).partition("[default")[0].strip(),
            )
            for each in command.params
            if is_option(each) and not each.hidden
            for flag in (*each.opts, *each.secondary_opts)
        ]
    presets = feature_data("presets")["presets"]
    rows += [("features", name, "", each.summary) for name, each in catalogue().items()]
    rows += [("preset", name, "", each["description"]) for name, each in presets.items()]
    rows += [("platform", name, "", "") for name in platform_names()]
    rows += [("threads", name, "", "") for name in known_threads().all]
    return "".join("\t".join(row) + "\n" for row in rows)


def cell(text):
    return (
        summary(text)
        .replace("|", "\\|")
        .replace("*", "\\*")
        .replace("[default: ", "Default: ")
        .rstrip("]")
    )


def meaning_of(option):
    """Its help, and a default such as 10s that --help adds to it."""
    has_default = isinstance(option.default, str) and option.default[:1].isdigit()
    text = cell(option.help)
    return f"{text} Default: {option.default}" if has_default and "Default" not in text else text


def usage_of(option):
    return f"{', '.join([*option.opts, *option.secondary_opts])} {option.metavar or ''}"


def flags_of(command):
    """Each one's usage and meaning. The page's head has --verbose and --json."""
    flags = [
        (usage_of(p).strip().replace("|", "\\|"), meaning_of(p))
        for p in command.params
        if is_option(p) and not p.hidden and p.name != "verbose"
    ]
    return [flag for flag in flags if flag != ON_EVERY_COMMAND]


def name_of(flag):
    return re.split("[, ]", flag[0])[0]


def table(flags):
    rows = [f"| `{usage}` | {meaning} |" for usage, meaning in flags]
    return ["| flag | meaning |", "|---|---|", *rows, ""] if rows else []


def paragraph(text):
    text = " ".join(text.split())
    return [*textwrap.wrap(text, 100, break_long_words=False, break_on_hyphens=False), ""]


def examples_of(path, text):
    """The first, if it is one line and shows a flag. Completion needs a line for each shell."""
    examples = [each.strip() for each in text.splitlines()[2:] if each.strip()]
    if path == "profctl completion":
        return examples
    return [each for each in examples[:1] if " -" in each and not each.endswith("\\")]


def reference():
    head = (ROOT / "docs/commands.md").read_text().partition("\n## ")[0].rstrip()
    listed = dict(list(commands())[1:])
    groups = {
        title: [
            flag
            for flag in flags_of(listed[f"profctl {name}"])
            if name_of(flag)[2:] in names.split()
        ]
        for title, (name, names) in GROUPS.items()
    }
    grouped = [flag for group in groups.values() for flag in group]
    uses = Counter(flag for command in listed.values() for flag in flags_of(command))
    # Of two meanings of one flag, the commoner is the shared one.
    shared = dict(flag for flag, count in reversed(uses.most_common()) if count > 1)
    others = sorted(flag for flag in shared.items() if flag not in grouped)
    lines = [head, "", "## Shared flags", ""]
    for title, group in (groups | {"Other flags": others}).items():
        lines += [f"### {title}", "", *table(group)]
    for path, command in listed.items():
        if hasattr(command, "list_commands"):
            continue
        arguments = [
            each.metavar or each.name.upper() for each in command.params if not is_option(each)
        ]
        text, _, examples = (command.help or "").partition("\b")
        lines += [f"## {' '.join([path, *arguments])}", "", *paragraph(text)]
        if examples := examples_of(path, examples):
            lines += ["```", *examples, "```", ""]
        flags, names = flags_of(command), []
        for title, group in groups.items():
            if set(group) <= set(flags):
                names.append(f"[{title.lower()}](#{title.lower().replace(' ', '-')})")
                flags = [flag for flag in flags if flag not in group]
        lines += table(flag for flag in flags if flag not in shared.items())
        if names := names + [f"`{name_of(flag)}`" for flag in flags if flag in shared.items()]:
            lines += paragraph(f"[Shared flags](#shared-flags): {', '.join(names)}.")
    return "\n".join(lines)


GENERATED = {
    "completions/words.tsv": words,
    "docs/commands.md": reference,
    "docs/json.md": json_reference.page,
}

if __name__ == "__main__":
    for name, make in GENERATED.items():
        (ROOT / name).write_text(make())
