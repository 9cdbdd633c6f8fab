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
from profctl.cli.read.analysis_options import ProfileFile, SymbolFlags
from profctl.remarks import Remarks
from profctl.settings.units import format_bytes

if TYPE_CHECKING:
    from profctl.render.viewer.server import ViewerServer

VIEWER = "https://profiler.firefox.com"
LARGEST_FOR_BROWSERS = 512 << 20  # the longest string that Chrome can hold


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
    from profctl.formats.reading import Source
    from profctl.render.viewer.contents import Contents
    from profctl.render.viewer.server import ViewerServer

    resolver, contents = symbols.resolver(path, remarks), Contents.of(Source(path, remarks))
    if (size := sum(map(len, contents.pieces))) > LARGEST_FOR_BROWSERS:
        remarks.warn(
            f"The profile is {format_bytes(size)} unpacked. Above "
            f"{format_bytes(LARGEST_FOR_BROWSERS)}, a browser loads it slowly, or not at all."
        )
    return ViewerServer(
        contents, resolver, viewer or os.environ.get("PROFCTL_VIEWER") or VIEWER, port
    )


def _serve(server: "ViewerServer", path: Path, browser: bool) -> None:
    output.remark(f"Serving {path} to this machine only. Ctrl-C stops.")
    output.remark("Safari cannot load it from here. BROWSER=firefox chooses another browser.")
    output.remark(f"Or load the file by hand: drag it onto {server.viewer_origin}")
    if browser:  # in a thread, because some launchers return only when the browser quits
        arguments = (server.launch_url, server.remarks)
        threading.Thread(target=_launch, args=arguments, daemon=True).start()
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
