import uuid
from pathlib import Path

import pytest

from support.profiles import process, thread, written
from support.tracing import CLASSIC_PROBES, probe_times, topic


def launch_profile(*more, **meta):
    parent = [
        ("main", 130, None, 0),
        topic("sessionstore-windows-restored", 1100),
        topic("sessionstore-windows-restored", 1900),
        topic("xpcom-shutdown", 5100),
        *more,
    ]
    child = [
        topic("xpcom-shutdown", 10),
        topic("places-init-complete", 20),
        ("UserTiming", 30, None, 0, {"type": "UserTiming", "name": "app ready"}),
    ]
    content = process(thread(markers=child, pid=2, tid=2), startTime=1_700_000_002_000)
    document = process(thread(markers=parent), processes=[content], profilingStartTime=100, **meta)
    return written(document)


def test_the_classic_probes_have_firefoxs_guids(cli):
    listed = cli("probes", "--json").json
    classic = {p["name"]: p["guid"] for p in listed["probes"] if p["provider"] == "classic"}
    assert classic == CLASSIC_PROBES
    assert listed["providers"]["classic"]["guid"] == "509962e0-406b-46f4-99ba-5a009f8d2225"
    assert len({probe["guid"] for probe in listed["probes"]}) == len(listed["probes"])
    text = cli("probes").stdout
    assert all(guid in text for guid in CLASSIC_PROBES.values())


def test_a_probe_is_the_parents_first_firing_and_the_rest_are_missing(cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    path = launch_profile()
    assert probe_times(cli("probes", path, "--json").json) == {
        "main": 30,
        "sessionstore-windows-restored": 1000,
        "xpcom-shutdown": 5000,
    }
    lines = cli("probes", path).stdout.splitlines()
    assert [line.split()[:3] for line in lines[2:5]] == [
        ["main", "30.0", "+30.0"],
        ["sessionstore-windows-restored", "1,000.0", "+970.0"],
        ["xpcom-shutdown", "5,000.0", "+4,000.0"],
    ]
    assert ["places-init-complete", "missing"] in [line.split() for line in lines]
    assert max(map(len, lines)) <= 80


def test_users_add_probes(cli, home):
    (home / ".config/profctl").mkdir(parents=True)
    (home / ".config/profctl/config.toml").write_text(
        '[probes.ready]\nmarker = "hidden by the project"\n[probes.db]\ntopic = "db-open"\n'
        'guid = "{12345678-1234-1234-1234-123456789ABC}"\n'
    )
    Path("profctl.toml").write_text('[probes.ready]\nMarker = " app ready "\n')
    guids = {probe["name"]: probe["guid"] for probe in cli("probes", "--json").json["probes"]}
    assert guids["db"] == "12345678-1234-1234-1234-123456789abc"
    namespace = uuid.UUID("509962E0-406B-46F4-99BA-5A009F8D2225")
    assert guids["ready"] == str(uuid.uuid5(namespace, "ready"))
    times = probe_times(cli("probes", launch_profile(topic("db-open", 400)), "--json").json)
    assert (times["db"], times["ready"]) == (300, 1930)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (
            '[probes.a]\ntopik = "x"',
            "probes.a.topik: there is no such key.\n  Did you mean 'topic'?",
        ),
        ("[probes.a]", "probes.a: a probe needs either"),
        ('[probes.a]\ntopic = "x"\nmarker = "y"', "probes.a: a probe needs either"),
        ("[probes.a]\nmarker = 3", "probes.a.marker: 3 is not a line of text"),
        ('[probes.a]\nmarker = "x"\nguid = "12"', "probes.a.guid: '12' is not a GUID"),
        ('[probes.a]\nmarker = "x"\nprovider = "clasic"', "Did you mean 'classic'?"),
        ('[probes."a b"]\nmarker = "x"', "that is not a probe's name"),
        ('[probes.Main]\nmarker = "x"', "already a probe 'main'"),
        ('[probes.a]\nmarker = "x"\nguid = "26d1e0910ae74f49a5544214445c505c"', "'xpcom-shutdown'"),
        ('[[probes]]\nname = "a"', "probes: this must be a table"),
        ('[probes]\na = "x"', "probes.a: this must be a table"),
    ],
)
def test_a_mistake_names_its_file_and_key(cli, text, said):
    Path("profctl.toml").write_text(text)
    error = cli("probes", expect=2).stderr
    assert said in error
    assert str(Path("profctl.toml").absolute()) in error


def test_firefoxs_own_io_markers_are_counted_once_each(cli):
    def io(name, start, operation, **more):
        payload = {"type": "FileIO", "operation": operation, "filename": "/a", **more}
        return (name, start, start + 2, 1, payload)

    main = [
        io("FileIO", 10, "read"),
        io("FileIO", 15, "stat"),
        topic("sessionstore-windows-restored", 20),
        io("FileIO (non-main thread)", 30, "write", threadId=7),
        io("FileIO (unregistered thread)", 40, "fsync", threadId=8),
    ]
    worker = thread("Worker", markers=[io("FileIO", 30, "write")], tid=7)
    path = written(process(thread(markers=main), worker))
    found = cli("probes", path, "--json").json["io"]
    calls = [each for each in found["log"] if each["kind"] == "io"]
    assert [
        (e["operation"], e["tid"], e["main_thread"], e["stage"], e["count"]) for e in calls
    ] == [
        ("read", 1, True, "startup", 1),
        ("write", 7, False, "normal", 1),
        ("sync", 8, False, "normal", 1),
    ]
    assert found["source"] == "markers"
    assert found["stages"][0]["total"]["read_bytes"] is None
    assert "read               ? /a" in cli("probes", path, "--log").stdout


def test_what_a_file_lacks_is_said(cli):
    said = cli("probes", written(process(thread())), "--io").stderr
    assert "No probe fired" in said
    assert "has no file I/O" in said
    wrapped = written(process(thread(), profilingStartTime=0, contentEarliestTime=9000))
    assert "buffer filled" in cli("probes", wrapped).stderr
    Path("table.csv").write_text("a,b\n1,2\n")
    assert "no BeginHeader line" in cli("probes", "table.csv", expect=2).stderr
    assert "Cannot read" in cli("probes", "absent.csv", expect=2).stderr
