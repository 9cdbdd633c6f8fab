"""Interactions, page loads and blame, on profiles whose every millisecond is known."""

import pytest

from profctl.analysis import budgets
from profctl.profile.view import ProfileView
from profctl.settings.budgets import parse
from support.profiles import CATEGORIES, loaded, process, script, steady, thread

PAGE = "https://shop.test/"
REACT = "https://shop.test/node_modules/react-dom/client.js"
DISPATCH, RENDER = script("dispatchEvent", REACT), script("renderWithHooks", REACT)
WEBDRIVER = script("synthesizeKey", "chrome://remote/content/EventUtils.js")


def tab(samples=None, markers=(), in_parent=(), **meta):
    samples = samples or steady(("Sleep", 2000, 0))
    main = thread(samples=samples, markers=markers, pid=2, tid=2, processType="tab")
    pages = {"pages": [{"innerWindowID": 7, "url": PAGE}]}
    parent = thread(samples=steady(("Sleep", 2000, 0)), markers=in_parent)
    for row in (*main["markers"]["data"], *parent["markers"]["data"]):
        if isinstance(row[-1], dict) and row[-1].get("type") == "Network":
            row[4] = CATEGORIES.index("Network")
    return process(parent, processes=[process(main, other=pages)], **meta)


def event(kind, start, end, latency=0):
    return "DOMEvent", start, end, 1, {"eventType": kind, "latency": latency, "innerWindowID": 7}


def frame(start, end):
    return "RefreshDriverTick", start, end, 1


def task(start, end):
    return "LongTask", start, end, 1


def milestone(name, start, end, window=7, **more):
    return name, start, end, 1, {"innerWindowID": window, **more}


def parts(cli, document, *flags):
    keys = ("event", "input_delay_ms", "handler_ms", "rendering_ms")
    found = cli("report", document, "--json", *flags)["interactions"]
    return [tuple(each[key] for key in keys) for each in found]


CLICK = [
    *(event("pointerdown", 10, 11), frame(16, 17)),
    *(event("pointerup", 300, 301, 200), event("click", 301, 700, 201), frame(705, 900)),
]


def test_a_click_is_its_delay_its_handlers_and_its_frame(cli):
    samples = steady(
        ("Sleep", 50, 0),
        ([script("poll")], 250),
        ([script("save")], 400),
        (["Reflow"], 200),
        ("Sleep", 900, 0),
    )
    document = tab(samples, CLICK)
    assert parts(cli, document) == [("click", 200, 400, 200)]
    assert parts(cli, document, "--between", "0.4s", "0.5s") == [("click", 200, 400, 200)]
    assert parts(cli, document, "--between", "1s", "1.5s") == []
    screen = cli("report", document)
    for cause in ("input delay: poll", "handler: save", "rendering: Reflow"):
        assert cause in screen


def test_an_async_handler_is_no_rendering(cli):
    samples = steady(("Sleep", 100, 0), ([script("tidy")], 500), ("Sleep", 1400, 0))
    key = [("Perform microtasks", 99, 600, 1), event("keydown", 100, 102)]
    document = tab(samples, [*key, frame(605, 610)])
    assert parts(cli, document) == [("keydown", 0, 500, 10)]
    assert "handler: tidy" in cli("report", document)
    assert parts(cli, tab(samples, key)) == [("keydown", 0, 500, 0)]
    # In a nested event loop, frames are drawn before the microtasks end.
    assert parts(cli, tab(samples, [*key, frame(110, 112)])) == []


def test_a_scripts_own_click_is_no_interaction(cli):
    quick = [event("pointerdown", 1, 2), event("pointerup", 5, 6), frame(16, 17)]
    assert parts(cli, tab(markers=[*quick, event("click", 300, 700), frame(705, 710)])) == []


def test_a_much_later_frame_counts_only_if_something_put_it_off(cli):
    key = [event("keydown", 100, 250), frame(900, 910)]
    assert parts(cli, tab(markers=key)) == [("keydown", 0, 150, 0)]
    busy = steady(([script("poll")], 2000))
    assert parts(cli, tab(busy, [*key, task(255, 895)])) == [("keydown", 0, 150, 660)]
    late = [("RefreshDriverTick waiting for paint", at, 0, 0) for at in range(260, 900, 16)]
    assert parts(cli, tab(markers=[*key, *late])) == [("keydown", 0, 150, 660)]


LOADS = [
    milestone("FirstContentfulPaint", 100, 400),
    milestone("DocumentLoad", 100, 600),
    milestone("LargestContentfulPaint", 100, 400, element="h1"),
    milestone("LargestContentfulPaint", 100, 700, window=99, element="img"),
    milestone("FirstContentfulPaint", 1000, 1100),
    *(task(200, 390), task(450, 580), task(1200, 1260)),
]


def test_milestones_go_with_their_navigation(cli):
    found = cli("report", tab(steady((["work"], 2000)), LOADS), "--json")["page_loads"]
    keys = ("url", "fcp_ms", "lcp_ms", "lcp_element", "load_ms", "blocking_ms")
    assert [[each[key] for key in keys] for each in found] == [
        [PAGE, 300, 600, "img", 500, 80],
        [PAGE, 100, None, None, None, 10],
    ]
    assert [(each["milestone"], each["duration_ms"]) for each in found[0]["held_by"]] == [
        ("fcp", 190),
        ("load", 130),
    ]


@pytest.mark.parametrize(
    ("markers", "text", "status"),
    [
        (LOADS, "page:fcp<=300ms", "kept"),
        (LOADS, "PAGE: FCP <= 299ms", "broken"),
        (LOADS, "page:lcp<=599ms", "broken"),
        (LOADS, "page:lcp<=600ms", "unsure"),
        (LOADS, "page:blocking<=80ms", "kept"),
        (LOADS, "page:blocking<=79ms", "broken"),
        (LOADS, "page:interaction<=1s", "unmatched"),
        (CLICK, "page:interaction<=800ms", "kept"),
        (CLICK, "page:interaction<=799ms", "broken"),
        (CLICK, "page:fcp<=1s", "unmatched"),
        ([event("keydown", 1950, 1990)], "page:interaction<=1s", "unsure"),
    ],
)
def test_a_pages_budget_is_kept_only_if_it_was_seen(markers, text, status):
    assert checked(tab(steady((["work"], 1900), ("Sleep", 100, 0)), markers), text).status == status


def checked(document, text):
    [check] = budgets.check(ProfileView.of(loaded(document)), parse(text, "test"))
    return check


def request(url, start, end=None, **more):
    """One without an end is still open."""
    payload = {"type": "Network", "id": start, "URI": url, **more}
    name = f"Load {start}: {url}"
    if end is None:
        return name, start, 0, 2, payload | {"status": "STATUS_START"}
    return name, start, end, 1, payload | {"status": "STATUS_STOP"}


LOADED = [request(PAGE, 95, 200, classOfService="UrgentStart"), *LOADS[:3]]


def frozen_after_a_second(markers):
    document = tab(steady(("Sleep", 1000, 0), ([script("spin")], 1000)), markers)
    samples = document["processes"][0]["threads"][0]["samples"]
    time, delay = (samples["schema"][key] for key in ("time", "eventDelay"))
    samples["data"] = [list(row) for row in samples["data"]]
    for row in samples["data"]:
        row[delay] = max(0, row[time] - 1000)
    return document


def test_a_task_that_has_not_ended_counts_and_leaves_doubt():
    frozen = frozen_after_a_second([*LOADED, *CLICK])
    check = checked(frozen, "page:blocking<=200ms")
    assert (check.status, check.actual_ms) == ("broken", pytest.approx(950, abs=1))
    assert checked(frozen, "page:blocking<=2s").status == "unsure"
    assert checked(frozen, "page:interaction<=2s").status == "unsure"
    untouched = frozen_after_a_second(LOADED)
    assert checked(untouched, "page:lcp<=2s").status == "unsure"
    assert checked(untouched, "page:fcp<=2s").status == "kept"


IMAGE = request(PAGE + "hero.png", 800, innerWindowID=7)


@pytest.mark.parametrize(
    ("markers", "fcp", "lcp"),
    [
        ([], "kept", "kept"),
        ([request(PAGE + "next", 900, 950, classOfService="UrgentStart")], "unsure", "unsure"),
        ([request(PAGE, 900, 950, classOfService="UrgentStart", innerWindowID=7)], "kept", "kept"),
        ([IMAGE], "kept", "unsure"),
        ([IMAGE, event("keydown", 900, 901)], "kept", "kept"),
        ([request(PAGE + "favicon.ico", 800, innerWindowID=7)], "kept", "kept"),
    ],
)
def test_a_paint_that_may_still_come_leaves_doubt(markers, fcp, lcp):
    document = tab(markers=[*LOADED, *markers])
    assert checked(document, "page:fcp<=1s").status == fcp
    assert checked(document, "page:lcp<=1s").status == lcp


def test_a_document_that_has_not_arrived_leaves_doubt():
    waiting = [request(PAGE + "next", 900, classOfService="UrgentStart")]
    assert checked(tab(markers=LOADED, in_parent=waiting), "page:fcp<=1s").status == "unsure"


def test_a_recording_by_signal_says_why_it_has_no_lcp(cli):
    document = tab(markers=LOADS[:2], profctl={"backends": ["signal"]})
    assert "by signal" in cli("report", document)
    assert "by signal" in cli("report", document, "--budget", "page:lcp<=9s", expect=1)


@pytest.mark.parametrize(
    ("stacks", "blamed"),
    [
        # Some samples lack their outer frames, so the callee has more time than its callers.
        ([([DISPATCH, script("onClick"), script("sort")], 190), ([script("sort")], 10)], "sort"),
        ([([WEBDRIVER, script("search")], 80), ([WEBDRIVER], 120)], "search"),
        ([([DISPATCH, script("onClick"), script("sortBy", REACT)], 200)], "onClick"),
        (
            [
                ([DISPATCH, RENDER, script("Row")], 80),
                ([DISPATCH, RENDER, script("Cell")], 30),
                ([DISPATCH, RENDER], 90),
            ],
            "Row",
        ),
        ([([DISPATCH, RENDER, script("Row")], 10), ([DISPATCH, RENDER], 190)], "renderWithHooks"),
    ],
)
def test_a_stall_is_blamed_on_the_app_before_its_framework(cli, stacks, blamed):
    document = tab(steady(*stacks, ("Sleep", 100, 0)), [task(0, 200)])
    assert [each["function"] for each in cli("report", document, "--json")["stalls"]] == [blamed]


def test_native_time_counts_for_the_script_that_caused_it(cli):
    sort = script("sort", "self-hosted")
    samples = steady(
        ([DISPATCH, script("save"), sort, "compare (in libxul.so)"], 70), ([DISPATCH], 30)
    )
    [time] = cli("report", tab(samples), "--json")["page_times"]
    assert {each["name"]: each["ms"] for each in time["functions"]} == {
        "save": 70,
        "dispatchEvent": 30,
    }
    assert (time["packages_ms"], time["kinds_ms"]["script"]) == ({"react-dom": 30}, 100)


def test_a_site_is_found_by_its_pages_where_its_process_has_no_name(cli):
    [found] = cli("report", tab(), "--json", "--threads", "shop.test")["threads"]
    assert (found["tid"], found["site"]) == (2, "https://shop.test")


def test_minified_names_are_pointed_out(cli):
    document = tab(steady((["YA (https://shop.test/app.js:1:875)"], 100)))
    assert "The names in app.js are minified" in cli("report", document)


def test_a_measure_that_runs_backward_hides_no_other(cli):
    measures = [("UserTiming", *span, 1, {"name": "pay"}) for span in ((100, 300), (900, 700))]
    assert cli("markers", tab(markers=measures), "pay", "--json")["count"] == 2
    cli("report", tab(markers=measures), "--budget", "marker:pay<=100ms", expect=1)
