"""Takes the builder's folders out of native symbols, which may hold a user's name."""

import re

from msgspec.structs import replace

from profctl.profile.libraries import file_name
from profctl.symbols.symbol import SourceLocation, Symbol

_IN_REPOSITORY = re.compile(r"(hg|git):[\w.-]+/[\w./-]+:[\w./+-]+:[0-9a-f]*|/rustc/[\w./-]+")
_PATH_IN_NAME = re.compile(r"[^\s<>(),'`]{0,300}[/\\](?=\w)")
_HOME = re.compile(r"[/\\](home|Users)[/\\][^/\\]{1,100}(?=[/\\])")  # it may hold spaces


def public_function_name(name: str) -> str:
    """A compiler may put a source file's path into a name, as for a lambda."""
    if "/" not in name and "\\" not in name:
        return name
    return _PATH_IN_NAME.sub("", _HOME.sub("", name))


def public_source_file(path: str) -> str:
    """A place in a public repository stays whole. Of any other file, only the name stays."""
    return path if _IN_REPOSITORY.fullmatch(path) else file_name(path)


def public_symbol(symbol: Symbol) -> Symbol:
    """For naming the frames of a profile that is already scrubbed."""
    inlined = tuple(map(_public_location, symbol.inlined))
    return replace(symbol, location=_public_location(symbol.location), inlined=inlined)


def _public_location(location: SourceLocation) -> SourceLocation:
    file = location.file and public_source_file(location.file)
    return SourceLocation(public_function_name(location.function), file, location.line)
