"""The user's Firefox profiles, from profiles.ini."""

import configparser
import os
from dataclasses import dataclass
from pathlib import Path

from profctl.firefox.gecko import Gecko, option_value, running_geckos
from profctl.firefox.install import Install, ini_value
from profctl.firefox.packages import Package
from profctl.system.owner import read_small_file


@dataclass(frozen=True)
class FirefoxProfile:
    name: str
    folder: Path
    is_default: bool  # of some install


def _roots() -> list[Path]:
    home = Path(os.path.expanduser("~"))
    return [
        home / ".mozilla/firefox",
        Path(os.environ.get("XDG_CONFIG_HOME") or home / ".config", "mozilla/firefox"),
        *sorted(home.glob("snap/firefox*/common/.mozilla/firefox")),
        *sorted(home.glob("snap/firefox*/common/.config/mozilla/firefox")),
        *sorted(home.glob(".var/app/*/.mozilla/firefox")),  # Flatpak
        *sorted(home.glob(".var/app/*/config/mozilla/firefox")),  # Flatpak, from Firefox 147
        home / "Library/Application Support/Firefox",
        Path(os.environ.get("APPDATA") or home, "Mozilla/Firefox"),
    ]


def known_profiles() -> list[FirefoxProfile]:
    found = []
    for root in _roots():
        ini = configparser.ConfigParser(interpolation=None, strict=False)
        try:
            ini.read_string(read_small_file(root / "profiles.ini").lstrip("\ufeff"))
        except configparser.Error:
            continue
        defaults = _default_paths(ini, is_snap=root.is_relative_to(os.path.expanduser("~/snap")))
        found += [
            FirefoxProfile(section.get("Name", ""), root / path, path in defaults)
            for section in ini.values()
            if (path := section.get("Path"))
        ]
    return found


def _default_paths(ini: configparser.ConfigParser, is_snap: bool) -> set[str | None]:
    """Each install has a default of its own. A Snap keeps to the older, single one."""
    if not is_snap:
        return {ini[name].get("Default") for name in ini if name.startswith("Install")}
    profiles = [section for section in ini.values() if "Path" in section]
    return {each["Path"] for each in profiles if each.get("Default") == "1" or len(profiles) == 1}


def is_profile_folder(folder: Path) -> bool:
    """An empty folder counts, since Firefox makes a profile of it."""
    marks = ("prefs.js", "user.js", "times.json", "compatibility.ini")
    if not folder.is_dir():
        return False
    return not any(folder.iterdir()) or any((folder / mark).exists() for mark in marks)


def names_a_profile(arguments: list[str]) -> bool:
    return any(option_value(arguments, flag) is not None for flag in ("profile", "p"))


def profile_for_launch(
    arguments: list[str], install: Install | None, package: Package | None = None
) -> Path | None:
    """The folder that Firefox will use, if that can be told. An app has profiles of its own."""
    known = known_profiles()
    if package:
        known = [each for each in known if each.folder.is_relative_to(package.data_folder)]
    if folder := os.environ.get("XRE_PROFILE_PATH") or option_value(arguments, "profile"):
        return Path(folder).absolute()
    if (name := option_value(arguments, "p")) is not None:
        return next((each.folder for each in known if each.name == name), None)
    defaults = [each.folder for each in known if each.is_default]
    if install:  # each install has a default of its own
        own = (install.binary.parent, install.binary.parent.with_name("Resources"))
        defaults = [folder for folder in defaults if _last_install(folder) in own]
    return defaults[0] if len(defaults) == 1 else None


def _last_install(folder: Path) -> Path:
    return Path(ini_value(read_small_file(folder / "compatibility.ini"), "LastPlatformDir"))


def user_of(folder: Path) -> Gecko | None:
    """The running Firefox that has this profile open."""
    for gecko in running_geckos():
        if (used := gecko.profile_folder()) and folder.exists() and used.samefile(folder):
            return gecko
    return None
