import pytest

from support.profiles import process, script, steady, thread

ANIMATING = {"type": "Text", "name": "Tick reasons: HasObservers (1x Frame request callback doc)"}
REPAINTING = {"type": "Text", "name": "Tick reasons: HasPendingRenderingSteps(Paint)"}
SCRIPT, LAYOUT = "requestAnimationFrame callbacks", "Reflow (interruptible)"


def ticks(count, every, lasting, inside=SCRIPT, start=0, reasons=ANIMATING):
    times = [start + every * number for number in range(count)]
    return [
        marker
        for time in times
        for marker in (
            (inside, time, time + lasting, 1),
            ("RefreshDriverTick", time, time + lasting, 1, reasons),
        )
    ]


def runs(cli, *threads, **meta):
    return cli("report", process(*threads, **meta), "--json")["frames"]


def test_frames_that_follow_each_other_at_once_are_counted_over_the_whole_run(cli):
    samples = steady((script("draw"), 1050))
    [run] = runs(cli, thread(samples=samples, markers=ticks(31, 35, 35)), profilingStartTime=0)
    assert (run["start_ms"], run["duration_ms"], run["shown"]) == (0, 1050, 30)
    assert (run["dropped"], run["stage"], run["function"]) == (63 - 30, "script", "draw")


@pytest.mark.parametrize(
    "markers",
    [
        ticks(60, 1000 / 60, 15),
        ticks(30, 100, 2),  # slow on purpose
        ticks(30, 100, 99, reasons=REPAINTING),  # nothing animates
        ticks(20, 1000 / 60, 1)
        + ticks(1, 0, 500, start=333)
        + ticks(9, 16, 1, start=840),  # a stall
    ],
)
def test_no_frame_is_dropped(cli, markers):
    assert runs(cli, thread(markers=markers)) == []


def test_a_reflow_inside_a_script_is_layout_and_a_new_stage_is_a_new_run(cli):
    forced = [("Reflow (sync)", time + 5, time + 45, 1) for time in range(1000, 2000, 50)]
    found = runs(cli, thread(markers=ticks(41, 50, 50) + forced))
    assert [(run["stage"], run["dropped"]) for run in found] == [("script", 40), ("layout", 40)]
    assert (found[1]["stages_ms"]["layout"], found[1]["stages_ms"]["script"]) == (40, 10)


@pytest.mark.parametrize(("window", "stages"), [({}, ["renderer"]), ({"innerWindowID": 9}, [])])
def test_only_the_page_that_waits_for_paint_waits_for_the_renderer(cli, window, stages):
    name = "RefreshDriverTick waiting for paint"
    skipped = [(name, time + 17, None, 0, window) for time in range(0, 1000, 50)]
    found = runs(cli, thread(markers=ticks(21, 50, 1) + skipped))
    assert [run["stage"] for run in found] == stages


def test_the_renderer_drops_frames_of_animations_that_the_page_has_no_part_in(cli):
    slow = [("Composite #1", time, time + 49, 1) for time in range(0, 1001, 50)]
    seldom = [("Composite #2", time, time + 30, 1) for time in range(0, 5000, 500)]
    [run] = runs(cli, thread("Renderer", markers=slow + seldom, tid=2))
    assert (run["thread"], run["stage"], run["dropped"]) == ("Renderer", "renderer", 40)


@pytest.mark.parametrize("flags", [[], ["--threads", "GeckoMain"]])
def test_the_displays_rate_is_the_compositors_with_any_number_of_windows(cli, flags):
    page = thread(markers=ticks(61, 1000 / 60, 16))
    vsyncs = [("VsyncTimestamp", number * 1000 / 120, None, 0) for number in range(120)]
    document = process(page, thread("Compositor", markers=vsyncs * 3, tid=2))
    [run] = cli("report", document, "--json", *flags)["frames"]
    assert (run["dropped"], run["frame_ms"]) == (60, 8.333)


@pytest.mark.parametrize(("kind", "is_finding"), [("tab", True), ("default", False)])
def test_the_frames_of_firefoxs_own_window_are_shown_only_on_request(cli, kind, is_finding):
    document = process(thread(markers=ticks(21, 50, 50), processType=kind))
    assert ("what was late" in cli("report", document)) == is_finding
    assert "40 frames dropped" in cli("report", document, "--limit", "10")


def timer_calls(times, lasting, call="setInterval", interval=16):
    text = f"{call} handler with interval {interval}ms: step (https://a.test/app.js:3)"
    payload = {"type": "Text", "name": text}
    return [("setTimeout callback", time, time + lasting, 1, payload) for time in times]


@pytest.mark.parametrize(
    ("call", "interval", "expected"),
    [
        ("setInterval", 16, [("script", 40)]),
        ("setTimeout", 16, [("script", 40)]),
        ("setInterval", 50, []),  # slow on purpose
        ("setTimeout", 0, []),  # work in pieces
    ],
)
def test_a_quick_timer_that_changes_the_page_animates_it(cli, call, interval, expected):
    markers = ticks(21, 50, 1, inside=LAYOUT, reasons=REPAINTING)
    markers += timer_calls(range(2, 1000, 50), 45, call, interval)
    found = runs(cli, thread(markers=markers))
    assert [(run["stage"], run["dropped"]) for run in found] == expected


def test_hitches_add_up_and_the_function_is_that_of_the_late_frames(cli):
    # Of every 20 refreshes, a timer takes two. The frames' own script takes longer in all.
    markers = [each for n in range(16) for each in ticks(18, 1000 / 60, 5, start=n * 1000 / 3)]
    markers += timer_calls([n * 1000 / 3 + 288 for n in range(15)], 45, interval=330)
    samples = steady(*[(script("draw"), 288), (script("burn"), 45)] * 15)
    page = thread(samples=samples, markers=markers, processType="tab")
    [run] = runs(cli, page, profilingStartTime=0)
    assert (run["dropped"], run["stage"], run["function"]) == (30, "script", "burn")
    assert "30 frames dropped" in cli("report", process(page, profilingStartTime=0))


def test_a_stray_late_frame_does_not_lengthen_a_bad_run(cli):
    markers = ticks(20, 50, 50) + ticks(30, 1000 / 60, 1, start=1000)
    markers += ticks(2, 50, 50, start=1500)
    [run] = runs(cli, thread(markers=markers))
    assert (run["duration_ms"], run["dropped"]) == (1000, 40)


def test_a_pause_drops_no_frames(cli):
    markers = ticks(21, 50, 50) + ticks(1, 0, 5000, start=1050) + ticks(3, 16, 1, start=6050)
    pauses = {"pausedRanges": [{"startTime": 1100, "endTime": 6000, "reason": "profiler-paused"}]}
    [run] = runs(cli, thread(markers=markers), other=pauses)
    assert run["dropped"] == 42
