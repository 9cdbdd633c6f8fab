"""A real Firefox that never idles, or that drops frames, and the pages' own counts of that."""

import contextlib
import functools
import http.server
import json
import re
import shutil
import threading
from collections import defaultdict

from profctl.firefox.devtools_console import Console
from support.firefox import launch
from support.processes import PROGRAMS, until

_PREFS = {"privacy.reduceTimerPrecision": False}
_AWAIT_START = """async () => {
  const init = Services.wm.getMostRecentWindow("navigator:browser").gBrowserInit;
  await (init.idleTasksFinishedPromise ?? init.idleTasksFinished.promise);
}"""
_GO_TO = """async (url) => {
  Services.wm.getMostRecentWindow("navigator:browser").openTrustedLinkIn(url, "current");
}"""
_INSTALL = """async (path) => {
  const module = ChromeUtils.importESModule("resource://gre/modules/AddonManager.sys.mjs");
  await module.AddonManager.installTemporaryAddon(await IOUtils.getFile(path));
}"""


class _Site(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@contextlib.contextmanager
def started(version):
    """Firefox once it has finished starting, at the janky page; and the address of that site."""
    site = functools.partial(_Site, directory=PROGRAMS)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), site) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        try:
            page = f"{url}/janky_page.html"
            with launch(version, devtools=True, page=page, prefs=_PREFS) as firefox:
                _call(firefox, _AWAIT_START)
                yield firefox, url
        finally:
            server.shutdown()


def _call(firefox, script, *arguments):
    with Console(str(firefox.socket), 60) as console:
        console.call(script, *arguments)


def keep_awake(firefox, url):
    """Starts a timer in a tab, one in its worker, one in an extension, and a CSS animation."""
    extension = firefox.profile / "extensions/poller"  # where the sandbox lets a process read
    shutil.copytree(PROGRAMS / "waking_extension", extension)
    _call(firefox, _INSTALL, str(extension))
    _call(firefox, _GO_TO, f"{url}/waking_page.html")
    until(lambda: len(wakeups(firefox)) == 4, "each cause to run")


def wakeups(firefox):
    """When each cause ran, in milliseconds since 1970."""
    times = defaultdict(list)
    for cause, time in re.findall(r"^woke (\w+) (\d+)$", firefox.log, re.MULTILINE):
        times[cause].append(int(time))
    return times


def drop_frames(firefox, url, faults):
    """Has the janky page animate with each fault in turn, and gives the times of its frames."""
    earlier = len(firefox.log)
    _call(firefox, _GO_TO, f"{url}/janky_page.html#{','.join(faults)}")
    found = until(lambda: re.search(r"^frames (.*)\n", firefox.log[earlier:], re.M), "the frames")
    return json.loads(found[1])
