"""The faults that only a real Firefox can make."""

import os
import signal
import time

from support.firefox import launch
from support.processes import page_process, profctl_json, until


def caveats_after_saving(firefox):
    os.kill(firefox.pid, signal.SIGUSR2)
    until(lambda: "SamplerThread" not in firefox.thread_names(), "the profile", 120)
    [saved] = (firefox.home / "Downloads").glob("profile_*.json")
    return {c["kind"]: c["text"] for c in profctl_json("report", saved)["caveats"]}


def test_a_buffer_that_really_wrapped():
    settings = {"": 1, "_FILTERS": "*", "_INTERVAL": 0.2, "_ENTRIES": 1 << 24}
    env = {f"MOZ_PROFILER_STARTUP{key}": str(value) for key, value in settings.items()}
    with launch(157, env=env) as firefox:
        time.sleep(30)  # nothing outside Firefox shows how full its buffer is
        assert "buffer_wrapped" in caveats_after_saving(firefox)


def test_a_child_that_really_did_not_answer():
    with launch(157, env={"MOZ_PROFILER_STARTUP": "1"}) as firefox:
        child = page_process(firefox.pid)
        child.suspend()
        assert f"pid {child.pid}" in caveats_after_saving(firefox)["missing_processes"]
