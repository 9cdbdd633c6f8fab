"""What `--help` prints.

Typer's own pages show Python's types and ranges, cut the commands' summaries, and break a flag or a
command at the end of a line. These have the same sections, without any of that.
"""

import inspect
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from profctl.text import wrapped

_WIDEST_TERM = 24  # a longer flag gets a line to itself
_UNWRAPPED = "\b"  # on a line of its own, it begins a paragraph of a docstring that stays as it is


def page(command: Any, context: Any, width: int, commands: Mapping[str, Sequence[str]]) -> str:
    """`commands` has the names of those below `command`, under their headings."""
    parameters = [each for each in command.get_params(context) if not each.hidden]
    arguments = [each for each in parameters if each.param_type_name == "argument"]
    options = [each for each in parameters if each.param_type_name == "option"]
    usage = ["Usage:", context.command_path, "[OPTIONS]", *map(_argument, arguments)]
    if commands:
        usage.append("COMMAND")
    lines = [" ".join(usage), *_description(command.help or "", width)]
    described = [(_argument(each), each.help) for each in arguments if each.help]
    lines += _section("Arguments", described, width)
    lines += _section("Options", [(_flag(each), _meaning(each)) for each in options], width)
    longest = max((len(name) for names in commands.values() for name in names), default=0)
    for heading, names in commands.items():
        rows = [(n.ljust(longest), _summary(command.get_command(context, n))) for n in names]
        lines += _section(heading, rows, width)
    return "\n".join(lines)


def _argument(argument: Any) -> str:
    """An optional one has its brackets in its metavar."""
    return str(argument.metavar or argument.name.upper())


def _flag(option: Any) -> str:
    names = ", ".join([*sorted(option.opts, key=len), *option.secondary_opts])
    return names if option.is_flag else f"{names} {option.metavar or option.name.upper()}"


def _meaning(option: Any) -> str:
    meaning, default = option.help or "", option.default
    if option.is_flag or not option.show_default or default in (None, ""):
        return meaning
    shown = f"{default:g}" if isinstance(default, float) else default
    return f"{meaning} [default: {shown}]"


def _summary(command: Any) -> str:
    return inspect.cleandoc(command.help or "").partition("\n")[0]


def _description(docstring: str, width: int) -> Iterator[str]:
    for paragraph in inspect.cleandoc(docstring).split("\n\n"):
        lines = paragraph.splitlines()
        lines = lines[1:] if lines[:1] == [_UNWRAPPED] else wrapped(" ".join(lines), width - 2)
        yield ""
        yield from (f"  {line}" for line in lines)


def _section(heading: str, rows: Sequence[tuple[str, str]], width: int) -> Iterator[str]:
    if not rows:
        return
    yield ""
    yield f"{heading}:"
    margin = 4 + max((len(term) for term, _ in rows if len(term) <= _WIDEST_TERM), default=0)
    for term, meaning in rows:
        start = f"  {term}  "
        if len(start) > margin or not meaning:
            yield start.rstrip()
            start = ""
        for line in wrapped(meaning, width - margin):
            yield start.ljust(margin) + line
            start = ""
