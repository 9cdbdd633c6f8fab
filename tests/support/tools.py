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
SAMPLY = TOOLS / "samply/bin/samply"

only_quick_tools = False  # true during a test that `scripts/test` runs


def require(program):
    """The path of a program. A missing one skips the test, except in CI, where it fails."""
    found = shutil.which(program)
    if found is None:
        import pytest

        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up(f"{program} is missing; scripts/test installs it")
    return Path(found)


def firefox_binary(version):
    if version == DEBIAN_FIREFOX:
        return require("firefox-esr").resolve()
    return require(TOOLS / f"firefox-{version}/bin/FirefoxApp/firefox")
