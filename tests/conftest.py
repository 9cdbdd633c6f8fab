import json
import os
import shutil
import signal
from functools import cache
from types import SimpleNamespace

import pytest

from profctl.cli import app
from support.firefox import launch
from support.processes import PROGRAMS, until
from support.symbol_files import Library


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
