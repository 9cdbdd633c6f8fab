import copy
import random

import pytest
from rich.cells import cell_len

from profctl.profile.function_names import without_arguments
from profctl.render.terminal.layout import Layout
from profctl.symbols.demangle import demangle
from support.profiles import loaded, process, steady, thread

JS = "draw (https://example.org/app.js?v=2:10:4)[3]"
POLL = "poll (in libc.so.6)"
UNKNOWN_CAUSE = {"object": None, "woken_by": None, "kind": "unseen"}
WORK = steady(
    (f"(root);main;{JS};fill(int) (in libxul.so)", 30),
    (f"(root);main;{JS}", 10),
    ("(root);main;layout;layout;layout", 20),
    (f"(root);main;Sleep;{POLL}", 100, 0),
    ("(root);main;Save (in libxul.so);fsync (in libc.so.6)", 60, 0),
)
MARKERS = [
    ("Mark", 30, 0, 0, {"type": "Text", "name": "clicked"}),
    ("Mark", 50, 0, 0, {"type": "Text", "name": "5"}),
    ("Reflow", 40, 60, 1),
    ("Reflow", 70, 72, 1),
    ("Awake", 0, 200, 1),
]
PROFILE = process(
    thread(samples=WORK, markers=MARKERS),
    thread("Timer", steady((f"(root);Run (in libxul.so);{POLL}", 220, 0)), tid=2),
    profilingStartTime=0,
)


def figures(functions):
    return [(f["name"], f["self_ms"], f["total_ms"]) for f in functions]


def test_self_and_total_time_leave_out_waits_and_count_recursion_once(cli):
    report = cli("report", PROFILE, "--json")
    assert figures(report["functions"]) == [
        ("fill(int)", 30, 30),
        ("layout", 20, 20),
        ("draw", 10, 40),
    ]
    assert report["functions"][2]["kind"] == "js"
    assert report["functions"][2]["origin"] == "https://example.org/app.js?v=2:10:4"
    assert [f["name"] for f in report["functions_by_total"]] == ["draw", "fill(int)", "layout"]
    main, timer = report["threads"]
    assert (main["cpu_ms"], main["running_ms"], main["waiting_ms"]) == (60, 60, 160)
    assert main["timeline_ms"] == [11] * 5 + [5] + [0] * 14
    assert main["waits"] == [
        {
            "call": "poll",
            "caller": "Sleep",
            "state": "idle",
            "idle": True,
            "ms": 100,
            **UNKNOWN_CAUSE,
        },
        {
            "call": "fsync",
            "caller": "Save",
            "state": "blocked",
            "idle": False,
            "ms": 60,
            **UNKNOWN_CAUSE,
        },
    ]
    assert (timer["running_ms"], timer["waits"][0]["caller"]) == (0, "Run")
    assert [(m["name"], m["duration_ms"], m["count"]) for m in report["markers"]] == [
        ("Reflow", 20, 2)
    ]
    assert report["caveats"] == []


def test_blocking_and_idleness_are_listed_apart(cli):
    screen = cli("report", PROFILE)
    blocked, waiting, idle = (
        screen.partition(title)[2].partition("\n\n")[0]
        for title in ("Blocked in", "Waiting in", "Idle in")
    )
    assert [line.split()[2:5] for line in blocked.splitlines()[1:]] == [["27%", "Save", "fsync"]]
    assert [line.split()[3:5] for line in waiting.splitlines()[1:]] == [["Run", "poll"]]
    assert [line.split()[3:5] for line in idle.splitlines()[1:]] == [["Sleep", "poll"]]


def test_unnamed_time_goes_to_the_nearest_named_caller(cli):
    samples = steady(*((f"main;Reflow;0x1100;{0x1200 + n:#x}", 1) for n in range(9)), ("main;f", 2))
    document = process(thread(samples=samples), libs=[XUL])
    report = cli("report", document, "--tree", "--json")
    assert report["unnamed"] == [{"name": "Reflow", "kind": "label", "origin": "", "ms": 9}]
    assert [f["name"] for f in report["functions"][:2]] == ["f", "libxul.so+0x200"]
    assert "libxul.so+0x100" not in str(report)
    assert "9.0 ms  Reflow" in cli("report", document).partition("Unnamed native code")[2]


def test_waits_can_be_counted_too(cli):
    report = cli("report", PROFILE, "--waits", "--threads", "geckomain", "--json")
    assert figures(report["functions"])[:2] == [("poll", 100, 100), ("fsync", 60, 60)]


def test_a_stack_that_firefox_copies_for_a_sleeping_thread_is_not_hot(cli):
    samples = steady(("stale (in libxul.so)", 300, 0), ("preempted (in libxul.so)", 30, 0))
    report = cli("report", process(thread(samples=samples)), "--json")
    assert [f["name"] for f in report["functions"]] == ["preempted"]


def test_without_cpu_figures_waits_are_known_by_their_labels(cli):
    samples = steady((POLL, 30, None), *[("memcpy (in libc.so.6)", 1, None), ("f", 1, None)] * 5)
    [main] = cli("report", process(thread(samples=samples), profilingStartTime=0), "--json")[
        "threads"
    ]
    assert (main["cpu_ms"], main["running_ms"], main["waiting_ms"]) == (None, 10, 30)
    assert sum(main["timeline_ms"][15:]) == sum(main["timeline_ms"]) > 0


def test_the_sparse_waits_that_version_0_1_saved_are_weighed_by_time(cli):
    waits = "Recv (in libxul.so);Sleep"
    samples = [(waits, 0, 0), (waits, 500, 0), ("work", 501, 1), ("work", 502, 1)]
    samples += [(waits, 503, 1), (waits, 600, 0), (waits, 610, 0.5), (waits, 800, 0)]
    samples += [("(running)", 900, 30)]
    document = process(thread("glean.dispatcher", samples, profctl={"cpuMs": 33.5}))
    [found] = cli("report", document, "--json")["threads"]
    assert (found["source"], found["cpu_ms"], found["waiting_ms"]) == ("sampler", 33.5, 901 - 33.5)
    assert figures(found["functions"]) == [("(running)", 30.5, 30.5), ("work", 3, 3)]
    [part] = cli("report", document, "--between", "100ms", "200ms", "--json")["threads"]
    assert part["waiting_ms"] == 100


def test_trees(cli):
    def tree(flag):
        nodes = cli("report", PROFILE, flag, "--json")["threads"][0]["tree"]
        return [(node["depth"], node["name"], node["total_ms"]) for node in nodes]

    assert tree("--tree") == [
        *[(0, "main", 60), (1, "draw", 40), (2, "fill(int)", 30)],
        *[(1, "layout", 20), (2, "layout", 20), (3, "layout", 20)],
    ]
    assert tree("--inverted")[:4] == [
        *[(0, "fill(int)", 30), (1, "draw", 30), (2, "main", 30), (0, "layout", 20)]
    ]
    assert "  - draw " in cli("report", PROFILE, "--tree")


@pytest.mark.parametrize("arguments", [["report", "--tree"], ["report", "--inverted", "--json"]])
def test_a_very_deep_stack(cli, arguments):
    frames = [f"f{depth % 1500}" for depth in range(3000)]
    document = process(thread(samples=steady((frames, 2))))
    assert "f1499" in str(cli(arguments[0], document, *arguments[1:]))


@pytest.mark.parametrize(
    ("edges", "span", "hottest"),
    [
        (("0", "30ms"), (0, 30), [("fill(int)", 30, 30)]),
        (("clicked", "5"), (30, 50), [("draw", 10, 10), ("layout", 10, 10)]),
        (("Reflow", "Reflow"), (40, 60), [("layout", 20, 20)]),
        (("0.055s", "end"), (55, 220), [("layout", 5, 5)]),
        (("start", "clicked"), (0, 30), [("fill(int)", 30, 30)]),
    ],
)
def test_between_times_marks_and_markers(cli, edges, span, hottest):
    report = cli("report", PROFILE, "--between", *edges, "--json")
    assert (report["start_ms"], report["end_ms"]) == span
    assert figures(report["functions"]) == hottest


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        (["--between", "cliked", "end"], "Did you mean 'clicked'?"),
        (["--between", "5", "clicked"], "earlier one first"),
        (["--between", "9s", "10s"], "lasts 0.220s"),
        (["--threads", "Timmer"], "Did you mean 'Timer'?"),
        (["--threads", ","], "no thread"),
        (["--symbol-dir", "absent"], "not a folder"),
    ],
)
def test_bad_arguments(cli, arguments, says):
    assert says in cli("report", PROFILE, *arguments, expect=2)


ASKED = [[1, "Waiting for pending profile, pid:", pid] for pid in (7, 8)]
LOG = {"1": {"events": [*ASKED, [2, "Got profile from pid, with size:", 7, 100]]}}
DROPPED = {"1": {"bufferGlobalController": {"updates": [[1, 5.5, 1], [1, 5.5, -1]]}}}
XUL = {"name": "libxul.so", "start": 0x1000, "end": 0x2000, "offset": 0}


@pytest.mark.parametrize(
    ("changes", "kind", "says"),
    [
        ({"profilingStartTime": -5000, "contentEarliestTime": 0}, "buffer_wrapped", "5.0 s"),
        ({"other": {"profileGatheringLog": LOG}}, "missing_processes", "pid 8."),
        (
            {"profilingStartTime": -5000, "contentEarliestTime": 9000, "profilingEndTime": 1000},
            "buffer_wrapped",
            "6.0 s",
        ),
        ({"profilingStartTime": -900, "other": {"profilingLog": DROPPED}}, "buffer_wrapped", "0.9"),
        ({"processType": 0}, "missing_processes", "Only the parent"),
        ({"profctl": {"missingProcesses": [4, 5]}}, "missing_processes", "pid 4, 5."),
        ({"profctl": {"lostSamples": 1200}}, "lost_samples", "1,200 samples"),
        ({"interval": 0.25}, "lost_samples", "every 1.0 ms, not every 0.25 ms"),
        ({"profctl": {"samplerWrapped": True}}, "sampler_wrapped", "sampler's buffer"),
        ({"profctl": {"notHonoured": ["--interval 5ms"]}}, "not_honoured", "--interval 5ms"),
        ({"profctl": {"incomplete": ["It timed out."]}}, "incomplete", "It timed out."),
        ({"libs": [XUL]}, "unresolved_symbols", "100% of the time"),
        ({"version": 99}, "newer_format", "newer"),
    ],
)
def test_the_screen_has_each_reason_for_distrust(cli, changes, kind, says):
    document = process(thread(samples=steady(("0x1234", 5))), **changes)
    assert [caveat["kind"] for caveat in cli("report", document, "--json")["caveats"]] == [kind]
    lines = cli("report", document).splitlines()
    [caveat] = [line for line in lines if line.startswith("! ")]
    assert says in caveat
    is_partial = kind in ("buffer_wrapped", "missing_processes", "sampler_wrapped", "incomplete")
    assert (lines[0] == caveat) == is_partial


def test_threads_that_queue_for_a_cpu_are_a_caveat(cli):
    [caveat] = cli("report", process(thread(samples=steady(("f", 1200, 0.3)))), "--json")["caveats"]
    assert (caveat["kind"], "30%" in caveat["text"]) == ("busy_machine", True)


def test_samples_after_the_parents_end_are_left_out_as_in_the_viewer(cli):
    child = process(thread(samples=steady(("f", 30)), pid=2, tid=2))
    document = process(processes=[child], profilingStartTime=0, profilingEndTime=20)
    assert figures(cli("report", document, "--json")["functions"]) == [("f", 20, 20)]


def test_a_pause_is_named_and_is_not_spread_over_the_samples(cli):
    samples = steady(("a", 50)) + steady(("a", 50), start=1050)
    pauses = {"pausedRanges": [{"startTime": 50, "endTime": 1050, "reason": "profiler-paused"}]}
    report = cli("report", process(thread(samples=samples), other=pauses), "--json")
    assert figures(report["functions"]) == [("a", 100, 100)]
    assert [caveat["kind"] for caveat in report["caveats"]] == ["paused"]


@pytest.mark.parametrize("extra", [[], ["--tree"]])
def test_names_stay_text_and_lines_fit(cli, extra):
    name = "[bold]\x1b]0,x\x07\n\u202e" + "長" * 200
    samples = steady(([name], 5), ([f"{name} ({name}:1:2)"], 5), ([name, POLL], 5, 0))
    document = process(
        thread(name, samples, [(name, 1, 2, 1, {"name": name + "!"})], processName=name),
        product=name,
        profctl={"incomplete": [name]},
    )
    screen = cli("report", document, *extra)
    assert "[bold]\\x1b]0,x\\x07\\n\\u202e" in screen
    assert all(line.isprintable() and cell_len(line) <= 80 for line in screen.split("\n"))


def test_any_value_anywhere_gives_a_result_or_a_clear_error(cli):
    def slots(value):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            if isinstance(value[key], dict | list):
                yield from slots(value[key])

    samples = steady((f"{JS};0x1234", 2), (f"Sleep;{POLL}", 2, 0))
    threads = thread(samples=samples, markers=MARKERS[:3]), thread(samples=samples, profctl={})
    sound = process(*threads, libs=[XUL], other={"profileGatheringLog": LOG}, profctl={})
    commands = [["report"], ["report", "--inverted"], ["export", "--format", "trace-event"]]
    chance = random.Random(5)
    for _ in range(60):
        document = copy.deepcopy(sound)
        holder, key = chance.choice(list(slots(document)))
        holder[key] = chance.choice([None, -1, 0, 99, 10**40, 1e300, "", "x", [], {}, [[]], True])
        command, *arguments = chance.choice(commands)
        assert cli(command, document, *arguments, expect=None)


def test_a_sparkline_shows_the_least_activity_and_has_an_ascii_form():
    assert Layout(80, unicode=True).sparkline([0, 0.001, 5, 10]) == " ▁▅█"
    assert Layout(80, unicode=False).sparkline([0, 0.001, 10]) == " .@"


@pytest.mark.parametrize(
    ("name", "short"),
    [
        ("nsTArray<RefPtr<A>>::Add<int>(int, void (*)(int)) const", "nsTArray::Add"),
        ("(anonymous namespace)::Run()", "(anonymous namespace)::Run"),
        ("<A as core::fmt::Debug>::fmt", "<A as core::fmt::Debug>::fmt"),
        ("Task::operator()()", "Task::operator()"),
    ],
)
def test_the_screen_drops_arguments(name, short):
    assert without_arguments(name) == short


@pytest.mark.parametrize(
    ("symbol", "readable"),
    [
        (
            "_ZN3std2rt10lang_start28_$u7b$$u7b$closure$u7d$$u7d$17h0123456789abcdefE.llvm.42",
            "std::rt::lang_start::{{closure}}",
        ),
        ("memcpy@@GLIBC_2.14", "memcpy"),
        ("_Znot mangled", "_Znot mangled"),
    ],
)
def test_demangling(symbol, readable):
    assert demangle(symbol) == readable


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("<Foo as constants::Bar>::get", "<Foo as constants::Bar>::get"),
        ("Foo::get(int) const", "Foo::get"),
        ("Foo::get() const::{lambda}", "Foo::get::{lambda}"),
    ],
)
def test_a_name_loses_only_its_arguments_and_qualifiers(name, shown):
    assert without_arguments(name) == shown


@pytest.mark.parametrize(
    ("target", "product"),
    [("Firefox 153.9.0", "Firefox 153.9.0"), ("org.mozilla.firefox on X", "Firefox 153.0")],
)
def test_the_build_is_called_what_start_called_it(target, product):
    meta = {"misc": "rv:153.0", "profctl": {"version": 1, "target": target}}
    assert loaded(process(thread(samples=steady(("a", 2))), **meta)).product == product
