from support.profiles import all_markers, loaded, process, thread

MONOTONIC = "startTimeAsClockMonotonicNanosecondsSinceBoot"


def test_halves_are_joined_innermost_first_and_strays_reach_the_edges():
    rows = [
        ("early", 0, 12, 3),
        ("paint", 20, 0, 2, {"a": 1}),
        ("paint", 21, 0, 2),
        ("paint", 0, 22, 3),
        ("tick", 23, 0, 0),
        ("paint", 0, 24, 3, {"b": 2}),
        ("late", 30, 0, 2),
        ("whole", 31, 33, 1),
    ]
    profile = loaded(process(thread(markers=rows), profilingStartTime=10, profilingEndTime=40))
    found = [(m.name, m.start, m.end, m.is_interval, m.is_whole) for m in all_markers(profile)]
    assert found == [
        ("early", 10, 12, True, False),
        ("paint", 21, 22, True, True),
        ("tick", 23, 23, False, True),
        ("paint", 20, 24, True, True),
        ("whole", 31, 33, True, True),
        ("late", 30, 40, True, False),
    ]
    assert all_markers(profile)[3].payload == {"a": 1, "b": 2}


def test_only_fields_that_the_schema_calls_unique_strings_are_looked_up():
    fields = [{"key": "name", "format": "unique-string"}, {"key": "size", "format": "integer"}]
    rows = [("first", 1, 0, 0, {"type": "Text", "name": name, "size": 0}) for name in (0, "text")]
    profile = loaded(process(thread(markers=rows), markerSchema=[{"name": "Text", "data": fields}]))
    assert [(m.payload["name"], m.payload["size"]) for m in all_markers(profile)] == [
        ("first", 0),
        ("text", 0),
    ]


def test_a_child_is_placed_by_the_monotonic_clock_or_else_the_wall_clock():
    def child(pid, **meta):
        return process(thread(markers=[("m", 1, 0, 0)], pid=pid, tid=pid + 1), **meta)

    children = [child(2, startTime=9999, **{MONOTONIC: 1_250_000_000}), child(4, startTime=1500)]
    profile = loaded(process(processes=children, startTime=1000, **{MONOTONIC: 10**9}))
    assert [(m.thread.pid, m.thread.tid, m.start) for m in all_markers(profile)] == [
        (2, 3, 251),
        (4, 5, 501),
    ]
    assert (profile.epoch_ms, profile.monotonic_ns) == (1000, 10**9)
