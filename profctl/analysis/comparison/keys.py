"""Names for functions, threads and markers that stay the same from one build or run to the next.

Two runs of the same code differ in process ids, ports, addresses and UUIDs, and two builds also in
line numbers, bundlers' hashes and compilers' suffixes. Each pattern here takes out one kind of
those, so that the same thing gets the same key on both sides.
"""

import re
from functools import lru_cache
from typing import NamedTuple

from profctl.profile.marker_text import USER_TIMING, is_request, short_detail
from profctl.profile.model import Marker, Thread
from profctl.profile.stacks import Function

UNNAMED = "(unnamed code)"

_POSITION = re.compile(r"(?::\d+){1,2}$|\[\d+\]$")
_URL = re.compile(
    r"(?:^|(?<=\s))(?:(?:jar:|blob:)?[a-z][a-z+.-]{0,20}://|data:\w*[/,;]|about:).*", re.DOTALL
)
_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
# UUIDs, addresses, long hashes, and a number after "#" or "id".
# Other numbers stay: "load 10 rows" and "load 1000 rows" are two things.
_IDS = re.compile(
    rf"{_UUID}|\b0x[0-9a-f]+|\b(?=[a-f]*\d)(?!\d+000\b)[0-9a-f]{{8,}}\b"
    r"|(?:(?<=#)|(?<=\bid[ :=])|(?<=\b[pt]id[ :=])|(?<=_id[ :=])|(?<=I[dD][ :=]))\d+"
)
_PORT = re.compile(r"(localhost|\bport|\w\.\w+|[\] ]):\d{4,5}\b")
# Hashes in file names, as webpack writes them, and as Vite and esbuild do.
_BUNDLE_HASH = re.compile(
    rf"{_UUID}|(?:^|[.~_-])[0-9a-f]{{8,}}(?=[.-])|[.~_-](?=[a-f]*\d)[0-9a-f]{{5,7}}(?=\.)"
    r"|[.-](?![A-Z]?[a-z-]+(?:[A-Z][a-z]{2,})*\.)(?=[\w-]{0,7}[A-Z])[\w-]{8}(?=\.m?js$)"
)
_LIBRARY_VERSION = re.compile(r"(?<=\.so)[.\d]+$|-[0-9a-f]{16}\b")
# What compilers add to a function that they split, copy or number.
_COMPILER_SUFFIX = re.compile(
    r"::h[0-9a-f]{16}\b|\[[0-9a-f]{8,16}\]| \[clone [^\]]*\]| \(\.llvm\.\d+\)"
    r"|(?<=\$_)\d+|#\d+(?=\})|\.(?:llvm|constprop|isra|part|cold|lto_priv|__uniq)\b(?:\.\d+)?"
)
# The folders and position in clang's names for lambdas, and in Python's for perf.
_SOURCE_LOCATION = re.compile(r"(?:(?<= at )|(?<=[\w>]:)(?!:))[^():]*[/\\]|:\d+:\d+(?=[)'])")
_POOL_NUMBER = re.compile(r"[ #_/-]*\d+\b")


class FigureKey(NamedTuple):
    """Shaped as a Function is."""

    name: str
    kind: str
    origin: str = ""  # a script, a library or a process


@lru_cache(1 << 16)
def of_function(function: Function) -> Function:
    """A script keeps its folders here. `renames.ScriptNames` drops those that are not needed."""
    name, kind, origin = function
    if kind == "js":
        return Function(name, kind, _path(origin))
    if kind == "label":
        name, origin = _without_url(name)
        return Function(name, kind, origin)
    name = (
        UNNAMED if kind == "address" else _COMPILER_SUFFIX.sub("", _SOURCE_LOCATION.sub("", name))
    )
    return Function(name, kind, _LIBRARY_VERSION.sub("", origin))


def of_thread(thread: Thread) -> FigureKey:
    """Its role. The threads of a pool have one, and so do the processes of a kind and site."""
    process = thread.process
    # Linux names a main thread after its program, which may have another name on the other side.
    is_nameless = thread.is_main and process.label.startswith(thread.name)
    name = "main" if is_nameless else (_POOL_NUMBER.sub("", thread.name) or thread.name)
    site = re.sub(r":\d+$|\^.*", "", process.site or "")
    return FigureKey(name, "thread", f"{_IDS.sub('N', process.label)} {site}".strip())


def of_marker(marker: Marker) -> FigureKey:
    """A page's measures go by the names that it gave them."""
    if marker.name == USER_TIMING:
        return _of_marker_name(short_detail(marker) or marker.name, "measure")
    return _of_marker_name(marker.name, "marker")


@lru_cache(1 << 12)
def _of_marker_name(text: str, kind: str) -> FigureKey:
    name, origin = _without_url(text)
    return (
        FigureKey("Load", "request", origin) if is_request(text) else FigureKey(name, kind, origin)
    )


def _without_url(text: str) -> tuple[str, str]:
    """The text before a URL, and that URL's file."""
    url = _URL.search(text)
    before_url = text[: url.start()] if url else text
    name = _IDS.sub("N", _PORT.sub(r"\1", before_url.strip()))
    return name or "(script)", file_of(url[0]) if url else ""


def file_of(url: str) -> str:
    return _path(url).rpartition("/")[2]


def _path(url: str) -> str:
    """Without a position, a query or a bundler's hash."""
    if url.startswith(("data:", "blob:")):
        return url[:5]
    path = re.split(r"[?#]| line \d+ > ", _POSITION.sub("", url), maxsplit=1)[0]
    parts = re.split(r"[/\\]+", path.rstrip("/"))
    return "/".join(_BUNDLE_HASH.sub("", _POSITION.sub("", part)) for part in parts)
