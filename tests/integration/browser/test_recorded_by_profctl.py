"""From `start` to a named function, and the faults that only a real Firefox can make."""

import os
import signal
import time

import pytest

from profctl.system import procfs
from support.firefox import launch
from support.processes import page_process, profctl, profctl_json, until


def sleep_clock(pid, tid):
    """Milliseconds that stand still while the thread runs or waits for a CPU."""
    return (time.monotonic_ns() - sum(procfs.schedstat(pid, tid)[:2])) / 1e6


def test_a_recording_reads_as_a_report_with_gleans_thread_and_the_pages_function():
    with launch(128, devtools=True) as firefox:
        profctl("start", firefox.pid, "--threads", "glean.dispatcher,GeckoMain")
        [tid] = [t for t, stat in procfs.live_threads(firefox.pid) if "glean.disp" in stat.name]
        before = sleep_clock(firefox.pid, tid)
        profctl("mark", firefox.pid, "from here")
        profctl("mark", firefox.pid, "to here")
        asleep_ms = sleep_clock(firefox.pid, tid) - before
        profctl("stop", firefox.pid, "-o", "named.json.gz")

    report = profctl_json("report", "named.json.gz", "--no-symbols", "--limit", 0)
    glean = next(thread for thread in report["threads"] if thread["name"] == "glean.dispatcher")
    assert glean["source"] == "sampler"
    # Waits count by their length, however few samples the viewer gets for them.
    in_waits = sum(wait["ms"] for wait in glean["waits"])
    assert in_waits == pytest.approx(glean["waiting_ms"], abs=0.001 * len(glean["waits"]))
    assert in_waits >= 0.95 * asleep_ms
    assert "syscall" in [wait["call"] for wait in glean["waits"]]  # named by `stop`
    assert "crunchNumbers" in [function["name"] for function in report["functions_by_total"]]
    assert "glean.dispatcher" in profctl("report", "named.json.gz").stdout

    part = profctl_json("report", "named.json.gz", "--between", "from here", "to here")
    assert report["start_ms"] < part["start_ms"] < part["end_ms"] <= report["end_ms"]
    longest = max(t["waiting_ms"] for t in part["threads"] if t["name"] == "glean.dispatcher")
    assert longest <= part["end_ms"] - part["start_ms"] + 0.01


def caveats_after_saving(firefox):
    os.kill(firefox.pid, signal.SIGUSR2)
    until(lambda: "SamplerThread" not in firefox.thread_names(), "the profile", 120)
    [saved] = (firefox.home / "Downloads").glob("profile_*.json")
    return {c["kind"]: c["text"] for c in profctl_json("report", saved)["caveats"]}


@pytest.mark.release
def test_a_buffer_that_really_wrapped():
    settings = {"": 1, "_FILTERS": "*", "_INTERVAL": 0.2, "_ENTRIES": 1 << 24}
    env = {f"MOZ_PROFILER_STARTUP{key}": str(value) for key, value in settings.items()}
    with launch(157, env=env) as firefox:
        time.sleep(30)  # nothing outside Firefox shows how full its buffer is
        assert "buffer_wrapped" in caveats_after_saving(firefox)


@pytest.mark.release
def test_a_child_that_really_did_not_answer():
    with launch(157, env={"MOZ_PROFILER_STARTUP": "1"}) as firefox:
        child = page_process(firefox.pid)
        child.suspend()
        assert f"pid {child.pid}" in caveats_after_saving(firefox)["missing_processes"]
