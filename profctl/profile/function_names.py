"""A function's name and place, short enough to read."""

import re

from profctl.profile.libraries import file_name

_TOKEN = re.compile(r"operator(?:\(\)|[<>=-]+)|->|\w+|.", re.DOTALL)
_QUALIFIER = re.compile(r" const(?=$|::| [&(\[])")
_SCRIPT = re.compile(r"(:\d{1,12})(?::\d{1,12})?$")  # its line, and a column
_REVISION = re.compile(r":[0-9a-f]*$")  # Mozilla's files are named as hg:REPOSITORY:PATH:REVISION
_LONGEST = 2000


def without_arguments(name: str) -> str:
    """A C++ or Rust name without its parameters and template arguments."""
    kept, depth = "", 0
    for token in _TOKEN.findall(name[:_LONGEST]):
        # A bracket that follows no name is part of one, as in "(anonymous namespace)::f".
        follows_name = kept[-1:].isalnum() or kept.endswith(("_", ")", "="))
        if token in ("<", "(") and (depth or follows_name):
            depth += 1
        elif not depth:
            kept += token
        elif token in (">", ")"):
            depth -= 1
    return _QUALIFIER.sub("", kept)


def short_name(name: str, kind: str) -> str:
    return without_arguments(name) if kind == "native" else name


def script_of(origin: str) -> str:
    """A JS function's origin without its line and column."""
    return _SCRIPT.split(origin)[0]


def short_origin(origin: str) -> str:
    """The name of a library; or of a script, with the line."""
    if "> WebAssembly." in origin:  # a module that a script made; its position is an offset
        return short_origin(origin.partition(" ")[0])
    path = script_of(origin).partition("?")[0]
    if path.startswith("data:"):
        name = "(data)"
    elif path.endswith("/"):
        name = "(index)"
    else:
        name = path.rpartition("/")[2]
    return name + "".join(_SCRIPT.findall(origin))


def source_name(path: str) -> str:
    return file_name(_REVISION.sub("", path))
