"""A Firefox that knows its processes and threads by other ids than the user does."""

import psutil
import pytest

from support.firefox import launch
from support.kernel import unshare
from support.outer_ids import assert_outer_ids, thread_ids
from support.processes import profctl_json
from support.saved import SavedProfile, rows
from support.tools import NEWEST_FIREFOX


@pytest.fixture(scope="class")
def firefox_pid():
    prefix = unshare("--map-current-user", "--pid", "--fork", "--mount-proc", "--kill-child")
    with launch(NEWEST_FIREFOX, devtools=True, prefix=prefix) as sandbox:
        (firefox,) = psutil.Process(sandbox.pid).children()
        yield firefox.pid


class TestOuterIds:
    def test_threads_and_markers_have_them(self, firefox_pid):
        flags = ["--threads", "GeckoMain,glean.dispatcher", "--features", "+ipcmessages"]
        profctl_json("start", firefox_pid, *flags)
        alive = thread_ids(firefox_pid)
        saved = profctl_json("stop", "--no-symbols")
        assert_outer_ids(saved, firefox_pid, alive)
        parent = SavedProfile(saved["path"]).thread("GeckoMain")
        assert parent["profctlKernel"]["tid"] == parent["tid"] == firefox_pid
        payloads = (row.get("data") or {} for row in rows(parent, "markers"))
        others = {each["otherPid"] for each in payloads if each.get("type") == "IPC"}
        assert others & {pid for pid, _ in alive if pid != firefox_pid}

    def test_a_filter_takes_them_and_no_sampler_is_needed(self, firefox_pid):
        threads = [f"pid:{firefox_pid}"]
        started = profctl_json("start", firefox_pid, "--threads", *threads, "--sampler", "off")
        assert threads[0] in started["configuration"]["threads"] and not started["not_honoured"]
        alive = thread_ids(firefox_pid)
        saved = profctl_json("stop", "--no-symbols")
        ids = {each["name"]: (each["pid"], each["tid"]) for each in saved["threads"]}
        assert {ids["GeckoMain"], ids["Compositor"]} <= alive and not saved["not_honoured"]
        assert {pid for pid, _ in ids.values()} == {firefox_pid}
        assert SavedProfile(saved["path"]).meta["configuration"]["threads"] == threads
