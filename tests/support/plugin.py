"""The pytest plugin of all tiers: what the markers mean, and each test's own home."""

import os
import shutil
import signal
import tempfile
from pathlib import Path

import pytest

from support import kernel, tools

pytest.register_assert_rewrite("support.troubles")
# A script's background job ignores Ctrl-C, and the programs that tests start would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    tests = config.rootpath / "tests"
    for item in items:
        if item.path.is_relative_to(tests / "release"):
            item.add_marker("release")
        # Browsers take turns, so one worker runs all of these while another runs the rest.
        if item.path.is_relative_to(tests / "integration/browser"):
            item.add_marker(pytest.mark.xdist_group("browser"))


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    in_tests = item.path.is_relative_to(item.config.rootpath / "tests")
    tools.only_quick_tools = in_tests and not item.get_closest_marker("release")
    if item.get_closest_marker("root") and os.geteuid() != 0:
        pytest.skip("needs root")
    if item.get_closest_marker("perf"):
        kernel.need_perf()


@pytest.fixture(autouse=True)
def home(monkeypatch, tmp_path):
    """A home and a working folder of its own for each test, so none sees real state or config."""
    folder = tempfile.mkdtemp(prefix="home-")  # short: sockets live below it
    for name in list(os.environ):
        is_setting = name.startswith(("XDG_", "PROFCTL_", "MOZ_", "DEBUGINFOD_", "SUDO_"))
        if (is_setting and not name.startswith("PROFCTL_DEV")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", folder)
    monkeypatch.setenv("PROFCTL_SYMBOL_SERVERS", "")  # no test asks a public server
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.chdir(tmp_path)
    yield Path(folder)
    shutil.rmtree(folder, ignore_errors=True)
