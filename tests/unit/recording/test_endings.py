"""Which endings of Firefox's children are told, and which count as a loss."""

from signal import SIGSEGV, SIGTERM
from types import SimpleNamespace

import pytest

from profctl.profile.model import ProfiledProcess, Thread
from profctl.profile.provenance import Provenance
from profctl.recording.endings import note_endings


def process(pid, kind, died, status=0, engine="perf"):
    made = ProfiledProcess(pid, kind, kind, os_ids=[pid], exit_status=status)
    made.threads = [Thread("GeckoMain", pid, pid, made, None, 0, 0, died, engine, [pid])]
    return made


def noted(child, parent_died):
    processes = [process(1, "default", parent_died), process(2, "tab", 6500), child]
    threads, notes = process(1, "default", None, engine=None).threads + child.threads, Provenance()
    note_endings(
        SimpleNamespace(threads=threads), SimpleNamespace(processes=processes), notes, True
    )
    return notes.endings, notes.missing_processes


@pytest.mark.parametrize(
    ("kind", "died", "status", "told"),
    [
        ("rdd", 6700, -SIGTERM, None),
        ("utility", 1000, -SIGTERM, None),
        ("rdd", 6700, None, None),
        ("rdd", 1000, None, "ended"),
        ("rdd", 6700, -SIGSEGV, "was killed by SIGSEGV"),
        ("tab", 1000, -SIGTERM, "was killed by SIGTERM"),
        ("tab", 6700, None, "ended"),
    ],
)
def test_a_child_that_gave_no_profile_before_firefox_quit(kind, died, status, told):
    """As in a real quit: the last tab ends, then the helpers, and the parent once it has saved."""
    expected = ([f"The {kind} process 3 {told}."], [3]) if told else ([], [])
    assert noted(process(3, kind, died, status), parent_died=7500) == expected


def test_closed_tabs_are_no_quit():
    ended = (["The rdd process 3 ended."], [3])
    assert noted(process(3, "rdd", 6700, None), parent_died=None) == ended
