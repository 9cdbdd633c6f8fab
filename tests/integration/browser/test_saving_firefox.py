"""What a save does to a real Firefox and its download folder, and what it says of a stuck tab."""

import os
import signal
from pathlib import Path

import pytest

from support import forking
from support.firefox import launch
from support.processes import page_process, profctl, profctl_json


@pytest.fixture(scope="module")
def firefox():
    with launch(157, devtools=True) as firefox:
        yield firefox


def test_the_dump_is_never_readable_by_others(firefox):
    profctl("start", firefox.pid, "--backend", "signal", "--sampler", "off")

    def note_the_modes(event, _):
        """Before any file is moved or removed, so that none goes unseen."""
        if event in ("os.rename", "os.remove"):
            for path in firefox.home.glob("Downloads/*"):
                status = path.stat()
                print(oct(status.st_mode & 0o777), status.st_size, file=notes, flush=True)

    with open("modes", "w") as notes:
        assert forking.run(["stop", str(firefox.pid)], note_the_modes).returncode == 0
    modes, sizes = zip(*map(str.split, Path("modes").read_text().splitlines()), strict=True)
    assert set(modes) == {"0o600"} and max(map(int, sizes)) > 0
    assert list(firefox.home.glob("Downloads/*")) == []


def test_captures_end_once_firefox_has_leaked_too_much(firefox):
    profctl("start", firefox.pid, "--sampler", "off")
    profctl("capture", "--max-leak", "1KiB")
    assert "past --max-leak" in profctl("capture", "--max-leak", "1KiB", expect=1).stderr
    assert profctl_json("stop")["complete"]


def test_a_tab_that_does_not_answer_is_named(firefox):
    tab = page_process(firefox.pid)
    profctl("start", firefox.pid, "--sampler", "off")
    os.kill(tab.pid, signal.SIGSTOP)
    try:
        said = profctl("stop", "--timeout", "1", expect=1).stderr
    finally:
        os.kill(tab.pid, signal.SIGCONT)
    assert f"Child process {tab.pid} " in said and "prompt" not in said
    assert profctl_json("stop")["complete"]
