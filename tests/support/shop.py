"""A React app, built for production, served from loopback and used through Marionette.

Marionette's clicks and keys are real input to Firefox, so the page's PerformanceObserver sees them.
"""

import contextlib
import http.server
import json
import os
import shutil
import socket
import struct
import subprocess
import threading
import time
import zlib
from functools import partial

import pytest

from support.firefox import launch
from support.processes import PROGRAMS, profctl, until
from support.tools import NODE, WEB_PACKAGES, require

SOURCES = PROGRAMS / "shop"
_VITE_CONFIG = """export default {
  resolve: { preserveSymlinks: true },
  build: {
    sourcemap: true,
    rollupOptions: { input: "src/main.jsx", output: { entryFileNames: "assets/main.js" } },
  },
};"""
_BUILDS = {
    "esbuild": "esbuild src/main.jsx --bundle --minify --sourcemap --format=esm --jsx=automatic"
    " --preserve-symlinks --outfile=dist/assets/main.js",
    "vite": "vite build",
}
_OTHER_WORK = """
const done = arguments[0];
(async () => {
  const worker = new Worker("/tasks.js");
  await new Promise((resolve) => { worker.onmessage = resolve; worker.postMessage(0); });
  await (await fetch("/redirect/slow/250/moved")).text();
  await fetch("/slow/2000/aborted", { signal: AbortSignal.timeout(300) }).catch(() => {});
  const claimed = new Promise((resolve) => navigator.serviceWorker.oncontrollerchange = resolve);
  await navigator.serviceWorker.register("/service_worker.js");
  await claimed;
  for (const name of ["answered", "passed-on", "left-alone"]) {
    await (await fetch(`/slow/250/${name}`)).text();
  }
})().then(done);
"""
_AFTER_A_PAINT = "requestAnimationFrame(() => setTimeout(arguments[0], 300))"


def build(bundler, folder):
    """Gives the folder to serve."""
    require(WEB_PACKAGES / ".bin" / bundler)
    shutil.copytree(SOURCES, folder)
    (folder / "node_modules").mkdir()  # Vite writes there, so it cannot be a link itself
    for package in WEB_PACKAGES.iterdir():
        (folder / "node_modules" / package.name).symlink_to(package)
    (folder / "vite.config.mjs").write_text(_VITE_CONFIG)
    path = f"{folder}/node_modules/.bin:{NODE}:{os.environ['PATH']}"
    subprocess.run(_BUILDS[bundler].split(), cwd=folder, env={"PATH": path}, check=True)
    for name in ("index.html", "observer.js", "tasks.js", "service_worker.js"):
        shutil.copy(folder / name, folder / "dist")
    return folder / "dist"


def noise_as_png(side=200):
    """A plain image would be no candidate for the largest contentful paint."""

    def chunk(kind, data):
        body = kind + data
        return struct.pack(">I", len(data)) + body + struct.pack(">I", zlib.crc32(body))

    rows = b"".join(b"\0" + os.urandom(side) for _ in range(side))
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, 8, 0, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")


class _Handler(http.server.SimpleHTTPRequestHandler):
    """Also answers /slow/MS/NAME after that time, and /redirect/PATH with a move to /PATH."""

    def do_GET(self):
        path = "/slow/1200/favicon.png" if self.path == "/favicon.ico" else self.path
        _, first, *rest = path.split("/")
        if first == "redirect":
            time.sleep(0.1)
            self._answer(302, "Location", "/" + "/".join(rest), b"")
        elif first == "slow":
            time.sleep(int(rest[0]) / 1000)
            if path.endswith(".png"):
                self._answer(200, "Content-Type", "image/png", noise_as_png())
            else:
                self._answer(200, "Content-Type", "text/css", b"h1 { color: teal }")
        else:
            super().do_GET()

    def _answer(self, status, header, value, body):
        with contextlib.suppress(ConnectionError):
            self.send_response(status)
            self.send_header(header, value)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def served(folder):
    """Gives the folder's URL."""
    handler = partial(_Handler, directory=str(folder))
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


class _Marionette:
    """Each message is its length, a colon and JSON."""

    def __init__(self, connection):
        self._stream = connection.makefile("rwb")
        self._receive()
        self.send("NewSession", capabilities={})

    def _receive(self):
        length = b"".join(iter(lambda: self._stream.read(1) or b":", b":"))
        return json.loads(self._stream.read(int(length)))

    def send(self, command, **parameters):
        text = json.dumps([0, 1, f"WebDriver:{command}", parameters]).encode()
        self._stream.write(b"%d:%s" % (len(text), text))
        self._stream.flush()
        _, _, error, result = self._receive()
        assert error is None, error
        return result.get("value")

    def wait_for(self, script):
        self.send("ExecuteAsyncScript", script=script, args=[])

    def click(self, selector):
        element = self.send("FindElement", using="css selector", value=selector)
        move = {"type": "pointerMove", "x": 0, "y": 0, "origin": element}
        steps = [move, {"type": "pointerDown", "button": 0}, {"type": "pointerUp", "button": 0}]
        self._perform({"type": "pointer", "id": "mouse", "actions": steps})

    def press(self, key):
        steps = [{"type": "keyDown", "value": key}, {"type": "keyUp", "value": key}]
        self._perform({"type": "key", "id": "keyboard", "actions": steps})

    def _perform(self, source):
        self.send("PerformActions", actions=[source])
        self.wait_for(_AFTER_A_PAINT)


@contextlib.contextmanager
def driven(version, devtools=False):
    """Gives a Firefox, and the Marionette that drives it."""
    arguments, prefs = ("--headless", "--marionette"), {"marionette.port": 0}
    blank = (SOURCES / "blank.html").as_uri()
    with launch(
        version, devtools=devtools, prefs=prefs, page=blank, arguments=arguments
    ) as firefox:
        port = firefox.profile / "MarionetteActivePort"
        until(lambda: port.exists() and port.read_text(), "Marionette")
        with socket.create_connection(("127.0.0.1", int(port.read_text()))) as connection:
            yield firefox, _Marionette(connection)


def visit(version, url, output, *flags, devtools=True):
    """Records a load, clicks and a key. Gives what the page's PerformanceObserver saw."""
    with driven(version, devtools) as (firefox, browser):
        profctl("start", firefox.pid, *flags)
        browser.send("Navigate", url=f"{url}/")
        browser.wait_for(_AFTER_A_PAINT)
        for selector in ("#reprice", "#remember", "#search"):
            browser.click(selector)
        browser.press("a")
        browser.wait_for(_OTHER_WORK)
        script = "return JSON.stringify(window.eval('observed'))"
        observed = json.loads(browser.send("ExecuteScript", script=script, args=[]))
        profctl("stop", firefox.pid, "-o", output)
    return observed


def assert_the_times_are_the_pages_own(loaded, observed):
    """Within 20 ms or 5%. Event Timing itself rounds to 8 ms."""

    def about(ms):
        return pytest.approx(ms, abs=20, rel=0.05)

    [load] = loaded.page_loads
    milestones = {key: about(observed[key]) for key in ("fcp_ms", "lcp_ms", "load_ms")}
    assert {key: getattr(load, key) for key in milestones} == milestones
    interactions = observed["interactions"].values()
    slow = [entries for entries in interactions if any(e["duration"] >= 200 for e in entries)]
    assert len(slow) >= 2
    for entries in slow:
        # A press that shares a frame with its click lasts longer, but the click has the handlers.
        longest = max(entries, key=lambda each: each["duration"])
        busiest = max(entries, key=lambda each: each["processingEnd"] - each["processingStart"])
        start = load.start_ms + longest["startTime"]
        found = min(loaded.interactions, key=lambda each: abs(each.start_ms - start))
        assert found.event == busiest["name"]
        assert found.duration_ms == about(longest["duration"])
        handled = busiest["processingEnd"] - longest["startTime"]
        assert found.input_delay_ms + found.handler_ms == about(handled)
        parts = found.input_delay_ms + found.handler_ms + found.rendering_ms
        assert parts == pytest.approx(found.duration_ms, abs=0.01)
