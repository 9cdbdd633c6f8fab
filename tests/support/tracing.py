"""What the tests of probes, VTune and ETW share."""

import csv
import json
import subprocess
from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace

from support.firefox import OFFLINE_PREFS
from support.processes import PROGRAMS
from support.tools import require

CLASSIC_PROBES = {
    "sessionstore-windows-restored": "917b96b1-ecad-4dab-a760-8d49027748ae",
    "places-init-complete": "a3da04e0-57d7-482a-a1c1-61da5f95bacb",
    "xpcom-shutdown": "26d1e091-0ae7-4f49-a554-4214445c505c",
}
OFFLINE_FLAGS = [f"--pref={name}={json.dumps(value)}" for name, value in OFFLINE_PREFS.items()]


def topic(name, start, end=None):
    """A marker for `support.profiles.thread`."""
    return ("NotifyObservers", start, end or start + 1, 1, {"type": "Text", "name": name})


def probe_times(result):
    return {each["name"]: each["median_ms"] for each in result["probes"] if not each["missing"]}


def vtune_rows(path):
    """Each as (name, start, end, pid, tid), with times in milliseconds since 1970."""

    def epoch_ms(text):
        moment = datetime.strptime(text, "%Y-%m-%d %H:%M:%S.%f")
        return moment.replace(tzinfo=UTC).timestamp() * 1000

    with open(path, newline="", encoding="utf-8") as file:
        header, *rows = csv.reader(file)
    assert header == ["name", "start_tsc.UTC", "end_tsc", "pid", "tid"]
    return [(n, epoch_ms(a), epoch_ms(b), int(pid), int(tid)) for n, a, b, pid, tid in rows]


def itt_collector(folder, *defines):
    """Compiles the collector, and gives the variables that load it."""
    library, source = Path(folder, "collector.so"), PROGRAMS / "itt_collector.c"
    subprocess.run(
        [require("gcc"), "-shared", "-fPIC", *defines, source, "-o", library], check=True
    )
    return {
        "INTEL_LIBITTNOTIFY64": str(library),
        "INTEL_ITTNOTIFY_GROUPS": "all",
        "ITT_LOG": str(Path(folder, "itt.log")),
    }


def itt_events(variables):
    """What the collector got. Events are (thread, name, start, end), and instants have no end."""
    got = SimpleNamespace(loads=0, clock=None, threads=[], events=[])
    names, begun = {}, {}
    for line in Path(variables["ITT_LOG"]).read_text().splitlines():
        match line.split("\t"):
            case ["loaded", _]:
                got.loads += 1
            case ["clock", *numbers]:
                got.clock = tuple(map(int, numbers))
            case ["thread", tid, name]:
                names[tid] = name
                got.threads.append(name)
            case ["begin", tid, time, task, "Firefox", name]:
                assert (tid, task) not in begun
                begun[tid, task] = (names[tid], name, int(time))
            case ["end", tid, time, task]:
                got.events.append((*begun.pop((tid, task)), int(time)))
            case ["instant", tid, time, name]:
                got.events.append((names[tid], name, int(time), None))
            case _:
                raise AssertionError(line)
    assert not begun
    return got
