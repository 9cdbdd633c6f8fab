"""What a save does to a real Firefox and its download folder, and what it says of a stuck tab."""

import contextlib
import os
import signal

import pytest

from support.firefox import launch
from support.processes import PROFCTL, page_process, profctl, profctl_json, running


@pytest.fixture(scope="module")
def firefox():
    with launch(157, devtools=True) as firefox:
        yield firefox


def test_the_dump_is_never_readable_by_others(firefox):
    profctl("start", firefox.pid, "--backend", "signal", "--sampler", "off")
    modes = {}
    with running([*PROFCTL, "stop", firefox.pid], handshake=False) as stop:
        while stop.poll() is None:
            for path in firefox.home.glob("Downloads/*"):
                with contextlib.suppress(FileNotFoundError):
                    modes[path.name, path.stat().st_mode & 0o777] = True
    assert stop.returncode == 0
    assert len(modes) == 2 and {mode for _, mode in modes} == {0o600}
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
