import io

import pytest

from profctl.firefox.prefs import unset_devtools_prefs

CHROME_OFF = b'user_pref("devtools.chrome.enabled", false);'


def contents(folder):
    return {each.name: each.read_bytes() for each in folder.iterdir()}


@pytest.mark.parametrize(
    "files",
    [
        {"times.json": b"{}"},
        {"prefs.js": b'user_pref("a", "caf\xe9");\r\n'},
        {"prefs.js": CHROME_OFF + b'\nuser_pref("z", 1);'},
        {"prefs.js": b"", "user.js": b"\xef\xbb\xbf" + CHROME_OFF + b" // mine"},
        {"user.js": b'/* user_pref("devtools.debugger.remote-enabled", true); */'},
    ],
)
def test_undo_restores_every_byte(cli, tmp_path, files):
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
    assert len(unset_devtools_prefs(tmp_path, None, running=False)) == 3
    assert "full control" in cli("setup", tmp_path, "--yes").stderr
    assert unset_devtools_prefs(tmp_path, None, running=False) == []
    assert "already" in cli("setup", tmp_path, "--yes").stdout
    cli("setup", tmp_path, "--undo")
    assert contents(tmp_path) == files
    assert "Nothing to undo" in cli("setup", tmp_path, "--undo").stdout


@pytest.mark.parametrize(("answer", "status"), [("y\n", 0), ("n\n", 1), ("\n", 1), ("", 2)])
def test_it_asks_first(cli, tmp_path, monkeypatch, answer, status):
    monkeypatch.setattr("sys.stdin", io.StringIO(answer))
    cli("setup", tmp_path, expect=status)
    assert bool(contents(tmp_path)) == (status == 0)


def test_undo_names_prefs_that_it_did_not_set(cli, tmp_path):
    (tmp_path / "prefs.js").write_bytes(CHROME_OFF.replace(b"false", b"true"))
    assert "did not set devtools.chrome.enabled;" in cli("setup", tmp_path, "--undo").stderr


def test_a_profile_is_found_by_name(cli, home):
    root = home / ".mozilla/firefox"
    (root / "x.work").mkdir(parents=True)
    (root / "profiles.ini").write_text("[Profile0]\nName=work\nIsRelative=1\nPath=x.work\n")
    assert "Did you mean 'work'?" in cli("setup", "wrok", expect=2).stderr
    assert cli("setup", "work", "--yes", "--json").json["profile"] == str(root / "x.work")


def test_another_folder_is_refused(cli, tmp_path):
    (tmp_path / "thesis.txt").touch()
    cli("setup", tmp_path, "--yes", expect=2)
    assert list(contents(tmp_path)) == ["thesis.txt"]


def test_a_linked_user_js_stays_a_link(cli, tmp_path, home):
    (home / "dotfile.js").write_bytes(CHROME_OFF)
    (tmp_path / "user.js").symlink_to(home / "dotfile.js")
    cli("setup", tmp_path, "--yes")
    cli("setup", tmp_path, "--undo")
    assert (tmp_path / "user.js").is_symlink()
    assert (home / "dotfile.js").read_bytes() == CHROME_OFF
