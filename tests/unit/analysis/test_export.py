import gzip
import json
from pathlib import Path

from support.profiles import process, steady, thread

SAMPLES = steady(
    ("(root);main;a (in libxul.so)", 3),
    (["(root)", "main", "<[u8; 4]>::b\n2 (in libxul.so)"], 2),
    ("(root);main;Sleep", 4, 0),
    ("(root);main;a (in libxul.so)", 2),
)
MARKERS = [("Load", 1, 5, 1, {"type": "Text", "name": "é"}), ("Other", 3, 8, 1), ("Tick", 2, 0, 0)]
CHILD = process(thread("Worker", steady(("w", 2)), tid=3, pid=2), startTime=1_700_000_000_004)
PROFILE = process(thread(samples=SAMPLES, markers=MARKERS), processes=[CHILD], profilingStartTime=0)
MAIN = "GeckoMain (Parent Process, tid 1)"


def test_collapsed_has_one_line_for_each_stack(cli):
    arguments = ("export", PROFILE, "--format", "collapsed", "--threads", "GeckoMain")
    running = [f"{MAIN};main;<[u8, 4]>::b\\n2 2", f"{MAIN};main;a 5"]
    assert cli(*arguments).splitlines() == running
    assert sorted(cli(*arguments, "--waits").splitlines()) == sorted(
        [*running, f"{MAIN};main;Sleep 4"]
    )
    assert cli(*arguments, "--between", "1ms", "3ms").splitlines() == [f"{MAIN};main;a 2"]


def test_trace_events_nest_and_share_one_clock(cli):
    events = json.loads(cli("export", PROFILE, "--format", "trace-event"))["traceEvents"]
    opened, slices = [], []
    for event in events:
        if event["ph"] == "B":
            opened.append(event)
        elif event["ph"] == "E":
            begin = opened.pop()
            slices.append((begin["tid"], len(opened), begin["name"], begin["ts"], event["ts"]))
    assert slices == [
        *[(1, 1, "a", 0, 3000), (1, 1, "<[u8; 4]>::b\n2", 3000, 5000), (1, 0, "main", 0, 5000)],
        *[(1, 1, "a", 9000, 11000), (1, 0, "main", 9000, 11000), (3, 0, "w", 4000, 6000)],
    ]
    markers = [(e["ph"], e["name"], e["ts"], e.get("id")) for e in events if e["ph"] in "bei"]
    assert markers == [
        *[("b", "Load", 1000, "0x1"), ("e", "Load", 5000, "0x1")],
        *[("b", "Other", 3000, "0x2"), ("e", "Other", 8000, "0x2"), ("i", "Tick", 2000, None)],
    ]
    assert next(e for e in events if e["ph"] == "b")["args"]["name"] == "é"
    names = {e["tid"]: e["args"]["name"] for e in events if e.get("name") == "thread_name"}
    assert names == {1: "GeckoMain", 3: "Worker"}


def test_an_output_file_replaces_nothing_unasked_and_never_the_profile(cli):
    arguments = ("export", PROFILE, "--format", "collapsed", "-o")
    result = cli(*arguments, "out.gz", "--json")
    assert result["bytes"] == len(gzip.decompress(Path("out.gz").read_bytes())) > 0
    assert "already exists" in cli(*arguments, "out.gz", expect=2)
    assert "the profile itself" in cli(*arguments, "profile.json", "--force", expect=2)
    assert "'collapsed'?" in cli("export", PROFILE, "--format", "colapsed", expect=2)
