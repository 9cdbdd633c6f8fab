"""A real Firefox: offline, in a throwaway home, one at a time."""

import contextlib
import fcntl
import json
import os
import signal
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import psutil

from support import tools
from support.processes import PROGRAMS, kill_tree, running, until
from support.tools import firefox_binary, require

OFFLINE_PREFS = {
    "network.dns.disabled": True,
    "network.proxy.type": 1,
    "network.proxy.http": "127.0.0.1",
    "network.proxy.http_port": 9,
    "network.proxy.ssl": "127.0.0.1",
    "network.proxy.ssl_port": 9,
    "network.proxy.failover_direct": False,
    "network.trr.mode": 5,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "datareporting.healthreport.uploadEnabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "app.update.enabled": False,
    "app.normandy.enabled": False,
    "browser.shell.checkDefaultBrowser": False,
    "browser.aboutwelcome.enabled": False,
    "browser.preonboarding.enabled": False,
    "browser.startup.homepage_override.mstone": "ignore",
    "dom.ipc.processPrelaunch.enabled": False,  # each spare process takes a second to profile
    "browser.dom.window.dump.enabled": True,  # how a page says that it is ready
}
# The quick tier spares each launch this work of Firefox's own, which no test there looks at.
LEAN_PREFS = {
    "browser.newtabpage.enabled": False,
    "browser.newtab.preload": False,
    "browser.newtabpage.activity-stream.feeds.system.topsites": False,
    "browser.newtabpage.activity-stream.feeds.system.topstories": False,
    "browser.startup.homepage.abouthome_cache.enabled": False,
    "browser.pagethumbnails.capturing_disabled": True,
    "browser.safebrowsing.malware.enabled": False,
    "browser.safebrowsing.phishing.enabled": False,
    "browser.urlbar.quicksuggest.enabled": False,
    "browser.translations.enable": False,
    "browser.ml.enable": False,
    "browser.backup.enabled": False,
    "extensions.getAddons.cache.enabled": False,
    "ui.prefersReducedMotion": 1,
}
DEVTOOLS_PREFS = {
    "devtools.debugger.remote-enabled": True,
    "devtools.chrome.enabled": True,
    "devtools.debugger.prompt-connection": False,
}
BUSY_PAGE = (PROGRAMS / "busy_page.html").as_uri()


@dataclass
class Firefox:
    process: subprocess.Popen
    binary: Path
    home: Path
    profile: Path
    socket: Path
    environment: dict

    @property
    def pid(self):
        return self.process.pid

    @property
    def log(self):
        return (self.home / "log").read_text(errors="replace")

    def thread_names(self, child_pid=None):
        names = []
        for path in Path(f"/proc/{child_pid or self.pid}/task").glob("*/comm"):
            with contextlib.suppress(OSError):
                names.append(path.read_text().strip())
        return names


def write_prefs(profile, prefs):
    profile.mkdir(parents=True, exist_ok=True)
    lines = [f"user_pref({json.dumps(k)}, {json.dumps(v)});\n" for k, v in prefs.items()]
    (profile / "user.js").write_text("".join(lines))


@contextlib.contextmanager
def machine_to_itself():
    """Browsers and benchmarks take turns, across test runs too. Nests within one process."""
    if os.environ.get("PROFCTL_DEV_TURN"):
        yield
        return
    descriptor = os.open("/var/tmp", os.O_RDONLY)  # a folder that every user can lock
    try:
        time_limit = signal.setitimer(signal.ITIMER_REAL, 0)  # a test's does not count this wait
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        signal.setitimer(signal.ITIMER_REAL, *time_limit)
        os.environ["PROFCTL_DEV_TURN"] = "1"
        yield
    finally:
        os.environ.pop("PROFCTL_DEV_TURN", None)
        os.close(descriptor)


@contextlib.contextmanager
def launch(
    version,
    *,
    devtools=False,
    prefs=None,
    page=BUSY_PAGE,
    arguments=("--headless",),
    env=None,
    user=None,
    prefix=(),
):
    """Firefox, once `page` has dumped "page ready". `devtools` also starts its server."""
    binary = firefox_binary(version)
    with machine_to_itself(), tempfile.TemporaryDirectory(prefix="fx-") as folder:
        home = Path(folder)
        profile, socket = home / "profile", home / "devtools"
        usual = OFFLINE_PREFS | (LEAN_PREFS if tools.only_quick_tools else {})
        write_prefs(profile, usual | (DEVTOOLS_PREFS if devtools else {}) | (prefs or {}))
        for path in (home, *home.rglob("*")) if user else ():
            os.chown(path, user, user)
        environment = {
            "PATH": os.environ["PATH"],
            "HOME": folder,
            "LANG": "C.UTF-8",
            "MOZ_CRASHREPORTER_DISABLE": "1",
            **(env or {}),
        }
        server = ["--start-debugger-server", socket] if devtools else []
        with open(home / "log", "wb") as log:
            process = subprocess.Popen(
                [*prefix, binary, "--profile", profile, *arguments, *server, page],
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                **({"user": user, "group": user, "extra_groups": []} if user else {}),
            )
        firefox = Firefox(process, binary, home, profile, socket, environment)
        try:
            until(lambda: "page ready" in firefox.log or process.poll() is not None, "the page", 90)
            assert process.poll() is None, firefox.log
            if devtools:
                until(socket.exists, "the DevTools socket")
            yield firefox
        finally:
            _end_session(process.pid)
            process.wait()


@contextlib.contextmanager
def desktop():
    """The variables of a real X server and a real session bus."""
    xvfb = [require("Xvfb"), "-displayfd", 1, "-nolisten", "tcp"]
    bus = [require("dbus-daemon"), "--session", "--nofork", "--print-address"]
    with running(xvfb, False) as display, running(bus, False, stderr=subprocess.DEVNULL) as dbus:
        yield {
            "DISPLAY": f":{display.stdout.readline().strip()}",
            "DBUS_SESSION_BUS_ADDRESS": dbus.stdout.readline().strip(),
        }
        display.terminate()  # so that it removes its socket
        display.wait()


def _end_session(leader):
    # By session id, because a crashed parent leaves orphans.
    for pid in psutil.pids():
        with contextlib.suppress(OSError):
            if os.getsid(pid) == leader:
                kill_tree(pid)
