"""No finding has more time than `--between` or `--during` chose, or than its thread used."""

import pytest

import profctl
from support import trimming

TIMER = "setTimeout callback"
ROUNDING_MS = 0.05


def marked_ms(path, tid, name):
    """The sum of a thread's markers of that name, straight from the file."""
    [thread] = [each for each in trimming.threads(trimming.read(path)) if each["tid"] == tid]
    rows = (row for row in thread["markers"]["data"] if thread["stringTable"][row[0]] == name)
    return sum(end - start for _, start, end, *_ in rows)


def test_during_its_callbacks_a_timer_and_its_thread_have_the_time_of_those(cli, recording):
    path = recording("waking-157").path
    report = cli("report", path, "--threads", "127.0.0.1", "--during", TIMER, "--json").json
    [thread], [timer] = report["threads"], report["wakeups"]
    chosen_ms = marked_ms(path, thread["tid"], TIMER)
    assert thread["span_ms"] == pytest.approx(chosen_ms, abs=ROUNDING_MS)
    # The thread was without a CPU for a part of some callbacks.
    assert 0.7 * chosen_ms <= timer["cpu_ms"] <= thread["cpu_ms"] <= chosen_ms


@pytest.mark.parametrize(
    "choice",
    [
        ("--during", TIMER),
        ("--during", "RefreshDriverTick"),
        ("--during", "Awake"),
        ("--between", "2s", "2.2s"),
    ],
)
def test_wakeups_and_frames_fit_in_their_threads_time(cli, recording, choice):
    report = cli("report", recording("waking-157").path, "--json", "--limit", "0", *choice).json
    assert report["wakeups"]
    for thread in report["threads"]:
        woken = (each for each in report["wakeups"] if each["tid"] == thread["tid"])
        assert sum(each["cpu_ms"] or 0 for each in woken) <= (thread["cpu_ms"] or 0) + ROUNDING_MS
        runs = (each for each in report["frames"] if each["tid"] == thread["tid"])
        assert sum(each["duration_ms"] for each in runs) <= thread["span_ms"] + ROUNDING_MS


def test_a_run_of_dropped_frames_is_cut_to_the_chosen_time(recording):
    path = recording("janky-157").path
    [whole] = [run for run in profctl.load(path).frames if run.function == "moveParticles"]
    start, end = whole.start_ms + 510, whole.start_ms + 1010
    [part] = profctl.load(path, between=(f"{start}ms", f"{end}ms")).frames
    assert start <= part.start_ms < part.start_ms + part.duration_ms <= end
    assert part.stage == "script"


@pytest.mark.parametrize("between", [("13.19s", "13.25s"), ("13.3s", "14.4s")])
def test_gleans_ledger_and_the_path_add_up_to_the_chosen_time(cli, recording, between):
    flags = ("--json", "--limit", "0", "--critical-path", "--between", *between)
    report = cli("report", recording("glean-157-launch").path, *flags).json
    ledger, chosen_ms = report["glean"], report["end_ms"] - report["start_ms"]
    [dispatcher] = [each for each in report["threads"] if each["name"] == "glean.dispatcher"]
    rows = [*ledger["metrics"], *ledger["pings"], *ledger["unattributed"]]
    assert dispatcher["cpu_ms"] > 1
    assert sum(row["cpu_ms"] for row in rows) == pytest.approx(dispatcher["cpu_ms"], abs=0.05)
    for spans in (ledger["phases"], report["critical_path"]):
        assert sum(each["duration_ms"] for each in spans) == pytest.approx(chosen_ms, abs=0.05)
