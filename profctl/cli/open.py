"""`profctl open`."""

import os
import signal
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from profctl.cli import options, output
from profctl.cli.analysis_options import ProfileFile, SymbolFlags
from profctl.remarks import Remarks

if TYPE_CHECKING:
    from profctl.render.viewer.server import ViewerServer

VIEWER = "https://profiler.firefox.com"


@options.expand_groups
def command(
    *,
    file: ProfileFile,
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Only print the URL.")] = False,
    port: Annotated[
        int,
        typer.Option(
            metavar="N",
            min=0,
            max=65535,
            show_default=False,
            help="Listen here. [default: a free port]",
        ),
    ] = 0,
    viewer: Annotated[
        str | None,
        typer.Option(
            metavar="URL", help=f"The Firefox Profiler. [default: $PROFCTL_VIEWER, or {VIEWER}]"
        ),
    ] = None,
    symbols: SymbolFlags,
    json: options.Json = False,
) -> None:
    """Open a profile in the Firefox Profiler.

    Serves the file and its symbols on loopback, behind a random token, until Ctrl-C. The viewer
    runs in your browser; nothing is uploaded.

    \b
    Examples:
      profctl open profile.json.gz
      profctl open profile.json.gz --no-browser --port 8000
    """
    remarks = output.ShownRemarks()
    with _server(file, symbols, remarks, viewer, port) as server, suppress(KeyboardInterrupt):
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        urls = {key: getattr(server, key) for key in ("url", "profile_url", "symbol_server_url")}
        output.print_result(json, urls | remarks.as_json(), server.url)
        _serve(server, file, not no_browser)


def show(path: Path) -> None:
    """`--open`: serve until Ctrl-C. The URL goes to stderr, as stdout has the command's result."""
    with _server(path, SymbolFlags(), output.ShownRemarks()) as server, suppress(KeyboardInterrupt):
        for number in (signal.SIGINT, signal.SIGTERM):  # the command may have had its own use
            signal.signal(number, signal.default_int_handler)
        output.remark(server.url)
        _serve(server, path, browser=True)


def _server(
    path: Path, symbols: SymbolFlags, remarks: Remarks, viewer: str | None = None, port: int = 0
) -> "ViewerServer":
    from profctl.formats.files import load
    from profctl.render.viewer.server import ViewerServer

    resolver = symbols.resolver(remarks)
    viewer = viewer or os.environ.get("PROFCTL_VIEWER") or VIEWER
    return ViewerServer(load(path, remarks), resolver, viewer, port)


def _serve(server: "ViewerServer", path: Path, browser: bool) -> None:
    output.remark(f"Serving {path} to this machine only. Ctrl-C stops.")
    if browser:  # in a thread, because some launchers return only when the browser quits
        threading.Thread(target=_launch, args=(server.url, server.remarks), daemon=True).start()
    server.serve_forever()


def _launch(url: str, remarks: Remarks) -> None:
    import webbrowser

    # Without a display, Python would start a text browser, which cannot run the viewer.
    has_screen = sys.platform != "linux" or any(
        os.environ.get(name) for name in ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")
    )
    with suppress(webbrowser.Error):
        if has_screen and webbrowser.open(url):
            return
    remarks.note("No browser could be started; open the URL yourself.")
