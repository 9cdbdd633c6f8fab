"""A profile reaches its own user, and no other."""

import os
import subprocess
import sys
from pathlib import Path
from urllib.parse import unquote

import pytest

from profctl.recording.backends.signal.dump import SignalDump
from support.processes import PROFCTL, profctl, running, until
from support.profiles import process, steady, thread, written
from support.serving import request

CALLER, STRANGER = 65534, 65533


@pytest.fixture
def profile():
    return written(process(thread(samples=steady(("main (in libapp.so)", 3)))))


@pytest.fixture
def launch_url(profile, monkeypatch):
    """What `open` puts in the browser's command line."""
    Path("browser.py").write_text("import sys; open('url', 'w').write(sys.argv[1])")
    monkeypatch.setenv("BROWSER", f"'{sys.executable}' browser.py %s")
    with running([*PROFCTL, "open", profile, "--offline"], handshake=False):
        yield until(lambda: Path("url").exists() and Path("url").read_text(), "the browser")


def test_the_browsers_url_holds_no_token_and_opens_once(launch_url):
    headers = {}
    assert request(launch_url, headers=headers)[0] == 303
    symbol_server = unquote(headers["Location"].partition("symbolServer=")[2].partition("&")[0])
    assert symbol_server.rpartition("/")[2] not in launch_url
    assert request(f"{symbol_server}/profile.json")[0] == 200
    assert request(launch_url)[0] == 403


@pytest.mark.root
def test_another_user_cannot_use_the_browsers_url_first(launch_url):
    os.seteuid(STRANGER)
    try:
        status = request(launch_url)[0]
    finally:
        os.seteuid(0)
    assert status == 403
    assert request(launch_url)[0] == 303


def test_both_of_a_signalled_firefoxs_writes_are_private(tmp_path):
    dump = SignalDump(tmp_path / "Downloads/profile_0_1.json", None, "tag")
    dump.make_way()
    dump.make_private()
    dump.keep_first_write()
    assert dump.versions() == []
    for text in ("the parent", "every process"):
        dump.path.write_text(text)
        dump.keep_first_write()
    found = [(path.read_text(), path.stat().st_mode & 0o777) for path in dump.versions()]
    assert found == [("every process", 0o600), ("the parent", 0o600)]
    dump.clear(keep=[])
    assert list(dump.path.parent.iterdir()) == []


def sudo(*words):
    environment = os.environ | {"SUDO_UID": str(CALLER), "SUDO_GID": str(CALLER)}
    return profctl(*words, env=environment)


@pytest.mark.root
@pytest.mark.parametrize("owner", [CALLER, 0], ids=["own-file", "roots-file"])
def test_under_sudo_what_a_command_writes_is_the_callers(profile, home, owner):
    source = home / "in.json"
    source.write_bytes(profile.read_bytes())
    source.chmod(0o600)
    os.chown(home, CALLER, CALLER)
    os.chown(source, owner, owner)
    os.chdir(home)

    sudo("export", source, "--format", "collapsed", "-o", "folded")
    sudo("scrub", source, "-o", "scrubbed.json")
    sudo("etw", "manifest", "-o", "new/folder")
    sudo("presets", "save", "mine", "--interval", "2ms")

    made = [path for path in home.rglob("*") if path != source]
    assert {"folded", "scrubbed.json", "firefox.mof", "mine.toml"} <= {path.name for path in made}
    assert {path.stat().st_uid for path in made} == {CALLER}


def unnamed_profile(home):
    """Of a real program, whose C library `symbolicate` can name."""
    path = home / "unnamed.json"
    subprocess.run([*PROFCTL, "run", "--no-symbols", "-o", path, "--", "sleep", "0.1"], check=True)
    return path


@pytest.mark.parametrize("owner", [None, pytest.param(STRANGER, marks=pytest.mark.root)])
def test_symbolicate_keeps_the_owner_and_the_mode(home, owner):
    path = unnamed_profile(home)
    path.chmod(0o664)
    if owner:
        os.chown(path, owner, owner)
    before, text = path.stat(), path.read_bytes()

    (sudo if owner else profctl)("symbolicate", path, "--offline")

    after = path.stat()
    assert path.read_bytes() != text
    assert (after.st_uid, after.st_gid) == (before.st_uid, before.st_gid)
    assert after.st_mode == before.st_mode
