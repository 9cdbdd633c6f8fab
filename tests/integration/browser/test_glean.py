"""A throwaway Firefox starts Glean, and sends nothing. Its proxy is a server of the test's."""

import contextlib
import socketserver
import subprocess
import threading
from pathlib import Path

import pytest

from support.firefox import machine_to_itself
from support.processes import PROFCTL, profctl, profctl_json, running, until
from support.saved import SavedProfile
from support.tools import firefox_binary

PING_HOSTS = ("telemetry", "ohttp", "fastly-edge")


@contextlib.contextmanager
def proxy():
    """It notes each request's first line, and forwards nothing."""
    requests = []

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            requests.append(self.rfile.readline().decode(errors="replace"))

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, daemon=True).start()
        prefs = {"type": 1, "failover_direct": "false", "allow_bypass": "false"}
        for scheme in ("http", "ssl"):
            prefs |= {scheme: "127.0.0.1", f"{scheme}_port": server.server_address[1]}
        flags = [f"--pref=network.proxy.{name}={value}" for name, value in prefs.items()]
        yield [*flags, "--pref=network.dns.disabled=true", "--pref=network.trr.mode=5"], requests
        server.shutdown()


def pings_of_a_launch(is_done, *prefs):
    def pings():
        return [line for line in requests if any(host in line for host in PING_HOSTS)]

    with machine_to_itself(), proxy() as (offline, requests):
        flags = ["--preset", "glean", "--fresh-profile", "-o", "launch.json", *offline, *prefs]
        command = [*PROFCTL, "run", *flags, "--", firefox_binary(157), "--headless"]
        with running(command, handshake=False, stderr=subprocess.DEVNULL) as run:
            until(lambda: is_done(pings()), "Glean", 120)
            run.terminate()
            assert run.wait() == 0
    assert requests, "Firefox did not use the proxy"
    return pings()


def has_uploaded(_):
    profctl("capture", "-o", "so-far.json", "--force", "--no-symbols", expect=None)
    threads = SavedProfile("so-far.json").threads if Path("so-far.json").exists() else ()
    return any(each["name"] == "glean.upload" and each["unregisterTime"] for each in threads)


def test_glean_is_caught_at_work_and_its_pings_go_nowhere():
    assert pings_of_a_launch(has_uploaded) == []
    report = profctl_json("report", "launch.json", "--threads", "glean")
    by_name = {thread["name"]: thread for thread in reversed(report["threads"])}
    assert by_name["glean.init"]["cpu_ms"] > 0
    dispatcher = by_name["glean.dispatcher"]
    assert dispatcher["bytes_written"] > 0
    assert any("::" in each["name"] for each in dispatcher["activity"]["preceded_by"])
    phases = [phase["name"] for phase in report["glean"]["phases"]]
    assert phases[:2] == ["waiting_for_init", "init"]


@pytest.mark.release
def test_the_proxy_would_see_a_ping():
    assert pings_of_a_launch(bool, "--pref=telemetry.fog.test.localhost_port=0")
