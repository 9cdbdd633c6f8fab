import json

import pytest

from profctl.cli.app import run
from support.profiles import written


@pytest.fixture
def cli(capfd, monkeypatch):
    """Runs a command on a document, in this process. Returns stdout, or stderr if it failed."""
    monkeypatch.setenv("COLUMNS", "80")

    def call(command, document, *arguments, expect=0):
        code = run([command, str(written(document)), *arguments])
        out, err = capfd.readouterr()
        assert "has a bug" not in err
        assert expect in (None, code), err
        return err if code else json.loads(out) if "--json" in arguments else out

    return call
