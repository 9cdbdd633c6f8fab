"""Serves one profile and its symbols to the Firefox Profiler, on loopback, behind a token.

Every local user can connect to a loopback port, so only the token keeps the profile private. It
must therefore stay out of the browser's command line, which they can all read too. The browser is
started with `launch_url` instead. That redirects to the viewer's URL with the token: only once,
and on Linux only for a connection that this user opened.
"""

import os
import secrets
import socketserver
import string
import sys
from collections.abc import Sequence
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Any
from urllib.parse import quote, urlsplit

import msgspec

from profctl.errors import BadInput
from profctl.render.viewer.contents import Contents
from profctl.render.viewer.symbol_api import SymbolApi
from profctl.symbols.resolver import Resolver
from profctl.symbols.servers import check_url
from profctl.system.loopback import client_user
from profctl.system.privilege import sudo_caller

HOST = "127.0.0.1"
MAX_REQUEST_BYTES = 64 << 20


class ViewerServer(socketserver.ThreadingTCPServer):
    daemon_threads = True
    allow_reuse_address = sys.platform != "win32"  # there it would let two share a port

    def __init__(self, contents: Contents, resolver: Resolver, viewer: str, port: int = 0) -> None:
        check_url(viewer, "a Firefox Profiler")
        self.pieces = contents.pieces
        self.remarks = resolver.remarks
        self.symbols = SymbolApi(
            contents.libraries, contents.symbols, resolver, contents.is_scrubbed
        )
        self.token = secrets.token_urlsafe(24)
        # The viewer as a browser names it in `Origin`.
        parts = urlsplit(viewer.lower())
        usual_port = ":443" if parts.scheme == "https" else ":80"
        self.viewer_origin = f"{parts.scheme}://{parts.netloc.removesuffix(usual_port)}"
        try:
            super().__init__((HOST, port), _Handler)
        except OSError as error:
            raise BadInput(
                f"Cannot listen on port {port}: {error.strerror}.",
                "Choose another --port, or leave it out to get a free one.",
            ) from None
        origin = f"http://{HOST}:{self.server_address[1]}"
        self.launch_path = f"/launch-{secrets.token_urlsafe(12)}"
        self.launch_url = origin + self.launch_path
        self.has_launched = False
        self.symbol_server_url = f"{origin}/{self.token}"
        self.profile_url = f"{self.symbol_server_url}/profile.json"
        source, symbols = (quote(u, safe="") for u in (self.profile_url, self.symbol_server_url))
        self.url = f"{viewer.rstrip('/')}/from-url/{source}/?symbolServer={symbols}{contents.query}"

    def handle_error(self, request: Any, client_address: Any) -> None:
        error = sys.exception()
        if not isinstance(error, ConnectionError | TimeoutError):  # a tab was closed
            self.remarks.warn(f"A request from the viewer failed: {error}")


class _Handler(BaseHTTPRequestHandler):
    server: ViewerServer
    timeout = 60

    def do_GET(self) -> None:
        if self.path == self.server.launch_path:
            self._redirect_to_viewer()
        elif (name := self._route()) == "profile.json":
            self._send(self.server.pieces)
        elif name is not None:
            self._refuse(f"There is no {name} here.", HTTPStatus.NOT_FOUND)

    def do_POST(self) -> None:
        if (name := self._route()) is None:
            return
        symbols = self.server.symbols
        try:
            length = int(self.headers.get("Content-Length", ""))
            if not 0 <= length <= MAX_REQUEST_BYTES:
                raise ValueError(f"the limit is {MAX_REQUEST_BYTES} bytes")
            body = self.rfile.read(length)
            if answer := {"symbolicate/v5": symbols.answer, "source/v1": symbols.source}.get(name):
                self._send([answer(body)])
            elif name == "asm/v1":  # the viewer shows the reason only if the status is OK
                self._refuse("profctl does not disassemble.", HTTPStatus.OK)
            else:
                self._refuse(f"There is no {name} here.", HTTPStatus.NOT_FOUND)
        except (ValueError, RecursionError, msgspec.DecodeError) as error:
            self._refuse(f"Bad request: {error}", HTTPStatus.BAD_REQUEST)

    def do_OPTIONS(self) -> None:
        if self._route() is not None:
            self._send([])

    def _redirect_to_viewer(self) -> None:
        if self.server.has_launched or not self._is_own_user():
            advice = "This link opens once, for its own user. Use the URL that profctl printed"
            self.send_error(HTTPStatus.FORBIDDEN, explain=advice)
            return
        self.server.has_launched = True
        self.send_response(HTTPStatus.SEE_OTHER)
        self.send_header("Location", quote(self.server.url, safe=string.punctuation))
        self.send_header("Cache-Control", "no-store")
        self.send_header("Content-Length", "0")
        self.end_headers()

    def _is_own_user(self) -> bool:
        """Root counts: it can read the file anyway, and it relays connections under WSL."""
        if sys.platform != "linux":
            return True
        user = client_user(self.client_address, self.connection.getsockname())
        return user is not None and user in (os.geteuid(), 0, sudo_caller())

    def _route(self) -> str | None:
        """What follows the token. Without that, answers 404 in a way that no site can read."""
        token, _, name = self.path.partition("?")[0].removeprefix("/").partition("/")
        if secrets.compare_digest(token.encode(), self.server.token.encode()):
            return name
        self.send_error(HTTPStatus.NOT_FOUND)
        return None

    def _refuse(self, reason: str, status: int) -> None:
        self._send([msgspec.json.encode({"error": reason})], status)

    def _send(self, body: Sequence[bytes | memoryview], status: int = HTTPStatus.OK) -> None:
        self.send_response(status)
        for name, value in {
            "Content-Type": "application/json",
            "Content-Length": str(sum(map(len, body))),
            "Cache-Control": "no-store",
            "X-Content-Type-Options": "nosniff",
            "Access-Control-Allow-Origin": self.server.viewer_origin,
            "Access-Control-Allow-Methods": "GET, POST",
            "Access-Control-Allow-Headers": self.headers.get("Access-Control-Request-Headers", "*"),
            "Access-Control-Allow-Private-Network": "true",  # Chrome asks, for a public site
        }.items():
            self.send_header(name, " ".join(value.split()))
        self.end_headers()
        self.wfile.writelines(body)

    def log_message(self, format: str, *args: Any) -> None:
        """The default would print the token with each request."""
