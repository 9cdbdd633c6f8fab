import json
import random
import re
from collections import Counter
from itertools import accumulate

import pytest

from profctl.render.page import lanes, summary
from profctl.render.page.document import encode
from profctl.render.page.stack_tree import MOST_DEPTH
from support.profiles import process, steady, thread, with_screenshots

XUL = {"name": "libxul.so", "start": 0x1000, "end": 0x9000, "offset": 0, "breakpadId": "0" * 33}


def data_of(page):
    return json.loads(re.search(r'id="data">(.*?)</script>', page)[1])


def exported(cli, document, *arguments):
    return data_of(cli("export", document, "--format", "html", *arguments))


def stacks(data, lane=0, states=(0, 1), between=(0, float("inf"))):
    """Milliseconds by stack, read as the page reads them."""
    packed, edges, paths, found = data["threads"][lane], data["edges"], [()], Counter()
    for node in range(1, len(packed["up"])):
        name = packed["functions"][packed["function"][node]][0]
        paths.append((*paths[node - packed["up"][node]], name))
    for key, us in zip(accumulate(packed["steps"]), packed["us"], strict=True):
        rest, slot = divmod(key, len(edges) - 1)
        node, state = divmod(rest, len(data["states"]))
        if state in states and between[0] <= edges[slot] < between[1]:
            found[";".join(paths[node])] += us
    return {path: us / 1000 for path, us in found.items()}


@pytest.mark.parametrize("part", [[], ["--between", "7.3ms", "31.9ms"]])
def test_the_times_are_the_reports_however_samples_fall_on_slots(cli, part):
    chance = random.Random(1)
    times = accumulate(chance.uniform(0.7, 1.4) for _ in range(60))
    samples = [(chance.choice(["a;b", "a;c", "a", "Sleep"]), t, chance.random()) for t in times]
    document = process(thread(samples=samples))
    data, [truth] = (
        exported(cli, document, *part),
        cli("report", document, "--json", *part)["threads"],
    )
    own = {path.split(";")[-1]: ms for path, ms in stacks(data).items()}
    assert own == pytest.approx({f["name"]: f["self_ms"] for f in truth["functions"]}, abs=0.003)
    states = {name: sum(stacks(data, 0, [i]).values()) for i, name in enumerate(data["states"])}
    assert states == pytest.approx(truth["states_ms"], abs=0.005)


def test_a_stall_is_a_range_of_whole_slots(cli):
    samples = steady(("Sleep", 1001, 0), ("hang", 77), ("Sleep", 200, 0))
    data = exported(cli, process(thread(samples=samples, markers=[("LongTask", 1001, 1078, 1)])))
    [stall] = data["stalls"]
    span = stall["start_ms"], stall["start_ms"] + stall["duration_ms"]
    assert stacks(data, 0, range(5), span) == {"hang": 77}


def test_callers_without_a_name_do_not_fork_the_graph(cli):
    samples = steady(("a;0x1100;b", 2), ("a;0x1200;b", 3), ("a;0x1100;0x1300", 4))
    data = exported(cli, process(thread(samples=samples), libs=[XUL]), "--no-symbols")
    assert stacks(data) == {"a;b": 5, "a;libxul.so+0x300": 4}


def test_rare_stacks_fold_and_keep_their_time_and_a_hot_top(cli, monkeypatch):
    monkeypatch.setattr(summary, "MOST_DATA_BYTES", 30_000)
    rare = [(f"main;{n}{'<' * 500};{'copy' if n % 2 else n}", 1) for n in range(300)]
    data = exported(cli, process(thread(samples=steady(("main;hot", 100), *rare))))
    found = stacks(data)
    assert len(json.dumps(data["threads"], separators=(",", ":")).replace("<", r"\u003c")) < 30_000
    assert (sum(found.values()), found["main;hot"]) == (400, 100)
    assert found["main;(other)"] > 100 < found["main;(other);copy"]
    assert sum(ms for path, ms in found.items() if path.endswith(";copy")) == 150


def test_a_very_deep_stack_loses_its_middle(cli):
    samples = steady((["again"] * 3000 + ["top"], 5))
    expected = ";".join(["again"] * MOST_DEPTH + ["(other)", "top"])
    assert stacks(exported(cli, process(thread(samples=samples)))) == {expected: 5}


@pytest.mark.parametrize("by_size", [False, True])
def test_threads_that_do_not_fit_share_a_lane(cli, monkeypatch, by_size):
    document = process(*(thread(f"t{n}", steady(("work", n)), tid=n + 1) for n in range(1, 6)))
    if by_size:
        first_two = (whole := exported(cli, document)).pop("threads")[:2]
        room = sum(len(encode(each)) for each in (whole, *first_two))
        monkeypatch.setattr(summary, "MOST_DATA_BYTES", room)
    else:
        monkeypatch.setattr(lanes, "MOST_LANES", 2)
    data = exported(cli, document)
    assert [lane["name"] for lane in data["threads"]] == ["t5", "t4", "3 more threads"]
    assert stacks(data, 2) == {"(other)": 6}


def test_a_page_says_how_it_was_filtered(cli):
    main = thread(samples=steady(("a", 2000)), markers=[("LongTask", 10, 900, 1)])
    document = process(main, thread("Other", steady(("b", 5)), tid=2), profilingStartTime=0)
    assert exported(cli, document)["filtered"] == ""
    flags = ["--threads", "GeckoMain,secret.test", "--between", "0.5s", "1s"]
    kept = "Filtered: 1 of 2 threads, 0.50 s to 1.00 s of 2.00 s"
    assert exported(cli, document, *flags)["filtered"] == f"{kept} ({' '.join(flags)})"
    assert exported(cli, document, *flags, "--scrub")["filtered"] == kept
    assert "(--during LongTask)" in exported(cli, document, "--during", "LongTask")["filtered"]


def test_only_images_are_screenshots_and_scrubbing_leaves_none(cli):
    image = "data:image/jpeg;base64,AAAA"
    urls = {2: image, 4: "https://a.test/spy.png", 6: "data:image/svg+xml;base64,AAAA"}
    main = with_screenshots(thread(samples=steady(("a", 9))), urls)
    document = process(main, profilingStartTime=0)
    assert exported(cli, document)["page_tracks"]["screenshots"] == [[2, image]]
    assert exported(cli, document, "--scrub")["page_tracks"]["screenshots"] == []


def test_a_profile_gives_the_parts_that_it_can(cli):
    quiet = exported(cli, process(thread(samples=steady(("a", 5)))))
    assert [part["title"] for part in quiet["findings"]["parts"]] == ["Hottest by self CPU"]
    markers = [("Begin", 0, 0, 0), ("LongTask", 10, 110, 1), ("End", 200, 200, 0)]
    unsampled = exported(cli, process(thread(markers=markers)))
    assert (unsampled["threads"][0]["stalls"], stacks(unsampled)) == ([0], {})
    assert exported(cli, process(thread()))["threads"] == []
