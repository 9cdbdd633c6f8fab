"""Firefox's DevTools protocol, as far as running JavaScript in the parent process.

Each packet is a length, a colon and JSON, and is addressed to an "actor" in Firefox. Connecting
asks the root actor for the parent process's console actor. A call is evaluated there, inside a
wrapper that returns one string: "=" and the result, or "!" and the error. Firefox sends a long
string as a handle, from which the text is fetched in chunks.
"""

import json
import logging
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Any

from profctl.errors import ProfctlError, TimedOut

_LARGEST_PACKET = 64 << 20
_CHUNK = 4 << 20  # characters of a long result in each request
_MOST_TIMEOUTS = 20
_WRAPPER = """(async () => {
  try { return "=" + await (%s)(...JSON.parse(%s)); } catch (error) { return "!" + error; }
})()"""
_log = logging.getLogger(__name__)


class ConsoleError(ProfctlError):
    def __init__(self, what: str) -> None:
        super().__init__(
            f"Firefox's DevTools server {what}.", "Try again, or see `profctl doctor`."
        )


class Console(AbstractContextManager["Console"]):
    """`address` is a unix socket's path, "@" and an abstract name, or a loopback port."""

    def __init__(self, address: str, timeout: float) -> None:
        self.timeout = timeout
        # Seconds of work done. A wait goes on while they mount up, though not for ever.
        self.progress: Callable[[], float] = lambda: 0.0
        self._received = bytearray()
        self._has_greeted = False  # Firefox's prompt holds back only the greeting
        _log.debug("Connecting to DevTools at %s", address)
        self._socket = _connect(address, timeout)
        try:
            self._await("root", "applicationType")
            self._has_greeted = True
            descriptor = self._request("root", "getProcess", "processDescriptor", id=0)
            target = self._request(descriptor["actor"], "getTarget", "process")
            self._actor: str = target["consoleActor"]
        except BaseException as error:
            self.close()
            if isinstance(error, KeyError | TypeError):
                raise ConsoleError("did not offer the parent process") from None
            raise

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._socket.close()

    def call(self, function: str, *arguments: object) -> Any:
        """What a JavaScript function returns. The arguments reach it as data, never as code."""
        _log.debug("DevTools call with %s: %.160s", arguments, " ".join(function.split()))
        as_json = f"async (...all) => JSON.stringify(await ({function})(...all) ?? null)"
        try:
            return json.loads("".join(self.stream(as_json, *arguments)))
        except ValueError:
            raise ConsoleError("gave a result that is not JSON") from None

    def stream(self, function: str, *arguments: object) -> Iterator[str]:
        """The string that a JavaScript function returns, in chunks."""
        text = _WRAPPER % (function, json.dumps(json.dumps(arguments)))
        self._request(self._actor, "evaluateJSAsync", "resultID", text=text, mapped={"await": True})
        packet = self._await(self._actor, "resultID", event="evaluationResult")
        result = packet.get("result")
        match result:
            case str() if result.startswith("="):
                yield result[1:]
            case {"initial": str(head), "length": int(length), "actor": actor} if head[:1] == "=":
                for start in range(1, length, _CHUNK):
                    end = min(start + _CHUNK, length)
                    yield str(self._request(actor, "substring", "substring", start=start, end=end))
            case _:
                reason = str(packet.get("exceptionMessage") or result).lstrip("!")[:300]
                raise ConsoleError(f"could not do it: {reason}")

    def _request(self, actor: str, kind: str, field: str, **fields: object) -> Any:
        body = json.dumps({"to": actor, "type": kind, **fields}).encode()
        try:
            self._socket.settimeout(self.timeout)
            self._socket.sendall(b"%d:%s" % (len(body), body))
        except OSError as error:
            raise ConsoleError(f"closed the connection ({error.strerror or error})") from None
        return self._await(actor, field)[field]

    def _await(self, actor: str, field: str, event: str | None = None) -> dict[str, Any]:
        """Other actors' events are no progress, so they do not put off the timeout."""
        for _ in range(_MOST_TIMEOUTS - 1):
            worked = self.progress()
            try:
                return self._await_once(actor, field, event)
            except TimedOut:
                if self.progress() - worked < self.timeout / 4:
                    raise
        return self._await_once(actor, field, event)

    def _await_once(self, actor: str, field: str, event: str | None) -> dict[str, Any]:
        deadline = time.monotonic() + self.timeout
        while True:
            packet = self._packet(deadline)
            if packet.get("from") != actor:
                continue
            if "error" in packet:
                raise ConsoleError(f"refused: {packet.get('message') or packet['error']}")
            if packet.get("type") == event:
                if field not in packet:
                    raise ConsoleError(f"answered without `{field}`")
                return packet

    def _packet(self, deadline: float) -> dict[str, Any]:
        garbage = ConsoleError("sent something that is not its protocol")
        while (colon := self._received.find(b":", 0, 12)) < 0:
            if self._received and not (self._received.isdigit() and len(self._received) < 12):
                raise garbage
            self._receive(deadline)
        header = self._received[:colon]
        if not header.isdigit() or int(header) > _LARGEST_PACKET:
            raise garbage
        end = colon + 1 + int(header)
        while len(self._received) < end:
            self._receive(deadline)
        try:
            packet = json.loads(self._received[colon + 1 : end])
        except (ValueError, RecursionError):
            raise garbage from None
        if not isinstance(packet, dict):
            raise garbage
        del self._received[:end]
        return packet

    def _receive(self, deadline: float) -> None:
        try:
            if (left := deadline - time.monotonic()) <= 0:
                raise TimeoutError
            self._socket.settimeout(left)
            data = self._socket.recv(1 << 20)
        except TimeoutError:
            if self._has_greeted:
                fix = "Try again with a longer --timeout."
            else:
                fix = "Accept its prompt if one is showing, or try again with a longer --timeout."
            cause = f"Firefox's DevTools server has not answered after {self.timeout:g} s."
            raise TimedOut(cause, fix) from None
        except OSError:
            data = b""
        if not data:
            raise ConsoleError("closed the connection")
        self._received += data


def _connect(address: str, timeout: float) -> socket.socket:
    is_port = address.isdigit()
    connection = socket.socket(socket.AF_INET if is_port else socket.AF_UNIX)
    connection.settimeout(timeout)
    try:
        if is_port:
            connection.connect(("127.0.0.1", int(address)))
        else:
            connection.connect("\0" + address[1:] if address.startswith("@") else address)
    except (OSError, OverflowError) as error:
        connection.close()
        raise ConsoleError(f"cannot be reached at {address} ({error})") from None
    return connection
