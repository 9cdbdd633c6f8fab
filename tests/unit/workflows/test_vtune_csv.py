import socket
from pathlib import Path

import pytest

from support.profiles import process, steady, thread, written
from support.tracing import topic, vtune_rows

START = 1_700_000_000_000


@pytest.fixture
def profile():
    markers = [
        ("main", 1, None, 0),
        ("Reflow", 10.0004, 12.5, 1),
        ("DOMEvent", 20, None, 2, {"type": "DOMEvent", "eventType": "click"}),
        ("DOMEvent", None, 25, 3),
        topic("xpcom-shutdown", 30, 32),
        ("Instant", 40, None, 0),
        ("Unfinished", 45, None, 2),
    ]
    content = thread(markers=[("GCMajor", 5, 6, 1)], pid=20, tid=21)
    main = thread(samples=steady(("a", 2000)), markers=markers, pid=10, tid=11)
    return written(process(main, processes=[process(content, startTime=START + 1000)]))


def exported(cli, profile, *arguments):
    path = cli("export", profile, "--format", "vtune", "--json", *arguments).json["file"]
    return [
        (n, round(a - START, 3), round(b - START, 3), *ids) for n, a, b, *ids in vtune_rows(path)
    ]


def test_intervals_and_probes_have_true_times_and_ids(cli, profile):
    assert sorted(exported(cli, profile)) == [
        ("DOMEvent: click", 20, 25, 10, 11),
        ("GCMajor", 1005, 1006, 20, 21),
        ("NotifyObservers: xpcom-shutdown", 30, 32, 10, 11),
        ("Probe: main", 1, 1, 10, 11),
        ("Probe: xpcom-shutdown", 30, 32, 10, 11),
        ("Reflow", 10, 12.5, 10, 11),
    ]
    text = Path(f"profile-hostname-{socket.gethostname()}.csv").read_text()
    assert "Reflow,2023-11-14 22:13:20.010000,2023-11-14 22:13:20.012500,10,11\n" in text


def test_rows_can_be_chosen(cli, profile):
    def names(*arguments):
        return sorted(row[0] for row in exported(cli, profile, "--force", *arguments))

    assert names("--markers", "gc, CLICK,") == ["DOMEvent: click", "GCMajor"]
    assert names("--markers", "probe", "--between", "5ms", "1s") == ["Probe: xpcom-shutdown"]
    assert names("--threads", "pid:20") == ["GCMajor"]


def test_a_choice_that_matches_nothing_writes_nothing(cli, profile):
    error = cli("export", profile, "--format", "vtune", "--markers", "Reflwo", expect=2).stderr
    assert "Did you mean 'Reflow'?" in error
    assert list(Path().iterdir()) == [profile]
    error = cli("export", profile, "--format", "collapsed", "--markers", "GC", expect=2).stderr
    assert "for --format vtune" in error


@pytest.mark.parametrize(
    ("arguments", "name"),
    [
        (["-o", "out.csv", "--hostname", "lab"], "out-hostname-lab.csv"),
        (["-o", "out-hostname-lab.example.csv"], "out-hostname-lab.example.csv"),
        (["-o", "data", "--hostname", "lab"], "data/profile-hostname-lab.csv"),
    ],
)
def test_the_file_has_the_name_that_vtune_requires(cli, profile, arguments, name):
    Path("data").mkdir()
    assert name in cli("export", profile, "--format", "vtune", *arguments).stdout
    assert vtune_rows(name)
    assert "--force" in cli("export", profile, "--format", "vtune", *arguments, expect=2).stderr


def test_marker_text_stays_text(cli):
    cells = {
        "=1+1": "'=1+1",
        " @SUM(A1)": "' @SUM(A1)",
        "-2": "'-2",
        "+2": "'+2",
        "a;=1": "a;'=1",
        '\t=a,"b"\nc': '\\t=a,"b"\\nc',
        "naïve": "naïve",
    }
    path = written(process(thread(markers=[(name, 1, 2, 1) for name in cells])))
    assert [row[0] for row in exported(cli, path)] == list(cells.values())
