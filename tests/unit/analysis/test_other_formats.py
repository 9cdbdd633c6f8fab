"""The processed format, JSLB and simpleperf's trace."""

import gzip
import json
import random
import struct
from pathlib import Path

import pytest

from profctl.analysis.report import build
from profctl.errors import BadInput
from profctl.formats import files
from profctl.formats.processed import numbers
from profctl.formats.reading import Source
from profctl.profile.stacks import Function
from profctl.remarks import Remarks
from profctl.transform.narrowing import narrow
from support import processed
from support.processed import FUNCTIONS, STEPS, TRACE, container, document, jslb, simpleperf
from support.profiles import process, thread


def load(data):
    Path("file").write_bytes(data if isinstance(data, bytes) else json.dumps(data).encode())
    return files.load(Path("file"), Remarks())


def report(data):
    return build(narrow(load(data), None, None, True, Remarks()), None)


def counts(found):
    return {
        f.name: (f.self_samples, f.total_samples)
        for f in found.functions_by_total + found.functions
    }


def times(data):
    return {f.name: f.self_ms for f in report(data).functions}


@pytest.mark.parametrize("version", range(41, 76))
def test_every_version_reads_alike(version):
    found = report(document(version))
    assert found == report(document(75))
    assert counts(found) == {name: n for name, n in FUNCTIONS.items() if name != "outer"}
    inner, draw = found.functions[:2]
    assert (inner.origin, inner.file, inner.line, inner.inlined) == ("libdemo.so", "a.rs", 9, True)
    assert (draw.kind, draw.origin, draw.self_ms) == ("js", "app.js:3", 3)
    assert [(m.name, m.detail, m.duration_ms) for m in found.markers] == [("Load", "é", 3)]


@pytest.mark.parametrize("version", [66, 70, 75])
def test_jslb_reads_as_json_does(version):
    assert report(gzip.compress(jslb(document(version)))) == report(document(version))


@pytest.mark.parametrize("encode", [dict, jslb])
@pytest.mark.parametrize("version", STEPS)
def test_new_names_are_written_at_the_files_own_version(version, encode):
    profile = load(encode(document(version)))
    stacks = profile.threads[0].stacks
    names = [(Function(name, "native", "libdemo.so"), "b.c", 5) for name in ("caller", "callee")]
    stacks.rename([(frame, names) for frame, address in stacks.sites() if address == 0x30])
    files.save(profile, Path("named"))
    lines = b"".join(files.encode(load(Path("named").read_bytes()), "collapsed")).splitlines()
    paths = ["main 1", "main;caller;callee 2", "main;draw (app.js:3) 3", "main;outer;inner 4"]
    assert sorted(line.decode().partition(";")[2] for line in lines) == paths


def of_another_tool(**samples):
    profile = document(49, **samples)
    del profile["meta"]["misc"]
    profile["meta"]["sampleUnits"] = {"threadCPUDelta": "µs"}
    return profile


@pytest.mark.parametrize(
    "time", [[1, 2, 3, 103, 104, 105], [1, 2, 3, 4, 104, 105]], ids=["last", "first"]
)
def test_joined_samples_weigh_their_time_whichever_end_it_is_at(time):
    made = of_another_tool(stack=[0, 0, 0, 2, 3, 3], time=time, weight=[1, 1, 1, 100, 1, 1])
    assert times(made) == {"inner": 100, "main": 3, "draw": 2}


def test_time_that_another_tool_did_not_sample_is_lent_to_no_stack():
    made = of_another_tool(stack=[0, 0, 0, 2], time=[1, 2, 3, 53], threadCPUDelta=[1000] * 4)
    assert times(made) == {"(no samples)": 49, "main": 3, "inner": 1}


def test_an_old_stacks_own_category_tells_a_wait():
    made = of_another_tool()
    made["meta"]["categories"].append({"name": "Idle"})
    made["threads"][0]["stackTable"]["category"][3] = 1
    assert report(made).threads[0].states_ms["idle"] == 3


def test_a_raw_profile_may_mention_the_processed_format():
    marker = ("Loaded", 1, 2, 1, {"preprocessedProfileVersion": 75})
    assert load(process(thread(markers=[marker]))).format_name == "gecko"


def test_jslbs_numbers_are_not_taken_for_text_and_its_text_is_repaired():
    made = document(75)
    made["shared"]["stringArray"][0] = "half \ud83d"
    made["threads"][0]["markers"]["startTime"] += [struct.unpack("d", b"{" * 8)[0]] * 20_000
    assert "half \ufffd" in times(jslb(made))


def test_traced_samples_last_for_their_weights():
    made = document(49, stack=[0, 2, 3], time=[0, 2, 10], weight=[2, 3, 4], weightType="tracing-ms")
    assert times(made) == {"(no samples)": 5, "draw": 4, "inner": 3, "main": 2}


def test_simpleperfs_clock_and_its_time_off_the_cpu():
    found = report(simpleperf(TRACE))
    assert {f.name: f.self_ms for f in found.functions} == {
        "fsync": 5,
        "work": 2,
        "libdemo.so+0x40": 2,
    }
    assert [found.threads[0].states_ms[state] for state in ("running", "waiting")] == [4, 5]


def newer():
    made = document(76)
    stacks = made["shared"]["stackTable"]
    stacks["parent"] = stacks.pop("prefixOffset")
    return made


def with_cycle():
    made = document(60)
    made["shared"]["stackTable"]["prefix"][0] = 2
    return made


def sharing_one_deep_stack():
    made = document(60, stack=[99_999])
    made["shared"]["stackTable"] = {"frame": [0] * 100_000, "prefix": [None, *range(99_999)]}
    return made | {"threads": made["threads"] * 1000}


THREADS = b'{"meta":{"preprocessedProfileVersion":75},"threads":[%s]}'


@pytest.mark.parametrize(
    ("data", "says"),
    [
        (newer, "version 76 .* no `prefixOffset`.* Upgrade profctl"),
        (lambda: document(40), "version 40 .*`profctl open`"),
        (lambda: document(75, weightType="bytes"), "counts bytes"),
        (lambda: document(75, weight=[-1] * 10), "difference of two"),
        (lambda: document(75, stack=[5]), "out of range"),
        (with_cycle, "its own caller"),
        (lambda: [t.stacks for t in load(sharing_one_deep_stack()).threads], "limit of 16"),
        (lambda: json.dumps(document(75)).encode()[:-30], "is truncated"),
        (lambda: jslb(document(75))[:-30], "is truncated"),
        (lambda: container([(10, b'{"$s":0}')], 0), "damaged"),
        (
            lambda: container(
                [(10, THREADS % b",".join([b'{"$s":1}'] * 99)), (10, b"{%s}" % (b" " * 9999))], 0
            ),
            "limit of 4",
        ),
        (lambda: simpleperf(TRACE)[:-9], "is truncated"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_read_is_named(data, says):
    with pytest.raises(BadInput, match=says):
        report(data())


@pytest.mark.parametrize(
    "data", [jslb(document(75)), simpleperf(TRACE)], ids=["jslb", "simpleperf"]
)
def test_more_rows_than_the_file_can_pay_for_are_refused(data, monkeypatch):
    monkeypatch.setattr(Source, "most_rows", 9)
    with pytest.raises(BadInput, match="limit of 20 rows"):
        report(data)


def mutated(value, chance):
    """One member, at any depth, is removed or gets a value of any other kind."""
    key = chance.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if value[key] and isinstance(value[key], dict | list) and chance.random() < 0.85:
        mutated(value[key], chance)
    elif chance.random() < 0.2:
        del value[key]
    else:
        value[key] = chance.choice(
            [None, -1, 0, 1, 3, 0.5, 1e300, -1e15, 2**70, "", "0x", [], {}, [[]], True]
        )
    return value


def flipped(data, chance):
    data = bytearray(data)
    for _ in range(chance.randint(1, 3)):
        data[chance.randrange(len(data))] = chance.choice([0, 1, 127, 255, chance.randrange(256)])
    return bytes(data)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    "damaged",
    [
        lambda chance: mutated(mutated(document(chance.choice(STEPS)), chance), chance),
        lambda chance: mutated(of_another_tool(weight=[2] * 10, threadCPUDelta=[9] * 10), chance),
        lambda chance: flipped(jslb(document(75)), chance),
        lambda chance: flipped(simpleperf(processed.TRACE), chance),
    ],
    ids=["processed", "weighted", "jslb", "simpleperf"],
)
def test_a_damaged_file_is_refused_or_keeps_the_rule_of_time(damaged, seed):
    chance, refused = random.Random(seed), 0
    for _ in range(ROUNDS := 60):
        try:
            profile = load(damaged(chance))
            found = build(narrow(profile, None, None, True, Remarks()), None, "top-down")
            for name in files.WRITERS.keys() - files.READERS.keys():
                b"".join(files.encode(profile, name))
        except BadInput:
            refused += 1
            continue
        for each in found.threads:
            assert sum(f.self_ms for f in each.functions) == pytest.approx(
                each.span_ms, abs=0.02, rel=1e-6
            )
    assert 0 < refused < ROUNDS


@pytest.mark.parametrize("usual", [0, 1234567, 123456789, None, "a time"], ids=str)
@pytest.mark.parametrize("space", ["", " "])
def test_a_long_column_is_read_as_the_json_decoder_reads_it(usual, space, monkeypatch):
    monkeypatch.setattr(numbers, "_PIECE", 1000)
    chance = random.Random(1)
    odd = [None, 0, 7, 10, 12.5, -0.5, 1e-7, 1e22, 0.1234567, 9.999999, 1234567, 123456780, True]
    column = [
        chance.choice(odd)
        if chance.random() < 0.05
        else round(chance.random() * 10, chance.randint(4, 6))
        if usual == "a time"
        else usual
        for _ in range(9000)
    ]
    found = numbers.parse(memoryview(json.dumps(column, separators=(f",{space}", ":")).encode()))
    assert [None if each != each else each for each in found.tolist()] == column
