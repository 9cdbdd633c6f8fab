import json
import os
import shutil
import signal
import tempfile
from functools import cache
from types import SimpleNamespace

import pytest

from profctl.cli import app
from support import tools  # noqa: F401  (finds the tools before HOME changes)
from support.firefox import launch
from support.processes import PROGRAMS, until
from support.symbol_files import Library

# A script's background job ignores Ctrl-C, and the programs that tests start would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def home(monkeypatch, tmp_path):
    """A home and a working folder of its own for each test, so none sees real state or config."""
    folder = tempfile.mkdtemp(prefix="home-")  # short: sockets live below it
    for name in list(os.environ):
        is_setting = name.startswith(("XDG_", "PROFCTL_", "MOZ_", "DEBUGINFOD_"))
        if (is_setting and not name.startswith("PROFCTL_DEV")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", folder)
    monkeypatch.setenv("PROFCTL_SYMBOL_SERVERS", "")  # no test asks a public server
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.chdir(tmp_path)
    yield type(tmp_path)(folder)
    shutil.rmtree(folder, ignore_errors=True)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        if item.path.is_relative_to(config.rootpath / "tests/release"):
            item.add_marker("release")


def pytest_runtest_setup(item):
    if item.get_closest_marker("root") and os.geteuid() != 0:
        pytest.skip("needs root")


@pytest.fixture
def cli(capsys):
    """Runs a command in this process, which is quick enough for unit tests."""

    def run(*arguments, expect=0):
        status = app.run(list(map(str, arguments)))
        stdout, stderr = capsys.readouterr()
        assert status == expect, stdout + stderr
        assert "has a bug" not in stderr, stderr
        as_json = json.loads(stdout) if "--json" in arguments and stdout else None
        return SimpleNamespace(stdout=stdout, stderr=stderr, json=as_json)

    return run


@pytest.fixture(scope="session")
def library(tmp_path_factory):
    return Library.compile(tmp_path_factory.mktemp("build") / "libdemo.so")


@pytest.fixture(scope="session")
def firefox_made(tmp_path_factory):
    """For a version, a profile that Firefox started and saved with no help from profctl."""

    @cache
    def record(version):
        page = (PROGRAMS / "ranked_page.html").as_uri()
        settings = {"": "1", "_FEATURES": "js,stackwalk,cpu", "_FILTERS": "GeckoMain,Timer"}
        env = {f"MOZ_PROFILER_STARTUP{key}": value for key, value in settings.items()}
        with launch(version, page=page, env=env) as firefox:
            until(lambda: "work done" in firefox.log, "the page's work")
            os.kill(firefox.pid, signal.SIGUSR2)
            until(lambda: "SamplerThread" not in firefox.thread_names(), "the profile")
            [saved] = (firefox.home / "Downloads").glob("profile_*.json")
            return shutil.copyfile(saved, tmp_path_factory.mktemp("made") / f"{version}.json")

    return record
