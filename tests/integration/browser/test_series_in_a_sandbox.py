"""`run --runs`, where each launch has to be repeated with another shared folder."""

from pathlib import Path

import pytest

from support.firefox import machine_to_itself
from support.kernel import unshare
from support.processes import PROGRAMS, profctl_json
from support.saved import leftovers
from support.tools import firefox_binary, require
from support.tracing import OFFLINE_FLAGS


@pytest.mark.release
def test_a_sandbox_that_hides_the_temporary_folder(home, monkeypatch):
    require("bwrap")
    unshare("--map-current-user", "--mount")
    monkeypatch.setenv("APP_BINARY", str(firefox_binary(157)))
    (home / "Downloads").mkdir()
    Path("jail").write_text(f'#!/bin/sh\nexec "{PROGRAMS}/flatpak" run org.example.Other "$@"\n')
    Path("jail").chmod(0o755)
    flags = ["--runs", 1, "--duration", "0.5s", "--fresh-profile", "--no-symbols", *OFFLINE_FLAGS]
    with machine_to_itself():
        result = profctl_json("run", *flags, "--", "./jail", "--headless")
    assert (len(result["runs"]), result["left_out"]) == (1, [])
    assert "launched again" in " ".join(result["notes"])
    assert [*(home / "Downloads").iterdir(), *leftovers()] == []
