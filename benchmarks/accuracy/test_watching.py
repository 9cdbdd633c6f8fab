"""The edges of what `watch` captures, against the clocks of what stalled."""

import time

import psutil
import pytest

from support.processes import profctl_json, running
from support.sampling import build, tell, track
from support.stalling import STALLS, stalling_firefox, watching

QUICK = ("--before", "300ms", "--after", "100ms", "--cooldown", "0")
LOOK_MS = 30  # between two looks, at stall:300ms


@pytest.fixture
def loop():
    with running([build("event_loop")]) as child:
        yield child


@pytest.mark.parametrize("engine", ["perf", "ptrace"])
def test_an_event_loops_stalls(loop, engine):
    with watching(loop.pid, "--on", "stall:300ms", "--sampler", engine, *QUICK) as watch:
        for name in ("spin", "block"):
            tell(loop, f"{name} 200")  # too short to be captured
            began = time.monotonic_ns()
            tell(loop, f"{name} 600")
            took = (time.monotonic_ns() - began) / 1e6
            found = watch.next()
            assert found["stall"]["duration_ms"] == pytest.approx(took, abs=2 * LOOK_MS)
            ((start, _, _),) = track(found["path"], "event_loop").markers("Trigger")
            assert start / 1e6 == pytest.approx(began / 1e6, abs=LOOK_MS)
            report = profctl_json("report", found["path"])
            assert report["end_ms"] - report["start_ms"] <= 300 + took + 100 + 2 * LOOK_MS
        assert watch.finish() == []


def test_the_memory_of_a_process_that_grew(loop):
    with watching(loop.pid, "--on", "memory:200MiB", *QUICK) as watch:
        tell(loop, "grow 300")
        grown = float(watch.next()["what"].split()[2])
        assert grown == pytest.approx(psutil.Process(loop.pid).memory_info().rss / 2**20, abs=0.1)
        watch.finish()


@pytest.mark.parametrize(
    ("version", "backend"),
    [
        *((each, "devtools") for each in (128, 140, 153, 157)),
        *((each, "signal") for each in (140, 157)),
    ],
)
def test_firefoxs_stalls(version, backend):
    flags = ("--backend", backend, "--before", "500ms", "--after", "100ms", "--cooldown", "0")
    with stalling_firefox(version) as firefox, watching(firefox.pid, *flags) as watch:
        for name in STALLS:
            firefox.await_profiler(name)
            truth = firefox.do(name, 700)
            found = watch.next_in(name)
            duration = found["stall"]["duration_ms"]
            assert truth - 2 <= duration <= truth * 1.05  # its clock counts whole milliseconds
            report = profctl_json("report", found["path"])
            assert report["end_ms"] - report["start_ms"] <= 500 + duration + 100 + 200
        firefox.await_profiler("spinInTab")
        truth = firefox.do("fetchAndWait", 1000)
        assert 1000 <= watch.next_in("fetchAndWait")["stall"]["duration_ms"] <= 2 * truth
        watch.finish()
