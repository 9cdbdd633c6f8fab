"""A stand-in for Mozilla's symbolication API, with the checks of eliot's symbolicate_resource."""

import contextlib
import email.utils
import http.server
import json
import re
import threading
import time

import pytest

from profctl.profile.libraries import Library
from profctl.remarks import Remarks
from profctl.symbols import servers
from profctl.symbols.servers import Downloader, Server

XUL = Library("libxul.so", "libxul.so", "A" * 32 + "0")
KERNEL = Library("[kernel.kallsyms]", "[kernel.kallsyms]", "B" * 32 + "0")
SILENCE = 0  # in place of a status


class Api(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        (job,) = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["jobs"]
        self.server.sizes.append(sum(map(len, job["stacks"])))
        status, headers = self.server.script.pop(0) if self.server.script else (200, {})
        if status == SILENCE:
            self.rfile.read(1)  # until the client hangs up
            return
        if not all(re.fullmatch(r"[A-Za-z0-9_.+{}@<> ~-]*", name) for name, _ in job["memoryMap"]):
            status = 400
        result = {
            "stacks": [[{"function": f"f{at}"} for _, at in stack] for stack in job["stacks"]],
            "found_modules": {"/".join(module): True for module in job["memoryMap"]},
        }
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        is_page = headers.get("Content-Type") == "text/html"
        self.wfile.write(b"<html>" if is_page else json.dumps({"results": [result]}).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def waits(monkeypatch):
    found = []
    monkeypatch.setattr(time, "sleep", found.append)
    return found


@contextlib.contextmanager
def mozilla(monkeypatch, *script):
    """Yields a function that asks it, and the number of addresses in each request."""
    with http.server.HTTPServer(("127.0.0.1", 0), Api) as api:
        api.script, api.sizes = list(script), []
        url = f"http://127.0.0.1:{api.server_port}"
        monkeypatch.setattr(servers, "MOZILLA_API", url)
        monkeypatch.setattr(servers, "MOZILLA_FILES", f"{url}/files")
        server = Server(f"{url}/files")
        threading.Thread(target=api.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield lambda query: Downloader([server], 10, Remarks()).ask(server, query), api.sizes
        finally:
            api.shutdown()


def test_it_is_asked_again_after_the_wait_that_it_names(monkeypatch, waits):
    in_a_minute = email.utils.formatdate(time.time() + 60, usegmt=True)
    script = [(429, {"Retry-After": "7"}), (503, {"Retry-After": in_a_minute})]
    script += [(500, {}), (200, {"Content-Type": "text/html"})]
    with mozilla(monkeypatch, *script) as (ask, sizes):
        assert ask({XUL: [5]})[XUL][5].location.function == "f5"
    assert (len(sizes), waits[0], waits[2:]) == (5, 7, [4, 16])
    assert 4 < waits[1] <= 60


@pytest.mark.parametrize("answer", [(400, {}), (429, {"Retry-After": "86400"})])
def test_what_waiting_cannot_mend_is_not_asked_again(monkeypatch, waits, answer):
    with mozilla(monkeypatch, answer) as (ask, sizes):
        assert (ask({XUL: [5]}), sizes, waits) == ({}, [1], [])


def test_a_server_that_asks_for_a_long_wait_is_not_asked_for_its_files(monkeypatch, tmp_path):
    with mozilla(monkeypatch, (429, {"Retry-After": "600"})):
        server, remarks = Server(servers.MOZILLA_FILES), Remarks()
        downloader = Downloader([server], 10, remarks)
        monkeypatch.setattr(Api, "do_GET", lambda _: asked.append(1), raising=False)
        asked = []
        assert downloader.ask(server, {XUL: [5]}) == {}
        assert not downloader.fetch(server, XUL, tmp_path / "xul.sym", 1 << 20)
    assert asked == [] and "Try again later" in remarks.warnings[0]


@pytest.mark.parametrize("path", ["", "/files"], ids=["any server", "Mozilla's"])
def test_after_a_timeout_it_is_asked_again(monkeypatch, waits, path):
    with mozilla(monkeypatch, (SILENCE, {})) as (_, sizes):
        server, remarks = Server(servers.MOZILLA_API + path), Remarks()
        found = Downloader([server], 0.5, remarks).ask(server, {XUL: [5]})
    assert found[XUL][5].location.function == "f5"
    assert (len(sizes), remarks.warnings) == (1 + len(waits), []) and waits


@pytest.mark.parametrize("path", ["", "/files"], ids=["any server", "Mozilla's"])
@pytest.mark.parametrize("status", [SILENCE, 429, 500, 504])
def test_a_failure_that_may_pass_leads_to_a_download_only_with_a_warning(
    monkeypatch, waits, path, status
):
    with mozilla(monkeypatch, *[(status, {})] * servers.API_ATTEMPTS):
        server, remarks = Server(servers.MOZILLA_API + path), Remarks()
        assert Downloader([server], 0.05, remarks).ask(server, {XUL: [5]}) == {}
    (warning,) = remarks.warnings
    assert "symbol files are downloaded" in warning and "1 GB" in warning


def test_addresses_go_in_batches_without_the_names_that_it_refuses(monkeypatch):
    with mozilla(monkeypatch) as (ask, sizes):
        found = ask({KERNEL: [1], XUL: range(25_000)})
    assert sizes == [10_000, 10_000, 5_000]
    assert (list(found), sorted(found[XUL])) == ([XUL], list(range(25_000)))


def test_a_library_with_half_an_answer_is_left_for_the_download(monkeypatch):
    small = Library("libc.so.6", "libc.so.6", "C" * 32 + "0")
    with mozilla(monkeypatch, (200, {}), (400, {})) as (ask, _):
        assert list(ask({small: [1], XUL: range(15_000)})) == [small]
