"""Budgets on what a real engine could not see."""

from support import recordings
from support.processes import profctl_json


def test_a_functions_budget_is_not_kept_by_a_thread_without_running_stacks():
    path = recordings.stored("timed-ptrace-waits").replay()
    report = profctl_json("report", path, "--budget", "self:timed<=0.01ms", expect=None)
    (check,) = report["budgets"]
    assert check["status"] == "unsure"
    assert "have no stack" in check["reason"]
