"""Finds a script and its source map: in the user's folders, or where the browser got them.

A profile's URLs are a page's text. So a script may lead only to places that are as trusted as its
own: one from another host can neither name a file nor a port of this machine, not even by a
redirect.
"""

import http.client
import ipaddress
import os
import re
import urllib.error
import urllib.request
from collections.abc import Iterator, Sequence
from enum import IntEnum
from functools import cached_property
from itertools import takewhile
from pathlib import Path, PurePosixPath
from time import monotonic
from typing import Any, NamedTuple
from urllib.parse import unquote, urljoin, urlsplit

from profctl.settings.units import format_bytes

LARGEST_SCRIPT = 32 << 20
LARGEST_MAP = 128 << 20
_SECONDS = 10.0  # for one file
_MAP_COMMENT = re.compile(rb"//[#@] ?sourceMappingURL=([^\s'\"`]+)[ \t\r]*$", re.MULTILINE)


class Reach(IntEnum):
    """Where scripts and maps may come from. Each includes those before it."""

    FOLDERS = 0
    THIS_MACHINE = 1  # file:// and loopback
    ANY_HOST = 2


class Unusable(Exception):
    """Its text ends a sentence that names the script."""


class Bundle(NamedTuple):
    script: bytes
    map: bytes
    map_url: str  # as the browser would ask for it; the map's sources are relative to this


class BundleFinder:
    def __init__(self, folders: Sequence[Path], reach: Reach) -> None:
        self._folders, self._reach = folders, reach
        self._silent_hosts: set[str] = set()

    def in_folders(self, url: str) -> list[Path]:
        """The scripts of that name, first those that share the most folders with the URL."""
        parts = PurePosixPath(unquote(urlsplit(url).path)).parts

        def shared_parts(path: Path) -> int:
            pairs = zip(reversed(parts), reversed(path.parts), strict=False)
            return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))

        found = self._files_by_name.get(parts[-1], []) if parts else []
        return sorted(found, key=shared_parts, reverse=True)

    @cached_property
    def _files_by_name(self) -> dict[str, list[Path]]:
        found: dict[str, list[Path]] = {}
        for folder in self._folders:
            for parent, subfolders, names in os.walk(folder):
                subfolders[:] = sorted(set(subfolders) - {"node_modules", ".git"})
                for name in names:
                    found.setdefault(name, []).append(Path(parent, name))
        return found

    def from_file(self, path: Path, url: str) -> Bundle | None:
        """None if it has no map. A hidden one, which no comment names, may be beside it."""
        script = _read_file(path, LARGEST_SCRIPT)
        named = _named_map(script) or f"{path.name}.map"
        if named.startswith("data:"):
            return Bundle(script, _inline(named), url)
        relative = unquote(urlsplit(named).path)
        places = (path.parent / relative.lstrip("/"), path.parent / PurePosixPath(relative).name)
        for place in (*places, path.with_name(f"{path.name}.map")):
            if os.path.isfile(place):
                return Bundle(script, _read_file(place, LARGEST_MAP), urljoin(url, named))
        return None

    def may_fetch(self, url: str) -> bool:
        kind = _kind_of(url)
        needed = Reach.ANY_HOST if kind == "remote" else Reach.THIS_MACHINE
        return kind is not None and self._reach >= needed

    def fetch(self, url: str, named_map: str | None) -> Bundle | None:
        """None if it has no map. `named_map` is the one that Firefox saw, if it tells."""
        try:
            script = self._get(url, url, LARGEST_SCRIPT)
        except Unusable:
            if named_map is None:  # nothing says that it has a map to miss
                return None
            raise
        if not (named := named_map or _named_map(script)):
            return None
        if named.startswith("data:"):
            return Bundle(script, _inline(_named_map(script) or named), url)
        map_url = urljoin(url, named)
        return Bundle(script, self._get(map_url, url, LARGEST_MAP), map_url)

    def _get(self, url: str, script_url: str, limit: int) -> bytes:
        self._check_allowed(url, script_url)
        parts = urlsplit(url)
        if parts.scheme == "file":
            return _read_file(Path(urllib.request.url2pathname(parts.path)), limit)
        if parts.netloc in self._silent_hosts:
            raise Unusable(f"{parts.netloc} does not answer")
        finder = self

        class CheckedRedirects(urllib.request.HTTPRedirectHandler):
            def redirect_request(self, *arguments: Any, **keywords: Any) -> Any:
                request = super().redirect_request(*arguments, **keywords)
                if request:
                    finder._check_allowed(request.full_url, script_url)
                return request

        proxies: dict[str, str] | None = {} if _kind_of(url) == "loopback" else None
        opener = urllib.request.build_opener(urllib.request.ProxyHandler(proxies), CheckedRedirects)
        try:
            with opener.open(url, timeout=_SECONDS) as response:
                return b"".join(_chunks(response, url, limit))
        except urllib.error.HTTPError as error:
            error.close()
            raise Unusable(f"{url} gave HTTP {error.code}") from None
        except (OSError, http.client.HTTPException) as error:
            self._silent_hosts.add(parts.netloc)
            reason = getattr(error, "reason", error)
            raise Unusable(f"{parts.netloc} does not answer ({reason})") from None

    def _check_allowed(self, url: str, script_url: str) -> None:
        kind = _kind_of(url)
        if kind == "remote" and self._reach < Reach.ANY_HOST:
            raise Unusable(f"{url} is on another host, which only --symbolicate asks")
        if kind not in ("remote", _kind_of(script_url)):
            raise Unusable(f"it may not lead to {url}")


def _kind_of(url: str) -> str | None:
    """One of "file", "loopback" and "remote". None if it cannot be fetched."""
    parts = urlsplit(url)
    host = parts.hostname or ""
    if parts.scheme == "file" and not host:
        return "file"
    if parts.scheme not in ("http", "https") or not host:
        return None
    try:
        address = ipaddress.ip_address(host)
        is_loopback = address.is_loopback or address.is_unspecified
    except ValueError:
        is_loopback = host == "localhost" or host.endswith(".localhost")
    return "loopback" if is_loopback else "remote"


def _chunks(response: http.client.HTTPResponse, url: str, limit: int) -> Iterator[bytes]:
    size, deadline = 0, monotonic() + _SECONDS
    _check_size(url, response.length or 0, limit)
    while chunk := response.read1(1 << 20):
        size += len(chunk)
        _check_size(url, size, limit)
        if monotonic() > deadline:
            raise TimeoutError(f"a file took over {_SECONDS:g} s")
        yield chunk


def _read_file(path: Path, limit: int) -> bytes:
    if not os.path.isfile(path):
        raise Unusable(f"there is no file {path}")
    try:
        _check_size(str(path), path.stat().st_size, limit)
        return path.read_bytes()
    except OSError as error:
        raise Unusable(f"{path} cannot be read ({error.strerror})") from None


def _check_size(name: str, size: int, limit: int) -> None:
    if size > limit:
        raise Unusable(f"{name} is above the limit of {format_bytes(limit)}")


def _named_map(script: bytes) -> str | None:
    """The last comment counts."""
    found: list[bytes] = _MAP_COMMENT.findall(script)
    return found[-1].decode(errors="replace") if found else None


def _inline(data_url: str) -> bytes:
    with urllib.request.build_opener().open(data_url) as response:
        text: bytes = response.read()
    return text
