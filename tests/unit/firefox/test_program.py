from pathlib import Path

import pytest

from profctl.firefox.packages import Package
from profctl.firefox.profiles import known_profiles, profile_for_launch
from profctl.firefox.program import identify
from profctl.firefox.shared_folder import new_shared_folder


@pytest.mark.parametrize(
    ("name", "text", "is_firefox", "takes_flags"),
    [
        ("browser", '#!/bin/sh\nexec "$FIREFOX" "$@"', True, True),
        ("browser", '#!/usr/bin/env bash\nexec "$DIR/firefox" --headless', True, False),
        ("mach", "#!/usr/bin/env python3\n", True, False),
        ("tool", '#!/bin/sh\n# as in Firefox\ncat "$@" # or firefox', False, False),
        ("test_firefox.py", "#!/usr/bin/env python3\nprint('firefox $@')", False, False),
    ],
)
def test_a_mention_is_not_a_wrapper(name, text, is_firefox, takes_flags):
    Path(name).write_text(text)
    Path(name).chmod(0o755)
    program = identify([f"./{name}"])
    assert (program.is_firefox, program.takes_flags) == (is_firefox, takes_flags)


def test_a_launch_names_a_backend_that_it_cannot_use(cli, monkeypatch):
    monkeypatch.setenv("PROFCTL_BACKEND", "signal")
    assert "PROFCTL_BACKEND" in cli("run", "--dry-run", "--strict", "--", "true", expect=1).stderr


@pytest.mark.parametrize(
    ("word", "app_id"),
    [
        ("org.mozilla.firefox", "org.mozilla.firefox"),
        ("app/org.mozilla.FirefoxNightly/x86_64/master", "org.mozilla.FirefoxNightly"),
        ("org.gnome.Calculator", ""),
        ("notes.about.firefox", ""),
    ],
)
def test_an_app_id_names_firefox_whatever_launches_it(word, app_id):
    Path("notes.about.firefox").touch()
    program = identify(["env", "run", word])
    assert not identify(["echo", "--package", word]).is_firefox
    assert (program.package.name if program.package else "", program.takes_flags) == (
        app_id,
        bool(app_id),
    )


@pytest.mark.parametrize("root", [".mozilla", "config/mozilla"])
def test_a_flatpaks_profiles_are_its_own(home, root):
    own = home / f".var/app/org.mozilla.firefox/{root}/firefox"
    for folder in (own, home / ".mozilla/firefox"):
        folder.mkdir(parents=True)
        (folder / "profiles.ini").write_text("[Install1]\nDefault=p\n[Profile0]\nPath=p\n")
    assert own / "p" in [each.folder for each in known_profiles()]
    assert (
        profile_for_launch([], None, Package("Flatpak", "org.mozilla.firefox", home)) == own / "p"
    )


@pytest.mark.parametrize(
    ("line", "kind", "folder"),
    [
        ("/usr/bin/flatpak run --branch=stable org.mozilla.firefox", "Flatpak", ".var/app"),
        ("/snap/bin/firefox", "Snap", "snap/firefox/common"),
        ("snap run firefox_beta", "Snap", "snap/firefox_beta/common"),
    ],
)
def test_a_packages_launcher_is_known_before_its_first_launch(home, line, kind, folder):
    Path("browser").write_text(f'#!/bin/sh\nexec {line} "$@"\n')
    Path("browser").chmod(0o755)
    program = identify(["env", "./browser"])
    assert (program.package.kind, program.takes_flags) == (kind, True)
    assert new_shared_folder(program, None).is_relative_to(home / folder)


def test_a_snap_keeps_to_its_legacy_default(home, cli):
    snap = Package("Snap", "firefox", home)
    own = snap.data_folder / ".mozilla/firefox"
    (own / "b").mkdir(parents=True)
    sections = "[Install1]\nDefault=a\n[Profile0]\nPath=a\n[Profile1]\nName=b\nPath=b\nDefault=1\n"
    (own / "profiles.ini").write_text(sections)
    assert profile_for_launch([], None, snap) == own / "b"

    older = home / ".mozilla/firefox"
    older.mkdir(parents=True)
    (older / "profiles.ini").write_text(sections)
    assert "Several profiles are called 'b'" in cli("setup", "b", "--yes", expect=2).stderr
