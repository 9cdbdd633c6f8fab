"""`profctl open`."""

import os
import signal
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from profctl.cli import analysis_options, options, output
from profctl.remarks import Remarks
from profctl.system.waiting import DEFAULT_TIMEOUT

if TYPE_CHECKING:
    from profctl.render.viewer.server import ViewerServer

VIEWER = "https://profiler.firefox.com"


def command(
    file: analysis_options.ProfileFile,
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
    symbol_dirs: analysis_options.SymbolDirs = None,
    symbol_servers: analysis_options.SymbolServers = None,
    debuginfod: analysis_options.Debuginfod = None,
    offline: analysis_options.Offline = False,
    cache_limit: analysis_options.CacheLimit = None,
    timeout: options.Timeout = DEFAULT_TIMEOUT,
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
    from profctl.formats.files import load
    from profctl.render.viewer.server import ViewerServer

    remarks = output.ShownRemarks()
    resolver = analysis_options.make_resolver(
        remarks, symbol_dirs, symbol_servers, debuginfod, offline, cache_limit, timeout
    )
    with ViewerServer(load(file, remarks), resolver, viewer or _usual_viewer(), port) as server:
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with suppress(KeyboardInterrupt):
            if json:
                urls = ("url", "profile_url", "symbol_server_url")
                output.print_json({key: getattr(server, key) for key in urls} | remarks.as_json())
            else:
                output.print_line(server.url)
            _serve(server, file, not no_browser)


def show(path: Path) -> None:
    """`--open`: serve until Ctrl-C. The URL goes to stderr, as stdout has the command's result."""
    from profctl.formats.files import load
    from profctl.render.viewer.server import ViewerServer

    remarks = output.ShownRemarks()
    resolver = analysis_options.make_resolver(remarks)
    with ViewerServer(load(path, remarks), resolver, _usual_viewer()) as server:
        for number in (signal.SIGINT, signal.SIGTERM):  # the command may have had its own use
            signal.signal(number, signal.default_int_handler)
        with suppress(KeyboardInterrupt):
            output.remark(server.url)
            _serve(server, path, browser=True)


def _usual_viewer() -> str:
    return os.environ.get("PROFCTL_VIEWER") or VIEWER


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
