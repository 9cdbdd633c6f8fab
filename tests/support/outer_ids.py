"""Checks the ids that profctl shows for a sandboxed Firefox against those in /proc."""

import contextlib

import psutil

from support.processes import profctl_json


def thread_ids(pid):
    """The pid and tid of each thread in that process and below it."""
    parent, found = psutil.Process(pid), set()
    for process in (parent, *parent.children(recursive=True)):
        with contextlib.suppress(psutil.Error):
            found |= {(process.pid, thread.id) for thread in process.threads()}
    return found


def assert_outer_ids(saved, pid, alive):
    """`saved` has GeckoMain and glean.dispatcher. `alive` is `thread_ids` from before the stop."""
    ids = {(each["pid"], each["tid"]) for each in saved["threads"]}
    (glean,) = (each for each in saved["threads"] if each["name"] == "glean.dispatcher")
    assert glean["pid"] == pid and {(pid, pid), (pid, glean["tid"])} <= ids & alive
    assert any(other != pid for other, _ in ids & alive)  # a child process
    assert len(ids) == len(saved["threads"]) and min(map(min, ids)) > 0

    def reported(threads):
        found = profctl_json("report", saved["path"], "--threads", threads, "--limit", 0)["threads"]
        return {(each["pid"], each["tid"]) for each in found}

    assert reported(f"tid:{glean['tid']}") == {(pid, glean["tid"])}
    assert reported(f"pid:{pid}") == {each for each in ids if each[0] == pid}
