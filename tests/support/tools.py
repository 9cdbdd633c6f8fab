"""Where `scripts/setup` puts the real programs that the tests use."""

import os
import shutil
from pathlib import Path

SHARED_FOLDER = Path("/var/cache/profctl-dev")
DEBIAN_FIREFOX = 153
CONDA_FIREFOXES = {
    102: "102.15.1esr",
    115: "115.14.0esr",
    128: "128.13.0esr",
    140: "140.9.0esr",
    157: "157.0",
}
NEWEST_FIREFOX = max(CONDA_FIREFOXES)
PYTHONS = ("3.11", "3.15")  # the oldest and the newest that are supported


def tools_folder():
    if named := os.environ.get("PROFCTL_DEV_TOOLS"):
        return Path(named)
    return SHARED_FOLDER if os.geteuid() == 0 else Path.home() / ".cache/profctl-dev"


TOOLS = tools_folder()  # read now: the tests change HOME
NODE = TOOLS / "nodejs/bin"
PROFILER_CLI = TOOLS / "node/node_modules/.bin/profiler-cli"
WEB_PACKAGES = TOOLS / "web/node_modules"  # React and two bundlers
SAMPLY = TOOLS / "samply/bin/samply"

# What `scripts/setup` installs for `scripts/test`, besides the two builds of Firefox.
QUICK_TOOLS = {
    *("adb", "bash", "bwrap", "dbus-daemon", "gcc", "gdb", "git", "perf", "strace", "Xvfb"),
    *("addr2line", "c++filt", "nm", "objcopy", "objdump", "readelf", "strip"),
    *("chrt", "setarch", "setpriv", "uname", "unshare"),
    *("firefox-esr", "firefox", "node", "profiler-cli", "samply"),
}
only_quick_tools = False  # true during a test that `scripts/test` runs


def require(program):
    """The path of a program. A missing one skips the test, except in CI, where it fails."""
    assert Path(program).name in QUICK_TOOLS or not only_quick_tools, (
        f"scripts/test does not install {program}. Mark the test `release`, "
        "or add the program to scripts/setup and to QUICK_TOOLS."
    )
    found = shutil.which(program, path=f"{NODE}:{os.environ['PATH']}")
    if found is None:
        import pytest

        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up(f"{program} is missing; scripts/setup installs it")
    return Path(found)


def firefox_binary(version):
    assert version in (DEBIAN_FIREFOX, NEWEST_FIREFOX) or not only_quick_tools, (
        f"scripts/test does not install Firefox {version}. Mark the test `release`."
    )
    if version == DEBIAN_FIREFOX:
        return require("firefox-esr").resolve()
    return require(TOOLS / f"firefox-{version}/bin/FirefoxApp/firefox")
