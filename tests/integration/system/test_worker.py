import json
import os
import signal
import sys

import psutil
import pytest

from profctl.errors import ProfctlError, TimedOut
from profctl.system.locking import is_locked, locked
from profctl.system.worker import Worker, crash_line
from support.processes import PROGRAMS, is_gone, running, until


@pytest.fixture
def worker(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(PROGRAMS))
    worker = Worker(tmp_path, "helper")
    yield worker
    worker.stop(1)


def start(worker, job, timeout=60):
    worker.start("worker_stand_in", job, timeout)


@pytest.mark.parametrize("timeout", [60, None], ids=["awaited", "not awaited"])
def test_it_runs_from_start_to_stop(worker, timeout):
    assert not worker.is_running()
    start(worker, "work", timeout)
    assert worker.is_running()
    process = psutil.Process(worker.process().pid)
    assert os.getsid(process.pid) != os.getsid(0)
    worker.stop(60)
    assert is_gone(process) and not worker.is_running()
    assert crash_line(worker.folder) == ""


@pytest.mark.parametrize(
    ("job", "says"),
    [("refuse", "^It cannot. Do otherwise.$"), ("crash at once", "started: ValueError: too soon")],
)
def test_a_failure_to_start_reaches_the_starter(worker, job, says):
    with pytest.raises(ProfctlError, match=says):
        start(worker, job)


def test_one_that_is_never_ready_is_killed(worker):
    with pytest.raises(TimedOut, match="helper did not start"):
        start(worker, "never ready", 1)
    until(lambda: not worker.is_running(), "the worker to die")


def test_one_that_does_not_answer_is_killed_and_has_not_crashed(worker):
    start(worker, "deaf")
    worker.stop(0.1)
    assert (worker.is_running(), crash_line(worker.folder)) == (False, "")


def test_a_crash_is_told_apart_from_the_log(worker):
    start(worker, "crash")
    assert crash_line(worker.folder) == ""
    worker.stop(60)
    assert crash_line(worker.folder) == "ValueError: at the end"


def test_the_log_is_bounded_and_keeps_its_start_and_its_end(worker):
    start(worker, "chatter")
    log = (worker.folder / "log").read_text()
    assert len(log) <= 256 << 10
    assert "line 0\\nof \\x1b the log" in log and "line 19999" in log and "[lines dropped]" in log
    assert crash_line(worker.folder) == ""


def test_a_later_owner_of_its_pid_is_not_signalled(worker):
    with running(["sleep", "600"], handshake=False) as other:
        identity = {"type": "process", "pid": other.pid, "started": "1.a"}
        (worker.folder / "worker.json").write_text(json.dumps(identity))
        assert not worker.is_running()
        worker.stop(60)
        assert other.poll() is None


def test_a_link_in_place_of_its_log_is_not_followed(worker):
    (worker.folder / "precious").write_text("kept")
    (worker.folder / "log").symlink_to("precious")
    with pytest.raises(OSError):
        start(worker, "work")
    assert (worker.folder / "precious").read_text() == "kept"


def test_looking_at_a_lock_changes_nothing(tmp_path):
    assert not is_locked(tmp_path / "a.lock")
    with locked(tmp_path / "a.lock", 0):
        assert is_locked(tmp_path / "a.lock")
    assert not list(tmp_path.iterdir())


STARTER = """
import signal, sys
from pathlib import Path
from profctl.system.worker import Worker

signal.signal(signal.SIGINT, lambda *_: None)  # as `run` does, to save first
print("ready", flush=True)
for _ in range(10):
    worker = Worker(Path(sys.argv[1]), "helper")
    worker.start("worker_stand_in", "work", 60)
    worker.stop(60)
signal.signal(signal.SIGINT, signal.SIG_IGN)
"""


def test_ctrl_c_for_its_starter_never_ends_it(worker):
    with running([sys.executable, "-c", STARTER, worker.folder], process_group=0) as starter:
        while starter.poll() is None:
            os.killpg(starter.pid, signal.SIGINT)
    assert starter.returncode == 0
