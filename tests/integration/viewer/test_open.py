import json
import signal
import socket
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import pytest

from support import recordings, trimming
from support.firefox import launch
from support.processes import PROFCTL, PROGRAMS, profctl, running, until
from support.profiles import profiler_cli, written
from support.serving import opened, request
from support.symbol_files import serving


@pytest.fixture
def document(library):
    made = library.profile(library.path, "hidden_helper")
    written(made)
    return made


def test_it_serves_one_file_on_loopback_behind_a_token(document):
    with opened() as (urls, child), opened() as (others, _):
        root, _, token = urls["symbol_server_url"].rpartition("/")
        assert len(token) >= 32
        assert token not in others["url"]
        assert urls["url"].startswith(
            "https://profiler.firefox.com/from-url/http%3A%2F%2F127.0.0.1"
        )
        assert json.loads(request(urls["profile_url"])[1]) == document
        Path("secret").write_text("secret")
        for path in (
            "",
            "profile.json",
            "x/profile.json",
            token,
            f"{token}/secret",
            f"{token}/../secret",
        ):
            assert request(f"{root}/{path}")[0] == 404
        assert request(f"{root}/symbolicate/v5", "POST", "{}")[0] == 404
        assert {c.laddr.ip for c in psutil.Process(child.pid).net_connections()} == {"127.0.0.1"}
        child.send_signal(signal.SIGTERM)
        assert child.wait() == 0


def test_the_symbol_api_uses_servers_and_knows_only_the_profiles_libraries(library):
    written(library.profile("/gone/libdemo.so", "hidden_helper"))
    start = library.functions["hidden_helper"][0]
    modules = [["libdemo.so", library.breakpad_id], ["libc.so.6", "A" * 33], ["unused", "B" * 33]]
    job = {"memoryMap": modules, "stacks": [[[0, start + 2], [0, 1], [1, 5], [-1, 5]]]}
    files = {f"/libdemo.so/{library.breakpad_id}/libdemo.so.sym": library.breakpad()}
    with serving(files) as server, opened("--symbol-server", server.url) as (urls, _):
        api = f"{urls['symbol_server_url']}/symbolicate/v5"
        [result] = json.loads(request(api, "POST", json.dumps({"jobs": [job]}))[1])["results"]
        assert [request(api, "POST", body)[0] for body in ("", '{"jobs": 1}')] == [400, 400]
    assert server.requests == list(files)
    assert list(result["found_modules"].values()) == [True, False, None]
    named, *unnamed = result["stacks"][0]
    assert named.pop("line") > 0
    assert named == {
        "frame": 0,
        "module": "libdemo.so",
        "module_offset": hex(start + 2),
        "function": "hidden_helper",
        "function_offset": "0x2",
        "file": "library.c",
    }
    assert ["function" in frame for frame in unnamed] == [False] * 3


@pytest.mark.xdist_group("browser")
def test_a_real_browser_fetches_from_the_viewers_origin_and_from_no_other(document):
    pages = {}
    with serving(pages) as viewer, serving(pages) as stranger:
        with opened("--viewer", viewer.url) as (urls, _):
            pages[urlsplit(urls["url"]).path] = (PROGRAMS / "viewer_page.html").read_bytes()
            elsewhere = urls["url"].replace(viewer.url, stranger.url)
            with launch(157, page=f"{urls['url']}#{elsewhere}") as firefox:
                log = firefox.log
        assert f"{viewer.url} got hidden_helper\n" in log
        assert f"{stranger.url} got TypeError\n" in log


def test_mozillas_importer_resolves_through_it_what_was_left(library):
    """The library is half named first, as on a machine without its debug files."""
    document = trimming.read(recordings.stored("ranked-157").path)
    main = document["threads"][0]
    strings = main["stringTable"]
    outermost = [index for index, text in enumerate(strings) if text.startswith("0x")][:2]
    strings[outermost[0]] = "early (in libdemo.so)"
    strings[outermost[1]] = library.frame("hidden_helper")
    document["libs"] = [library.entry(library.path)]
    written(document)
    with (
        opened() as (urls, _),
        profiler_cli(urls["profile_url"], urls["symbol_server_url"]) as query,
    ):
        found = query("thread", "functions", "--thread", "t-0", "--include-idle", "--limit", 0)
    in_library = {f["name"] for f in found["functions"] if f.get("library") == "libdemo.so"}
    assert {"early", "hidden_helper"} <= in_library


def test_open_on_a_saving_command_starts_the_browser(document, monkeypatch):
    Path("browser.py").write_text("import sys; open('url', 'w').write(sys.argv[1] + '\\n')")
    monkeypatch.setenv("BROWSER", f"'{sys.executable}' browser.py %s")
    monkeypatch.setenv("PROFCTL_VIEWER", "http://127.0.0.1:9")
    command = [*PROFCTL, "symbolicate", "profile.json", "--json", "--open"]
    with running(command, handshake=False, stderr=subprocess.PIPE) as child:
        url = until(lambda: Path("url").exists() and Path("url").read_text(), "the browser")
        headers = {}
        request(url.strip(), headers=headers)
        url = headers["Location"]
        child.send_signal(signal.SIGINT)
        out, err = child.communicate()
    assert url.startswith("http://127.0.0.1:9/from-url/")
    assert url in err
    assert (child.returncode, json.loads(out)["named"]) == (0, 1)


def test_a_chosen_port_is_used_unless_it_is_taken(document):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert "--port" in profctl("open", "profile.json", "--port", port, expect=2).stderr
    with opened("--port", port) as (urls, _):
        assert urlsplit(urls["profile_url"]).port == port
