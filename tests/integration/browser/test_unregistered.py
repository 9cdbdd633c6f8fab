"""Glean's tracks without the sampler, as on Windows and macOS."""

from pathlib import Path

import pytest

from profctl.firefox.devtools_console import Console
from support.firefox import launch
from support.processes import profctl, profctl_json, until
from support.saved import SavedProfile
from support.tools import NEWEST_FIREFOX

# Each call rewrites Glean's store. The last one returns once the dispatcher has done them all.
WORK = """() => {
  for (let n = 0; n < 40; n++) Glean.systemOs.libstdcxxVersion.set(`${n}`);
  Glean.systemOs.libstdcxxVersion.testGetValue();
}"""
# Glean records, and drops its pings.
GLEAN_PREFS = {
    "datareporting.healthreport.uploadEnabled": True,
    "telemetry.fog.test.localhost_port": -1,
}
READY = "() => Services.fog.initializeFOG()"


@pytest.mark.release
def test_the_dispatcher_has_the_cpu_time_that_the_kernel_counted():
    with launch(NEWEST_FIREFOX, devtools=True, prefs=GLEAN_PREFS) as firefox:
        tasks = Path(f"/proc/{firefox.pid}/task")

        def kernel_ms():
            named = (p.parent for p in tasks.glob("*/comm") if "glean.dispatche" in p.read_text())
            return sum(int((each / "schedstat").read_text().split()[0]) for each in named) / 1e6

        def in_browser(function):
            with Console(str(firefox.socket), 60) as console:
                return console.call(function)

        def await_listing():
            """Firefox's sampler thread lists the threads between two of its sleeps."""
            (status,) = (
                path.with_name("status")
                for path in tasks.glob("*/comm")
                if path.read_text() == "SamplerThread\n"
            )

            def sleeps():
                return int(status.read_text().split("\nvoluntary_ctxt_switches:")[1].split()[0])

            enough = sleeps() + 200
            until(lambda: sleeps() > enough, "Firefox to list its threads")

        in_browser(READY)
        in_browser(WORK)
        before_start = kernel_ms()
        flags = ["--sampler", "off", "--threads", "glean.dispatcher", "--interval", "5"]
        started = profctl_json("start", firefox.pid, *flags)
        await_listing()
        before_work = kernel_ms()
        in_browser(WORK)
        after_work = kernel_ms()
        await_listing()
        stopped = profctl("stop", "-o", "p.json")
        after_stop = kernel_ms()
    assert (started["backends"], started["not_honoured"]) == (["devtools"], [])
    assert "No thread matches" not in stopped.stderr
    assert SavedProfile("p.json").names == {"GeckoMain", "glean.dispatcher"}
    threads = profctl_json("report", "p.json", "--threads", "glean")["threads"]
    assert {each["source"] for each in threads} == {"markers"}
    cpu_ms = sum(each["cpu_ms"] for each in threads)
    assert 0 < after_work - before_work <= cpu_ms + 0.01
    assert cpu_ms <= after_stop - before_start + 0.01
