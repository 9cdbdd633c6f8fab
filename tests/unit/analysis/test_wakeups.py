import pytest

from support.profiles import process, steady, table, thread

EXTENSIONS = table("id name baseURL", [["poll@a.test", "Poller", "moz-extension://1234/"]])
TWO_SECONDS = {"profilingStartTime": 0, "profilingEndTime": 2000, "extensions": EXTENSIONS}


def awake(start, length, cpu):
    return ("Awake", start, start + length, 1, {"type": "Awake", "CPU Time": cpu})


def timer(start, length, url="https://a.test/app.js"):
    text = f"setInterval handler with interval 99ms: poll ({url}:3)"
    return ("setTimeout callback", start, start + length, 1, {"type": "Text", "name": text})


def polling(times, **options):
    return [each for at in times for each in (timer(at + 0.1, 0.5, **options), awake(at, 1, 0.8))]


def wakeups(cli, *threads, arguments=()):
    found = cli("report", process(*threads, **TWO_SECONDS), "--json", *arguments)["wakeups"]
    return {each["cause"]: each for each in found}


def test_a_timer_gets_the_cost_of_waking_but_not_the_other_work_around_it(cli):
    markers = [*polling(range(0, 1000, 100)), awake(1500, 100, 100), timer(1550, 10)]
    found = wakeups(cli, thread(markers=[*markers, awake(1700, 1, 1)]))
    poll, other = found["setInterval poll"], found["other"]
    assert (poll["count"], poll["per_second"], poll["cpu_ms"]) == (11, 5.5, 10 * 0.8 + 10)
    assert (other["count"], other["cpu_ms"]) == (1, 91)


def test_the_rate_is_that_of_the_chosen_time(cli):
    page = thread(markers=polling(range(5, 1000, 100)))
    found = wakeups(cli, page, arguments=("--between", "0s", "0.5s"))
    assert found["setInterval poll"]["per_second"] == 10


def test_an_extension_is_known_by_its_name_in_its_own_process_and_in_the_parent(cli):
    call = {"type": "Text", "name": "poll@a.test, api_call: tabs.query"}
    markers = [*polling([0], url="moz-extension://1234/bg.js"), ("ExtensionParent", 9, 10, 1, call)]
    found = wakeups(cli, thread(markers=markers))
    assert found["setInterval poll"]["site"] == found["tabs.query"]["site"] == "Poller"


def test_firefoxs_own_timers_are_named_by_the_timer_thread(cli):
    fired = ("PostTimerEvent", 99, 99.1, 1, {"name": "CaretBlinkCallback", "threadId": 1})
    main = thread(markers=[awake(10, 1, 1), awake(100, 1, 0.5)])
    found = wakeups(cli, main, thread("Timer", markers=[fired], tid=2))["CaretBlinkCallback"]
    assert (found["kind"], found["count"], found["cpu_ms"]) == ("firefox_timer", 1, 0.5)


@pytest.mark.parametrize(
    ("times", "is_finding"),
    [(range(0, 2000, 100), True), (range(0, 500, 10), False), (range(0, 2000, 1000), False)],
)
def test_only_a_steady_and_frequent_cause_is_a_finding(cli, times, is_finding):
    document = process(thread(markers=polling(times)), **TWO_SECONDS)
    assert ("setInterval poll" in cli("report", document)) == is_finding
    assert "setInterval poll @ app.js:3" in cli("report", document, "--limit", "10")


@pytest.mark.parametrize("features", [[], ["power", "nostacksampling"]])
def test_a_seldom_but_costly_timer_leads(cli, features):
    markers = polling(range(50, 2000, 100))
    for at in range(0, 2000, 300):
        markers += [timer(at + 1, 40, url="https://a.test/heavy.js"), awake(at + 1, 40, 40)]
    markers.append(awake(1990, 1, 1))
    document = process(thread(markers=markers), **TWO_SECONDS, configuration={"features": features})
    screen = cli("report", document)
    assert screen.index("heavy.js") < screen.index("app.js")
    assert "And 0.5/s of other causes" in screen


def test_whoever_measures_power_sees_a_seldom_and_cheap_timer_too(cli):
    markers = polling(range(50, 2000, 100)) + polling([0, 1000], url="https://a.test/seldom.js")
    power = {"features": ["power", "nostacksampling"]}
    screen = cli("report", process(thread(markers=markers), **TWO_SECONDS, configuration=power))
    assert "seldom.js" in screen
    assert "other causes" not in screen


def test_inside_its_own_markers_a_timer_keeps_its_rate(cli):
    page = thread(markers=polling(range(5, 2000, 100)))
    found = wakeups(cli, page, arguments=("--during", "setTimeout callback"))
    assert found["setInterval poll"]["per_second"] == 10


@pytest.mark.parametrize(
    ("arguments", "timers_ms", "threads_ms"),
    [(("--during", "setTimeout callback"), 40, 40), (("--between", "0.1s", "0.13s"), 20, 30)],
)
def test_a_cause_has_only_the_cpu_time_that_was_chosen(cli, arguments, timers_ms, threads_ms):
    page = thread(markers=[awake(100, 100, 100), timer(110, 40)])
    report = cli("report", process(page, **TWO_SECONDS), "--json", *arguments)
    [poll] = [each for each in report["wakeups"] if each["kind"] == "timer"]
    assert (poll["cpu_ms"], report["threads"][0]["cpu_ms"]) == (timers_ms, threads_ms)


@pytest.mark.parametrize("stretches", [[], [("Awake", 0, None, 2, {"type": "Awake"})]])
def test_in_a_thread_that_never_sleeps_a_timer_has_the_samples_cpu_time(cli, stretches):
    calls = [timer(at, 40) for at in range(100, 1100, 50)]
    page = thread(samples=steady(("work", 2000, 0.5)), markers=calls + stretches)
    assert wakeups(cli, page)["setInterval poll"]["cpu_ms"] == pytest.approx(20 * 40 * 0.5)


def test_a_thread_without_samples_has_the_cpu_time_of_its_markers(cli):
    still_awake = ("Awake", 1900, None, 2, {"type": "Awake"})
    document = process(
        thread(markers=[awake(100, 10, 4), awake(500, 1, 2), still_awake]), **TWO_SECONDS
    )
    [main] = cli("report", document, "--json")["threads"]
    assert (main["cpu_ms"], main["span_ms"]) == (6, 2000)
    assert (main["states_ms"]["unknown"], main["states_ms"]["idle"]) == (106, 1888)
