import json
import socket
from pathlib import Path

import pytest

from profctl.symbols.cache import SymbolCache
from support.processes import profctl, profctl_json
from support.profiles import written
from support.symbol_files import Library, serving

BOTH = ("exported_first", "hidden_helper")


@pytest.fixture
def files(library):
    debug = library.copy("libdemo.debug", "--only-keep-debug").read_bytes()
    return {
        f"/libdemo.so/{library.breakpad_id}/libdemo.so.sym": library.breakpad(),
        f"/buildid/{library.code_id}/debuginfo": debug,
    }


@pytest.fixture
def symbolicate(library):
    """On a profile from another machine: the library is not here."""
    written(library.profile("/gone/libdemo.so", *BOTH))
    return lambda *words: profctl_json(
        "symbolicate", "profile.json", "-o", "out.json", "--force", *words
    )


def strings(path):
    return json.loads(Path(path).read_text())["threads"][0]["stringTable"]


def cached():
    return sorted(path.suffix for path in SymbolCache().folder.glob("*"))


@pytest.mark.parametrize(
    ("flag", "kept"), [("--symbol-server", ".symcache"), ("--debuginfod", ".debug")]
)
def test_names_come_from_the_server_once_and_then_from_the_cache(symbolicate, files, flag, kept):
    with serving(files, usually="gzip") as server:
        [first] = symbolicate(flag, server.url)["libraries"]
        [second] = symbolicate(flag, server.url)["libraries"]
    assert (first["frames"], first["named"], first["sources"]) == (2, 2, [server.url])
    assert (second["named"], second["sources"], len(server.requests)) == (2, ["cache"], 1)
    assert strings("out.json") == [f"{name} (in libdemo.so)" for name in BOTH]
    assert strings("profile.json")[0].startswith("0x")
    assert cached() == [kept]


def test_by_default_the_file_itself_is_named_and_shares_are_printed(library, files, monkeypatch):
    written(library.profile(library.copy("libdemo.so", "--strip-all"), *BOTH))
    with serving(files) as server:
        monkeypatch.setenv("DEBUGINFOD_URLS", f"ima:ignore {server.url}/")
        assert "50%" in profctl("symbolicate", "profile.json", "--offline").stdout
        profctl("report", "profile.json")
        assert server.requests == []
        result = profctl("symbolicate", "profile.json")
    assert "100%" in result.stdout
    assert "2 of 2 native frames have names, 1 of them new" in result.stdout
    assert "Downloading libdemo.so" in result.stderr
    assert strings("profile.json") == [f"{name} (in libdemo.so)" for name in BOTH]


def test_a_breakpad_file_of_exports_alone_is_completed_by_debuginfod(symbolicate, files, library):
    files[next(iter(files))] = library.breakpad(exports_only=True)
    with serving(files) as server:
        assert symbolicate("--symbol-server", server.url)["named"] == 1
        assert symbolicate("--symbol-server", server.url, "--debuginfod", server.url)["named"] == 2
    assert server.requests == list(files)


def test_a_404_is_quiet_and_passes_the_turn(symbolicate, files, monkeypatch):
    with serving({}) as empty, serving(files) as full:
        monkeypatch.setenv("PROFCTL_SYMBOL_SERVERS", empty.url)
        result = symbolicate("--debuginfod", full.url)
    assert (result["named"], result["warnings"], len(empty.requests)) == (2, [], 1)


@pytest.mark.parametrize(
    "script", [[500, 503], ["cut", "gzip cut unmeasured"], ["cut unmeasured", "stall"]], ids=str
)
def test_passing_faults_are_retried(symbolicate, files, script):
    with serving(files, script) as server:
        result = symbolicate("--symbol-server", server.url, "--timeout", "2s")
    assert (result["named"], result["warnings"], len(server.requests)) == (2, [], 3)


def test_a_slow_server_is_waited_for_while_it_makes_progress(symbolicate, files):
    with serving(files, usually="trickle") as server:  # 2.4 s in all
        result = symbolicate("--symbol-server", server.url, "--timeout", "2s")
    assert (result["named"], len(server.requests)) == (2, 1)


@pytest.mark.parametrize(
    ("fault", "says"),
    [(500, "HTTP 500"), (403, "HTTP 403"), ("cut", "cut short"), ("stall", "nothing for 0.3 s")],
)
def test_a_lasting_fault_is_named_and_leaves_addresses_and_a_clean_cache(
    symbolicate, files, fault, says
):
    with serving(files, usually=fault) as server:
        timeout = "300ms" if fault == "stall" else "30s"
        result = symbolicate("--symbol-server", server.url, "--timeout", timeout)
    assert says in result["warnings"][0]
    assert strings("out.json") == strings("profile.json")
    assert cached() == []


def test_a_server_that_is_down_does_not_stop_the_next(symbolicate, files):
    with socket.socket() as deaf, serving(files) as server:
        deaf.bind(("127.0.0.1", 0))
        down = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        result = symbolicate("--symbol-server", down, "--symbol-server", server.url)
    assert result["named"] == 2
    assert "cannot be reached" in result["warnings"][0]


def test_wrong_contents_are_refused(symbolicate, files):
    other = Library.compile(Path("other/libdemo.so"), "-DVARIANT=2")
    wrong = dict(zip(files, [other.breakpad(), b"<html>Sign in</html>"], strict=True))
    with serving(wrong) as server:
        result = symbolicate("--symbol-server", server.url, "--debuginfod", server.url)
    assert (result["named"], cached()) == (0, [])
    assert "another build" in result["warnings"][0]
    assert "not a symbol file" in result["warnings"][1]


def test_the_cache_keeps_to_its_limit_and_heals(symbolicate, files):
    old = SymbolCache().create() / "libold.so-00.old"
    old.write_bytes(bytes(1023 * 1024))
    with serving(files) as server:
        assert symbolicate("--debuginfod", server.url, "--cache-limit", "1MiB")["named"] == 2
        assert cached() == [".debug"]
        next(SymbolCache().folder.glob("*")).write_bytes(b"\x7fELF rot")
        assert symbolicate("--debuginfod", server.url)["named"] == 2
        result = symbolicate("--debuginfod", server.url, "--cache-limit", "1KiB")
    assert "--cache-limit" in result["warnings"][0]
    assert cached() == []


def test_names_in_a_profile_cannot_leave_the_cache_or_the_servers_folder(library):
    document = library.profile("/gone/libdemo.so", *BOTH)
    document["libs"][0] |= {"debugName": "../../a b?", "codeId": "../x"}
    with serving({}) as server:
        url = f"{server.url}/store"
        profctl("symbolicate", written(document), "--symbol-server", url, "--debuginfod", url)
    assert server.requests == [f"/store/a%20b%3F/{library.breakpad_id}/a%20b%3F.sym"]


def test_a_bad_url_is_bad_input(symbolicate):
    result = profctl("symbolicate", "profile.json", "--symbol-server", "symbols", expect=2)
    assert "not the URL" in result.stderr


def test_the_proxy_variables_are_honoured(symbolicate, files, monkeypatch):
    with serving({}) as origin, serving({origin.url + k: v for k, v in files.items()}) as proxy:
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("http_proxy", proxy.url)
        assert symbolicate("--symbol-server", origin.url)["named"] == 2
    assert (len(proxy.requests), origin.requests) == (1, [])


def test_a_file_of_exports_alone_never_hides_the_next_servers(symbolicate, files, library):
    exports = {next(iter(files)): library.breakpad(exports_only=True)}
    with serving(exports) as poor, serving(files) as rich:
        assert symbolicate("--symbol-server", poor.url)["named"] == 1
        assert symbolicate("--symbol-server", poor.url, "--symbol-server", rich.url)["named"] == 2
    assert (len(poor.requests), len(rich.requests)) == (1, 1)


def test_fedoras_words_between_debuginfod_urls(symbolicate, files, monkeypatch):
    with serving({}) as empty, serving(files) as full:
        monkeypatch.setenv("DEBUGINFOD_URLS", f"ima:enforcing {empty.url} ima:ignore {full.url}")
        result = profctl("symbolicate", "profile.json")
    assert "2 of 2" in result.stdout
    assert "ima:" not in result.stderr
