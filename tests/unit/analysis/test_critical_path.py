"""The critical path, through threads whose every wait has a known end."""

import random
from collections import Counter

import pytest

from profctl.analysis.critical_path.steps import find_path
from profctl.errors import BadInput
from profctl.profile.causes import INTERRUPT, WaitKind, Waker
from profctl.profile.provenance import Provenance
from profctl.render import path_words
from support import profiles
from support.tracks import Track, blocked, idle, view_of, work

IPC_THREAD = Waker("IPC I/O Parent", 1, 99)


def steps_of(*tracks, **choice):
    """Checks that they fill the time."""
    view = view_of(*tracks, **choice)
    steps, now = find_path(view), view.window.start - view.zero
    for step in steps:
        assert step.start_ms == pytest.approx(now)
        assert sum(step.states_ms.values()) == pytest.approx(step.duration_ms, abs=0.1)
        now += step.duration_ms
    assert now == pytest.approx(view.window.end - view.zero)
    return steps


def path(*tracks, **choice):
    steps = steps_of(*tracks, **choice)
    return [(s.tid, s.duration_ms, s.object or s.waited_for or s.function) for s in steps]


def main(*rows, markers=()):
    return Track("GeckoMain", 1, list(rows), listed_markers=markers)


def message(time, direction, other_pid, number=7, kind="P::Reply_Go", sync=False):
    payload = {"direction": direction, "phase": "endpoint", "otherPid": other_pid, "sync": sync}
    return "IPC", time, time, "IPC", payload | {"messageSeqno": number, "messageType": kind}


def test_a_chain_of_two_locks_leads_to_the_disk():
    disk = blocked(70, INTERRUPT, kind=WaitKind.FILE, name="/a.db")
    threads = (
        main(work(10, "ask"), blocked(90, 2, "lock"), work(100, "use")),
        Track("second", 2, [work(20, "hold"), blocked(80, 3), work(95, "finish"), idle(100)]),
        Track("third", 3, [work(30, "prepare"), disk, work(85, "parse"), idle(100)]),
    )
    assert path(*threads, threads="GeckoMain") == [
        (1, 10, "ask"),
        (2, 10, "hold"),
        (3, 10, "prepare"),
        (3, 40, "/a.db"),
        (3, 10, "parse"),
        (2, 10, "finish"),
        (1, 10, "use"),
    ]
    assert [step.needed_by for step in steps_of(*threads)] == [None, *["lock"] * 5, None]


def test_what_a_helper_did_before_it_got_the_task_is_not_on_the_path():
    assert path(
        main(work(10, "ask"), blocked(90, 2), work(100, "use")),
        Track("helper", 2, [work(40, "unrelated"), idle(60, 3), work(100, "answer")]),
        Track("giver", 3, [work(100, "give")]),
    ) == [(1, 10, "ask"), (3, 50, "give"), (2, 30, "answer"), (1, 10, "use")]


def test_the_time_before_a_helpers_birth_stays_with_the_waiter():
    assert path(
        main(blocked(90, 2), work(100, "use")), Track("young", 2, [work(90, "help")], start=50)
    ) == [(1, 50, "young"), (2, 40, "help"), (1, 10, "use")]


@pytest.mark.parametrize("waker", [None, IPC_THREAD])
def test_a_reply_leads_into_the_process_that_sent_it(waker):
    sent = [message(30, "sending", 1, number=6), message(80, "sending", 1)]
    assert path(
        main(idle(90, waker), work(100, "use"), markers=[message(90.5, "receiving", 50)]),
        Track("GeckoMain", 50, [work(100, "layout")], listed_markers=sent, pid=50),
    ) == [(50, 80, "layout"), (1, 10, "P::Reply_Go"), (1, 10, "use")]


def test_a_request_has_all_idle_time_since_it_began():
    url = "https://a.test/slow"
    load = f"Load 1: {url}", 15, 91, "Network", {"URI": url}
    rows = idle(10), work(20, "fetch"), idle(50), work(55, "tick"), idle(90), work(100, "use")
    assert path(main(*rows, markers=[load])) == [
        (1, 10, None),
        (1, 10, "fetch"),
        (1, 30, url),
        (1, 5, "tick"),
        (1, 35, url),
        (1, 10, "use"),
    ]


def timer(time, name):
    return "setTimeout callback", time, time + 0.5, "DOM", {"name": name}


def ticking(kind, waker):
    """Three sleeps that an empty timer ends, up to 60 ms."""
    name = f"{kind} handler with interval 19ms: tick (a.js:1)"
    rows = [row for end in (20, 40, 60) for row in (idle(end - 1, waker), work(end, "tick"))]
    return rows, [timer(end - 1, name) for end in (20, 40, 60)]


def totals(*tracks):
    found = Counter()
    for step in steps_of(*tracks):
        found[step.object or step.function or step.missing] += step.duration_ms
    return found


@pytest.mark.parametrize("waker", [None, Waker("Timer", 1, 9)])
@pytest.mark.parametrize("kind", ["setInterval", "setTimeout"])
def test_a_timeout_has_the_idle_time_since_it_was_set_and_a_repeating_timer_none(kind, waker):
    rows, ticks = ticking(kind, waker)
    name = "setTimeout handler with interval 70ms: retry (a.js:2)"
    page = main(*rows, idle(90, waker), work(100, "use"), markers=[*ticks, timer(90, name)])
    assert totals(page) == {"dependency": 19, name: 68, "tick": 3, "use": 10}


def test_a_long_timeout_does_not_hide_a_request():
    url, name = "https://a.test/slow", "setTimeout handler with interval 90ms: late (a.js:2)"
    markers = [(f"Load 1: {url}", 0, 51, "Network", {"URI": url}), timer(90, name)]
    page = main(idle(50), work(60, "use"), idle(90), work(100, "late"), markers=markers)
    assert totals(page) == {url: 50, "use": 10, name: 30, "late": 10}


@pytest.mark.parametrize(
    ("waker", "workers", "expected"),
    [
        (None, 1, {"crunch": 68, "dependency": 19}),
        (2, 2, {"crunch": 68, "dependency": 19}),
        (None, 2, {"waker": 30, "dependency": 57}),
    ],
)
def test_a_worker_has_the_idle_time_since_its_task_began(waker, workers, expected):
    rows, ticks = ticking("setInterval", None)
    posted = "DOMEvent", 90.1, 91, "DOM", {"eventType": "message"}
    asked = "Worker.postMessage", 19.5, 19.6, "DOM", {}
    page = main(*rows, idle(90, waker), work(100, "use"), markers=[*ticks, asked, posted])
    task = [idle(20), work(90, "crunch"), idle(100)]
    handled = [("DOMEvent", 20, 90, "DOM", {"eventType": "message"})]
    busy = [Track("DOM Worker", 2 + n, task, listed_markers=handled) for n in range(workers)]
    resting = Track("DOM Worker", 9, [idle(100)])
    assert totals(page, *busy, resting) == expected | {"tick": 3, "use": 10}


FRAME = "RefreshDriverTick", 90, 91, "Graphics", {}
NEWS = message(90.5, "receiving", 50, kind="P::Msg_News")


@pytest.mark.parametrize(
    ("waker", "markers"),
    [
        pytest.param(None, [FRAME], id="frame"),
        pytest.param(Waker("SoftwareVsyncThread", 1, 9), [FRAME], id="display"),
        pytest.param(Waker("Timer", 1, 9), [], id="native timer"),
        pytest.param(INTERRUPT, [], id="interrupt"),
        pytest.param(Waker("Xorg", 0, 9), [], id="program"),
        pytest.param(IPC_THREAD, [NEWS], id="message"),
        pytest.param(None, [NEWS], id="message without a waker"),
        pytest.param(2, [], id="thread"),
        pytest.param(None, [("DOMEvent", 90, 91, "DOM", {"eventType": "message"})], id="worker"),
    ],
)
def test_what_an_idle_thread_did_not_ask_for_is_not_its_cause(waker, markers):
    sent = [message(80, "sending", 1, kind="P::Msg_News")]
    steps = steps_of(
        main(work(10, "f"), idle(90, waker), work(100, "use"), markers=markers),
        Track("DOM Worker", 2, [idle(30, Waker("Timer", 1, 9)), work(90, "poll"), idle(100)]),
        Track("GeckoMain", 50, [work(100, "layout")], listed_markers=sent, pid=50),
    )
    assert [path_words.what(step) for step in steps] == ["f", "idle, for (unknown)", "use"]
    assert (steps[1].waited_for, steps[1].missing) == (None, "dependency")


def test_a_task_that_an_idle_thread_gave_has_its_time_whatever_woke_it_meanwhile():
    rows = work(10, "ask"), idle(50, Waker("Timer", 1, 9)), work(55, "tick"), idle(90, 2)
    helper = Track("helper", 2, [idle(10, 1), work(90, "answer"), idle(100)])
    assert totals(main(*rows, work(100, "use")), helper) == {
        "ask": 10,
        "answer": 75,
        "tick": 5,
        "use": 10,
    }


@pytest.mark.parametrize(
    ("kind", "sync", "expected"),
    [("P::Msg_News", False, "waker"), ("P::Reply_Go", False, "waker"), ("P::Reply_Go", True, "f")],
)
def test_only_a_synchronous_reply_frees_a_blocked_thread(kind, sync, expected):
    received = [message(90.5, "receiving", 50, kind=kind, sync=sync)]
    sent = [message(90, "sending", 1, kind=kind, sync=sync)]
    assert totals(
        main(blocked(90), work(100, "use"), markers=received),
        Track("GeckoMain", 50, [work(100, "f")], listed_markers=sent, pid=50),
    ) == {expected: 90, "use": 10}


def test_a_synchronous_request_is_not_charged_to_what_woke_its_event_loop():
    url, send = "https://a.test/slow", "XMLHttpRequest.send"
    rows = blocked(50, 2, send), work(55, "tick"), blocked(90, None, send), work(100, "use")
    page = main(*rows, markers=[(f"Load 1: {url}", 0, 91, "Network", {"URI": url})])
    assert totals(page, Track("other", 2, [work(100, "f")])) == {url: 85, "tick": 5, "use": 10}


def test_a_helpers_work_before_an_unexplained_rest_is_not_on_the_path():
    assert totals(
        main(blocked(90, 2), work(100, "use")),
        Track("helper", 2, [work(40, "unrelated"), idle(60), work(100, "answer")]),
    ) == {"helper": 40, "waker": 20, "answer": 30, "use": 10}


@pytest.mark.parametrize(
    ("waker", "waited_for", "missing", "remedy"),
    [
        (None, None, "waker", "--sudo"),
        (Waker("StreamTrans #4", 1, 9), "thread", "thread", "Add 'StreamTrans' to --threads"),
        (IPC_THREAD, "message", "thread", "ipcmessages"),
        (Waker("Timer", 1, 9), None, "dependency", ""),
        (Waker("Xorg", 0, 9), "program", None, ""),
    ],
)
def test_a_link_that_is_unknown_says_what_would_show_it(waker, waited_for, missing, remedy):
    step = steps_of(main(blocked(90, waker), work(100, "use")))[0]
    assert (step.duration_ms, step.waited_for, step.missing) == (90, waited_for, missing)
    assert remedy in step.remedy if remedy else step.remedy is None


@pytest.mark.parametrize(
    ("features", "is_privileged", "for_waker"),
    [
        (["ipcmessages"], False, "Record with --sudo."),
        ([], True, "Record with --features +ipcmessages."),
        (["ipcmessages"], True, None),
    ],
)
def test_no_remedy_is_what_the_recording_had(features, is_privileged, for_waker):
    view = view_of(main(idle(90), work(100)))
    view.configuration = {"features": [*features, "nostacksampling"]}
    view.provenance = Provenance(backends=["sampler"], sampler_privileged=is_privileged)
    for_stack = "Record without the feature nostacksampling."
    assert [step.remedy for step in find_path(view)] == [for_waker, for_stack]


def test_another_profilers_file_gets_no_advice_for_firefox():
    steps = steps_of(Track("app.rb", 1, [idle(90), work(100, "use")]))
    assert list(path_words.gaps(steps)) == ["Unknown: 90 ms in waits whose end nothing explains."]


def test_a_probe_that_a_launch_did_not_fire_says_what_it_needs():
    with pytest.raises(BadInput, match="needs a display") as raised:
        launch = main(work(100, "f"), markers=[("main", 5, 5, "Other", {})])
        view_of(launch, between=("start", "first-paint"))
    assert raised.value.fix == "Choose one that did: main."


@pytest.mark.parametrize("seed", range(30))
def test_the_steps_fill_the_time_even_if_the_wakers_contradict_each_other(seed):
    chance, tracks = random.Random(seed), []
    for tid in range(1, 5):
        start, *ends = sorted(chance.sample(range(60), 12))
        rows = [chance.choice((idle, blocked))(end, chance.randint(1, 5)) for end in ends]
        rows = [work(row[0], "f") if chance.random() < 0.3 else row for row in rows]
        tracks.append(Track("GeckoMain" if tid == 1 else "other", tid, rows, start))
    assert steps_of(*tracks)


def test_between_takes_a_probe_whichever_threads_are_chosen():
    painted = "NotifyObservers", 40, 41, "Other", {"name": "widget-first-paint"}
    threads = main(work(100, "start"), markers=[painted]), Track("other", 2, [work(100, "f")])
    assert path(*threads, threads="other", between=("start", "first-paint")) == [(2, 40, "f")]
    with pytest.raises(BadInput, match="'xpcom-shutdown' did not fire"):
        view_of(*threads, between=("start", "xpcom-shutdown"))


def test_the_command(cli):
    samples = profiles.steady(("main;parse", 60), ("main;draw", 40))
    document = profiles.process(profiles.thread(samples=samples, markers=[("Task", 5, 9, 1)]))
    steps = cli("report", document, "--critical-path", "--json")["critical_path"]
    assert [step["function"] for step in steps] == ["parse", "draw"]
    assert "Critical path: " in cli("report", document, "--critical-path")
    assert cli("report", document, "--json")["critical_path"] is None
    assert "--between" in cli("report", document, "--critical-path", "--during", "Task", expect=2)
