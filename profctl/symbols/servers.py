"""Asks symbolication servers, and downloads from Breakpad symbol servers and debuginfod."""

import gzip
import http.client
import logging
import os
import time
import urllib.error
import urllib.request
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, urlsplit

from profctl import __version__
from profctl.errors import BadInput
from profctl.profile.libraries import Library
from profctl.remarks import Remarks
from profctl.settings.units import format_bytes
from profctl.symbols import api
from profctl.symbols.symbol import Symbol
from profctl.system.waiting import DEFAULT_TIMEOUT

MOZILLA_FILES = "https://symbols.mozilla.org"
MOZILLA_API = "https://symbolication.services.mozilla.com"
ATTEMPTS = 3
PATIENT_TIMEOUT = 120.0  # debuginfod and the API are silent while they fetch a large file
_LARGEST_ANSWER = 1 << 30
_GIVE_UP_AFTER = 2  # libraries in a row, for a server that answers but keeps failing
_HEADERS = {"User-Agent": f"profctl/{__version__}", "Accept-Encoding": "gzip"}
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Server:
    url: str
    is_debuginfod: bool = False

    def __post_init__(self) -> None:
        check_url(self.url, "a symbol server")

    @property
    def api_url(self) -> str:
        return MOZILLA_API if self.url.rstrip("/") == MOZILLA_FILES else self.url

    def file_url(self, library: Library) -> str | None:
        if not self.is_debuginfod:
            return f"{self.url.rstrip('/')}/{quote(library.breakpad_path)}"
        if library.code_id and not library.debug_name.endswith(".pdb"):
            return f"{self.url.rstrip('/')}/buildid/{library.code_id}/debuginfo"
        return None


def choose_servers(
    symbol_servers: Sequence[str] | None, debuginfod: Sequence[str] | None, remarks: Remarks
) -> list[Server]:
    """Each list wins over its variable, and an empty URL means no server of that kind."""
    usual = os.environ.get("PROFCTL_SYMBOL_SERVERS", MOZILLA_FILES).split()
    servers = [Server(url) for url in symbol_servers or usual if url]
    servers += [Server(url, is_debuginfod=True) for url in debuginfod or () if url]
    if debuginfod:
        return servers
    for url in os.environ.get("DEBUGINFOD_URLS", "").split():
        try:
            if not url.startswith("ima:"):  # how elfutils is to check the next server's files
                servers.append(Server(url, is_debuginfod=True))
        except BadInput:  # other tools share the variable, and accept more in it
            remarks.note(f"Skipping '{url}' in DEBUGINFOD_URLS: it is not a plain HTTP URL.")
    return servers


def check_url(url: str, what: str) -> None:
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or not (url.isascii() and url.isprintable()) or set(url) & set(" ?#@"):
        raise BadInput(
            f"'{url}' is not the URL of {what}.",
            "Write it as https://host[:port][/path], without a query or a user name.",
        )


class _DownloadFailed(Exception):
    def __init__(self, reason: str, retry: bool = True, unreachable: bool = False) -> None:
        super().__init__(reason)
        self.retry, self.unreachable = retry, unreachable


class Downloader:
    """A server's failure is a warning, and the next server gets its turn."""

    def __init__(self, servers: Sequence[Server], timeout: float | None, remarks: Remarks) -> None:
        self.servers = servers
        self._failures = dict.fromkeys(servers, 0)
        self._without_api = {server for server in servers if server.is_debuginfod}
        self._timeout = timeout
        self._remarks = remarks

    def ask(self, server: Server, query: api.Query) -> dict[Library, dict[int, Symbol]]:
        """The names of just these addresses, for the libraries that the server's API knows."""
        query = {  # the API takes addresses of 32 bits
            library: [address for address in addresses if 0 <= address < 1 << 32]
            for library, addresses in query.items()
        }
        if server in self._without_api or not query:
            return {}
        url = f"{server.api_url.rstrip('/')}/symbolicate/v5"
        self._remarks.progress(f"Asking {server.api_url.partition('//')[2]} for names")
        _log.debug("POST %s", url)
        headers = _HEADERS | {"Content-Type": "application/json"}
        request = urllib.request.Request(url, api.request(query), headers)
        try:
            with urllib.request.urlopen(request, timeout=self._timeout or PATIENT_TIMEOUT) as reply:
                return api.parse(query, _unpacked(reply).read(_LARGEST_ANSWER))
        except (http.client.HTTPException, EOFError, zlib.error, OSError, ValueError) as error:
            _log.debug("%s: %s", url, error)
            self._without_api.add(server)
            if server.api_url != server.url:  # any other may be only a store of files
                self._remarks.note(f"{url} gave no names ({error}), so files are downloaded.")
            return {}

    def fetch(self, server: Server, library: Library, target: Path, max_bytes: int) -> bool:
        """Whether the server's file for `library` is now whole at `target`."""
        url = server.file_url(library)
        if url is None or self._failures[server] >= _GIVE_UP_AFTER:
            return False
        import tenacity

        timeout = self._timeout or (PATIENT_TIMEOUT if server.is_debuginfod else DEFAULT_TIMEOUT)
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(lambda e: isinstance(e, _DownloadFailed) and e.retry),
            stop=tenacity.stop_after_attempt(ATTEMPTS),
            wait=tenacity.wait_exponential(multiplier=0.25, exp_base=4),
            before_sleep=tenacity.before_sleep_log(_log, logging.DEBUG),
            reraise=True,
        )
        try:
            found = retrying(self._download, url, library.name, target, max_bytes, timeout)
        except _DownloadFailed as failure:
            if failure.unreachable:
                self._failures[server] += _GIVE_UP_AFTER
            elif failure.retry:  # any other failure is this file's, and not the server's
                self._failures[server] += 1
            rest = "; not asking it again" if self._failures[server] >= _GIVE_UP_AFTER else ""
            self._remarks.warn(f"No symbols for {library.name} from {server.url}: {failure}{rest}.")
            return False
        self._failures[server] = 0
        return found

    def _download(self, url: str, name: str, target: Path, max_bytes: int, timeout: float) -> bool:
        self._remarks.progress(f"Asking for symbols: {name}")
        _log.debug("GET %s", url)
        request = urllib.request.Request(url, headers=_HEADERS)
        try:
            with urllib.request.urlopen(request, timeout=timeout) as response:
                self._receive(response, name, target, max_bytes)
        except urllib.error.HTTPError as error:
            error.close()
            if error.code in (404, 410):
                return False
            is_transient = error.code >= 500 or error.code in (408, 429)
            raise _DownloadFailed(f"it answered HTTP {error.code}", retry=is_transient) from None
        except urllib.error.URLError as error:
            raise _DownloadFailed(
                f"it cannot be reached ({error.reason})", unreachable=True
            ) from None
        except TimeoutError:
            raise _DownloadFailed(f"it sent nothing for {timeout:g} s (--timeout)") from None
        except (http.client.HTTPException, EOFError, zlib.error, OSError, ValueError) as error:
            if (
                isinstance(error, OSError)
                and error.strerror
                and not isinstance(error, ConnectionError)
            ):
                raise _DownloadFailed(f"the download failed ({error.strerror})") from None
            raise _DownloadFailed("the download was cut short") from None
        return True

    def _receive(
        self, response: http.client.HTTPResponse, name: str, target: Path, max_bytes: int
    ) -> None:
        total, body = response.length, _unpacked(response)
        written, shown_at, last_chunk = 0, 0.0, b""
        with open(target, "wb") as file:
            while chunk := body.read1(1 << 20):
                written += file.write(chunk)
                last_chunk = chunk
                if max(written, total or 0) > max_bytes:
                    reason = f"the file is above the --cache-limit of {format_bytes(max_bytes)}"
                    raise _DownloadFailed(reason, retry=False)
                if time.monotonic() > shown_at + 0.1:
                    shown_at = time.monotonic()
                    share = f" ({1 - (response.length or 0) / total:.0%})" if total else ""
                    self._remarks.progress(f"Downloading {name}: {format_bytes(written)}{share}")
        # Where the server gave no length, a text file's last byte is the only sign of a cut.
        unmeasured_text = total is None and response.url.endswith(".sym")
        if response.length or (unmeasured_text and not last_chunk.endswith(b"\n")):
            raise EOFError


def _unpacked(response: http.client.HTTPResponse) -> "gzip.GzipFile | http.client.HTTPResponse":
    is_packed = response.headers.get("Content-Encoding") == "gzip"
    return gzip.GzipFile(fileobj=response) if is_packed else response
