"""`watch` on a real page that runs a nested event loop."""

import time

from support.processes import profctl_json, until
from support.stalling import stalling_firefox, watching


def test_a_synchronous_request_is_captured_and_an_open_alert_is_not():
    flags = ("--before", "500ms", "--after", "100ms", "--cooldown", "0")
    with stalling_firefox() as firefox, watching(firefox.pid, *flags) as watch:
        firefox.do("fetchAndWait", 1000)
        while (found := watch.next())["stall"]["function"] != "fetchAndWait":
            assert found["pid"] != firefox.tab  # Firefox has stalls of its own as it launches
        assert found["stall"]["state"] == "blocked"
        stalls = profctl_json("report", found["path"], "--limit", 0)["stalls"]
        assert [each["function"] for each in stalls].count("fetchAndWait") == 1

        opened = time.monotonic()
        firefox.begin("alert", "Still there?")
        until(lambda: time.monotonic() > opened + 2, "four times the trigger's length")
        assert [each for each in watch.finish() if each["pid"] == firefox.tab] == []
        assert "alert took" not in firefox.firefox.log
