"""Neither `compare` nor `startup` passes a program whose work it did not see to the end."""

import json
from pathlib import Path

import pytest

from support.processes import profctl


def test_programs_that_the_duration_cut_short_get_no_verdict():
    flags = ["--runs", 1, "--duration", "0.2s", "-o", "runs", "--json"]
    done = profctl("compare", *flags, "sleep 300", "sleep 600", expect=2)
    result = json.loads(done.stdout)
    assert result["before"]["partial"] == ["runs/before/run-001.json.gz"]
    assert result["after"]["partial"] == ["runs/after/run-001.json.gz"]
    profctl("scrub", "runs/after/run-001.json.gz", "-o", "scrubbed.json")
    assert "cut short" in profctl("compare", "scrubbed.json", "scrubbed.json", expect=2).stderr


def test_programs_that_end_within_the_duration_are_whole():
    done = profctl("compare", "--runs", 1, "--duration", "60s", "--json", "true", "true")
    assert json.loads(done.stdout)["after"]["partial"] == []


@pytest.mark.parametrize("status", [0, 1])
def test_a_firefox_that_saves_a_profile_but_opens_no_window_fails(status):
    script = f'echo no display >&2; echo {{}} > "$MOZ_PROFILER_SHUTDOWN"; exit {status}'
    Path("firefox").write_text(f"#!/bin/sh\n{script}\n")
    Path("firefox").chmod(0o755)
    done = profctl("startup", "--json", "--", "./firefox", expect=1)
    assert "no display" in done.stderr
    assert f"(status {status}) before it had opened a window" in done.stderr
    assert done.stdout == ""
