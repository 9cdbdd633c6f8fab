"""A thread that the stand-in simpleperf recorded, against its own clocks."""

import pytest

from support.adbd import APP, open_app
from support.late_thread import late_thread, profileable_device
from support.processes import profctl, profctl_json
from support.sampling import tracks


@pytest.mark.root
@pytest.mark.perf
def test_a_late_thread_has_its_own_times_on_firefoxs_clock(home, monkeypatch):
    with profileable_device(home, monkeypatch) as device:
        open_app(device)
        profctl("start", *APP, "--threads", "late.worker", "--features=-java")
        truths = [late_thread(device)]
        profctl("capture", *APP, "-o", "so-far.json")  # which begins a new trace
        truths.append(late_thread(device))
        profctl("stop", "-o", "p.json", "--symbol-dir", "symbols")
    found = sorted(tracks("p.json", "late.worker"), key=lambda track: track.start)
    for track, (start, end, cpu, slept, stolen) in zip(found, truths, strict=True):
        assert track.start == pytest.approx(start, abs=5e6)
        assert track.end == pytest.approx(end, abs=5e6)
        # A trace has only the switches, so it cannot tell stolen time from CPU time.
        assert track.notes["cpuMs"] == pytest.approx((cpu + stolen) / 1e6, rel=0.05)
        report = profctl_json("report", "p.json", "--threads", f"tid:{track.tid}")
        functions = {each["name"]: each for each in report["functions"]}
        # The timer fires once for a long theft, so only some of that time has a stack.
        assert 0.95 * 300 <= functions["burn"]["total_cpu_ms"] <= 1.05 * 300 + stolen / 1e6
        dozing = sum("doze" in sample.frames for sample in track.waiting)  # one for each ms
        assert dozing == pytest.approx(slept / 1e6, rel=0.05)
