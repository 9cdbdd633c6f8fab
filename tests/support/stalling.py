"""A real Firefox whose parent or tab stalls on command, and a `watch` beside it."""

import contextlib
import http.server
import json
import queue
import re
import signal
import subprocess
import threading
import time

import psutil

from profctl.firefox.devtools_console import Console
from support.firefox import launch
from support.kernel import need_perf
from support.processes import PROFCTL, PROGRAMS, running, until

STALLS = ("spinInTab", "blockInTab", "spinInParent", "blockInParent")
_SPIN = "for (const end = Date.now() + ms; Date.now() < end; );"
# In a futex, just as an idle thread is. The profiler's signal interrupts it.
_BLOCK = """
  const {ctypes} = ChromeUtils.importESModule("resource://gre/modules/ctypes.sys.mjs");
  const words = ctypes.long.array(4), end = Date.now() + ms, libc = ctypes.open("libc.so.6");
  const wait = libc.declare("sem_timedwait", ctypes.default_abi, ctypes.int, words, words);
  const until = words([Math.floor(end / 1000), end % 1000 * 1e6, 0, 0]);
  while (Date.now() < end) wait(words(), until);"""
_TIMED = """(function () {{
  function {name}(ms) {{ {body} }}
  const {{setTimeout}} = ChromeUtils.importESModule("resource://gre/modules/Timer.sys.mjs");
  setTimeout(() => {{
    const start = Date.now();
    {name}({ms});
    dump("{name} took " + (Date.now() - start) + "\\n");
  }}, 50);  // after the console has answered
}})()"""
_BROWSER = 'Services.wm.getMostRecentWindow("navigator:browser")'
_TAB = f"{_BROWSER}.gBrowser.browsers.findLast(each => each.currentURI.scheme == 'http')"
_IN_TAB = f"""code => {_TAB}.messageManager
  .loadFrameScript("data:," + encodeURIComponent(code), false)"""
_TAB_PID = f"() => {_TAB}.frameLoader.remoteTab.osPid"
_OPEN = f"""url => {{
  const triggeringPrincipal = Services.scriptSecurityManager.getSystemPrincipal();
  const {{gBrowser}} = {_BROWSER};
  gBrowser.selectedTab = gBrowser.addTab(url, {{triggeringPrincipal}});
  if (gBrowser.tabs.length > 4) gBrowser.removeTab(gBrowser.tabs[1]);
}}"""


class _Site(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path.startswith("/slow?"):  # as slow as the page asked for
            time.sleep(int(self.path.removeprefix("/slow?")) / 1000)
        self.send_response(200)
        is_orders = self.path == "/orders"
        self.send_header("Content-Type", "text/event-stream" if is_orders else "text/html")
        self.end_headers()
        if not is_orders:
            page = "ordinary_page.html" if self.path == "/ordinary" else "stalling_page.html"
            self.wfile.write((PROGRAMS / page).read_bytes())
            return
        self.server.pages.append(orders := queue.Queue())
        with contextlib.suppress(OSError):
            while order := orders.get():
                self.wfile.write(f"data: {json.dumps(order)}\n\n".encode())

    def log_message(self, *_):
        pass


class Staller:
    def __init__(self, firefox, server):
        self.firefox, self.pid, self._server = firefox, firefox.pid, server
        until(lambda: server.pages, "the page to listen")
        self.console = Console(str(firefox.socket), 60)
        self.tab = self.console.call(_TAB_PID)

    def begin(self, name, argument):
        if name not in STALLS[1:]:
            self._server.pages[-1].put([name, argument])
            return
        code = _TIMED.format(name=name, ms=argument, body=_SPIN if "spin" in name else _BLOCK)
        self.console.call(_IN_TAB, code) if "Tab" in name else self.console.call(f"() => {code}")

    def do(self, name, argument, until_said=None):
        """Returns the milliseconds that it took, by Firefox's own clock."""

        def times():
            return re.findall(rf"{until_said or name} took ([\d.]+)", self.firefox.log)

        earlier = len(times())
        self.begin(name, argument)
        return float(until(lambda: times()[earlier:], name, 120)[0])

    def pid_of(self, name):
        return self.tab if "Tab" in name else self.pid

    def await_profiler(self, name):
        """With signals, Firefox begins anew after each capture, and names no script until then."""
        pid = self.pid_of(name)
        until(lambda: "SamplerThread" in self.firefox.thread_names(pid), "Firefox's profiler")

    def browse(self, host, path="ordinary"):
        self.console.call(_OPEN, f"http://{host}:{self._server.server_port}/{path}")

    def open_another_site(self):
        pages = len(self._server.pages)
        self.browse("localhost", "")
        until(lambda: len(self._server.pages) > pages, "the new tab")
        earlier = self.tab
        until(lambda: self.console.call(_TAB_PID) != earlier, "the parent to know of it")
        self.tab = self.console.call(_TAB_PID)

    def signal_tab(self, number):
        assert psutil.Process(self.tab) in psutil.Process(self.pid).children(recursive=True)
        psutil.Process(self.tab).send_signal(number)


@contextlib.contextmanager
def stalling_firefox(version=157, **options):
    prefs = {"security.allow_parent_unrestricted_js_loads": True, "dom.max_script_run_time": 0}
    prefs |= {"network.dns.disabled": False, "network.dns.native-is-localhost": True}
    prefs |= {"network.proxy.no_proxies_on": ".test"}
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), _Site) as server:
        server.pages = []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/"
        try:
            with launch(version, devtools=True, page=url, prefs=prefs, **options) as firefox:
                staller = Staller(firefox, server)
                with staller.console:
                    yield staller
        finally:
            server.shutdown()
            for orders in server.pages:
                orders.put(None)


class Watch:
    def __init__(self, process):
        self.process, self.captures, self.remarks = process, [], []
        lines = ((self.captures, map(json.loads, process.stdout)), (self.remarks, process.stderr))
        self._readers = [threading.Thread(target=into.extend, args=[each]) for into, each in lines]
        for reader in self._readers:
            reader.start()
        self._taken = 0
        until(lambda: "Watching" in self.said or process.poll() is not None, "watch to begin")
        assert process.poll() is None, self.said

    @property
    def said(self):
        return "".join(self.remarks)

    def next(self, timeout=60):
        wanted = f"a capture after {[each['cause'] for each in self.captures]}: {self.said}"
        until(lambda: len(self.captures) > self._taken, wanted, timeout)
        self._taken += 1
        return self.captures[self._taken - 1]

    def next_in(self, function):
        """Firefox has stalls of its own as it launches, which this passes over."""
        while (found := self.next())["stall"]["function"] != function:
            pass
        return found

    def finish(self, interrupt=True, expect=0):
        """Returns the captures that were not taken yet."""
        if interrupt:
            self.process.send_signal(signal.SIGINT)
        self.process.wait(120)
        for reader in self._readers:
            reader.join()
        assert self.process.returncode == expect, self.said
        return self.captures[self._taken :]


@contextlib.contextmanager
def watching(pid, *flags, folder="captures", prefix=()):
    if "perf" in flags:
        need_perf()
    command = [*prefix, *PROFCTL, "watch", pid, "-o", folder, "--json", *flags]
    with running(command, handshake=False, stderr=subprocess.PIPE) as process:
        yield Watch(process)
