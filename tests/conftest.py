import json
from functools import cache
from types import SimpleNamespace

import pytest

from profctl.cli import app
from support import recordings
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
def recording(tmp_path_factory):
    """By its scenario's name: the checked-in recording, or else one that is made now."""

    @cache
    def get(name):
        if name in recordings.names():
            return recordings.stored(name)
        from support.scenarios import SCENARIOS  # slow to import, and unit tests need none

        assert not SCENARIOS[name].checked_in, f"{name} is missing: run `scripts/record {name}`"
        return recordings.fresh(name, tmp_path_factory.mktemp(name))

    return get
