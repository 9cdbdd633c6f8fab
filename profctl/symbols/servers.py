"""Asks symbolication servers, and downloads from Breakpad symbol servers and debuginfod."""

import email.utils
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
from typing import TYPE_CHECKING
from urllib.parse import quote, urlsplit

from profctl import __version__
from profctl.errors import BadInput
from profctl.profile.libraries import Library
from profctl.remarks import Remarks
from profctl.settings.units import format_bytes
from profctl.symbols import api
from profctl.symbols.symbol import Symbol
from profctl.system.waiting import DEFAULT_TIMEOUT

if TYPE_CHECKING:
    import tenacity

MOZILLA_FILES = "https://symbols.mozilla.org"
MOZILLA_API = "https://symbolication.services.mozilla.com"
ATTEMPTS = 3
API_ATTEMPTS = 5  # more, since what comes next may be a download of 1 GB
PATIENT_TIMEOUT = 120.0  # debuginfod is silent while it fetches a large file
API_TIMEOUT = 300.0  # what Mozilla's API allows itself for a request
_LONGEST_WAIT = 300.0  # that a server may ask for
_BUSY = (408, 429, 502, 503, 504)  # statuses that pass, whatever the server is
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


class _RequestFailed(Exception):
    def __init__(self, reason: str, retry: bool = True, unreachable: bool = False) -> None:
        super().__init__(reason)
        self.retry, self.unreachable = retry, unreachable
        self.retry_after = 0.0  # seconds
        self.may_lack_api = False  # it is what a store of files would answer to a request for names

    @classmethod
    def of(cls, error: urllib.error.HTTPError) -> "_RequestFailed":
        error.close()
        wait = _seconds_to_wait(error.headers.get("Retry-After", ""))
        reason = f"it answered HTTP {error.code}"
        if wait > _LONGEST_WAIT:
            failure = cls(f"{reason}, and asks for a wait of {wait:,.0f} s", retry=False)
        else:
            failure = cls(reason, retry=error.code >= 500 or error.code in (408, 429))
        failure.retry_after = wait
        return failure


def _seconds_to_wait(retry_after: str) -> float:
    """The header has a number of seconds, or a date."""
    if retry_after.strip().isdecimal():
        return float(retry_after)
    try:
        return email.utils.parsedate_to_datetime(retry_after).timestamp() - time.time()
    except (ValueError, OverflowError):
        return 0.0


def _retrying(attempts: int) -> "tenacity.Retrying":
    """It waits longer each time, and at least as long as the server asks."""
    import tenacity

    backoff = tenacity.wait_exponential(multiplier=0.25, exp_base=4)

    def wait(state: tenacity.RetryCallState) -> float:
        failure = state.outcome.exception() if state.outcome else None
        asked = failure.retry_after if isinstance(failure, _RequestFailed) else 0.0
        return max(asked, backoff(state))

    return tenacity.Retrying(
        retry=tenacity.retry_if_exception(lambda e: isinstance(e, _RequestFailed) and e.retry),
        stop=tenacity.stop_after_attempt(attempts),
        wait=wait,
        before_sleep=tenacity.before_sleep_log(_log, logging.DEBUG),
        reraise=True,
    )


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
        url = f"{server.api_url.rstrip('/')}/symbolicate/v5"
        # Any other server may be only a store of files, whose errors mean that it has no API.
        is_known_api = server.api_url != server.url
        found: dict[Library, dict[int, Symbol]] = {}
        batches = [] if server in self._without_api else api.batches(query)
        for number, batch in enumerate(batches):
            self._remarks.progress(f"Asking {server.api_url.partition('//')[2]} for names")
            try:
                answers = _retrying(API_ATTEMPTS)(self._post, url, batch, is_known_api)
            except _RequestFailed as failure:
                self._without_api.add(server)
                if failure.retry_after > _LONGEST_WAIT:  # a download would burden it even more
                    self._failures[server] = _GIVE_UP_AFTER
                    self._remarks.warn(f"{url} gave no names ({failure}). Try again later.")
                elif is_known_api or not failure.may_lack_api:
                    self._remarks.warn(
                        f"{url} gave no names ({failure}), so whole symbol files are downloaded. "
                        "Firefox's can be 1 GB; press Ctrl-C if you would rather try again later."
                    )
                unfinished = {library for rest in batches[number:] for library in rest}
                return {library: found[library] for library in found.keys() - unfinished}
            is_known_api = True
            for library, symbols in answers.items():
                found.setdefault(library, {}).update(symbols)
        return found

    def _post(
        self, url: str, query: api.Query, is_known_api: bool
    ) -> dict[Library, dict[int, Symbol]]:
        """The API asks its clients to try again after 429, 5xx, or an answer that is not JSON.

        A timeout passes too: the API goes on loading the library, and then has it at hand.
        """
        _log.debug("POST %s", url)
        headers = _HEADERS | {"Content-Type": "application/json"}
        request = urllib.request.Request(url, api.request(query), headers)
        timeout = self._timeout or API_TIMEOUT
        too_slow = _RequestFailed(f"it sent nothing for {timeout:g} s")
        try:
            with urllib.request.urlopen(request, timeout=timeout) as reply:
                return api.parse(query, _unpacked(reply).read(_LARGEST_ANSWER))
        except urllib.error.HTTPError as error:
            failure = _RequestFailed.of(error)
            failure.may_lack_api = not failure.retry or error.code == 501
            failure.retry &= is_known_api or error.code in _BUSY
        except urllib.error.URLError as error:
            # Without a network, every attempt would fail at once, and only the waits would remain.
            failure = _RequestFailed(f"it cannot be reached: {error.reason}", retry=False)
            if isinstance(error.reason, TimeoutError):
                failure = too_slow
        except TimeoutError:
            failure = too_slow
        except (http.client.HTTPException, EOFError, zlib.error, OSError, ValueError) as error:
            failure = _RequestFailed(str(error), retry=is_known_api)
            failure.may_lack_api = isinstance(error, ValueError)  # it answered with a page
        raise failure

    def fetch(self, server: Server, library: Library, target: Path, max_bytes: int) -> bool:
        """Whether the server's file for `library` is now whole at `target`."""
        url = server.file_url(library)
        if url is None or self._failures[server] >= _GIVE_UP_AFTER:
            return False
        timeout = self._timeout or (PATIENT_TIMEOUT if server.is_debuginfod else DEFAULT_TIMEOUT)
        retrying = _retrying(ATTEMPTS)
        try:
            found = retrying(self._download, url, library.name, target, max_bytes, timeout)
        except _RequestFailed as failure:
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
            failure = _RequestFailed.of(error)
            if error.code in (404, 410):
                return False
            raise failure from None
        except urllib.error.URLError as error:
            raise _RequestFailed(
                f"it cannot be reached ({error.reason})", unreachable=True
            ) from None
        except TimeoutError:
            raise _RequestFailed(f"it sent nothing for {timeout:g} s (--timeout)") from None
        except (http.client.HTTPException, EOFError, zlib.error, OSError, ValueError) as error:
            if (
                isinstance(error, OSError)
                and error.strerror
                and not isinstance(error, ConnectionError)
            ):
                raise _RequestFailed(f"the download failed ({error.strerror})") from None
            raise _RequestFailed("the download was cut short") from None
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
                    raise _RequestFailed(reason, retry=False)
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
