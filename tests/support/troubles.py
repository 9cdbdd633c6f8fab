"""A recording of a real Firefox with planted faults, and the page's own timings of them."""

import http.server
import json
import threading

import pytest

import profctl as api
from profctl.firefox.devtools_console import Console
from support.firefox import launch
from support.processes import PROGRAMS, profctl, until

SLOW_SERVER_MS, BUSY_PARENT_MS = 600, 400
REFLOWS = 1500
EDGES_MS = 10  # the event around the timed call, and a sample at each end

# On a busy machine, Firefox's own start has longer stalls than the planted ones.
_AWAIT_START = """async () => {
  const init = Services.wm.getMostRecentWindow("navigator:browser").gBrowserInit;
  await (init.idleTasksFinishedPromise ?? init.idleTasksFinished.promise);
}"""
# The page's process asks the parent, which takes its time to answer.
_ASK_PARENT = """async (ms) => {
  const browser = Services.wm.getMostRecentWindow("navigator:browser").gBrowser.selectedBrowser;
  const manager = browser.messageManager;
  manager.addMessageListener("ask", function answerSlowly() {
    for (const end = Date.now() + ms; Date.now() < end; ) for (let i = 0; i < 1e5; i++);
  });
  // Short, as old versions cut a long name of a script.
  const script = "(function askParent(t){sendSyncMessage('ask');" +
    "sendAsyncMessage('took',Date.now()-t)})(Date.now())";
  return new Promise(resolve => {
    manager.addMessageListener("took", message => resolve(message.data));
    manager.loadFrameScript(`data:,${script}`, false);
  });
}"""


class _Site(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        if self.path == "/go":
            self._send(b"go" * server.go.is_set())
            return
        if self.path in ("/slow", "/never"):
            server.closing.wait(SLOW_SERVER_MS / 1000 if self.path == "/slow" else None)
        if not server.closing.is_set():
            self._send(
                (PROGRAMS / "troubled_page.html").read_bytes() if self.path == "/" else b"ok"
            )

    def do_POST(self):
        truth = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self._send(b"")
        self.server.truth = truth

    def _send(self, body):
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def record(version, path, *flags):
    prefs = {"privacy.reduceTimerPrecision": False, "security.allow_unsafe_parent_loads": True}
    prefs["security.allow_parent_unrestricted_js_loads"] = True
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), _Site) as server:
        server.go, server.closing, server.truth = threading.Event(), threading.Event(), None
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/"
        try:
            with launch(version, devtools=True, page=url, prefs=prefs) as firefox:
                with Console(str(firefox.socket), 60) as console:
                    console.call(_AWAIT_START)
                profctl("start", firefox.pid, *flags)
                server.go.set()
                truth = until(lambda: server.truth, "the page's faults")
                with Console(str(firefox.socket), 60) as console:
                    truth["sync"] = console.call(_ASK_PARENT, BUSY_PARENT_MS)
                profctl("stop", firefox.pid, "-o", path)
        finally:
            server.closing.set()
            server.shutdown()
    return truth | {"url": url}


def assert_the_times_are_the_pages_own(recorded):
    truth = recorded.truth
    found = api.load(recorded.path, threads="127.0.0.1")
    stalls = {stall.function: stall for stall in reversed(found.stalls)}
    assert stalls["rebuildIndex"].duration_ms == pytest.approx(truth["hang"], abs=EDGES_MS)
    assert stalls["askParent"].waiting_for.ms == pytest.approx(truth["sync"], rel=0.05)
    [slow] = [each for each in found.requests if each.url.endswith("/slow")]
    # Firefox notes the time after it sends a request, so the server may begin while it is queued.
    at_server = slow.phases_ms["queued"] + slow.phases_ms["ttfb"]
    assert SLOW_SERVER_MS <= at_server <= slow.duration_ms <= truth["slow"]
    assert max(slow.phases_ms, key=slow.phases_ms.get) == "ttfb"
    hang = api.load(recorded.path, during="hang", waits=True).function("rebuildIndex")
    assert hang.total_ms == pytest.approx(truth["hang"], abs=EDGES_MS)
    assert hang.callers[0].name == "timed"
    assert [cost.count for cost in found.costs if cost.kind == "reflow"] == [REFLOWS]
