"""Small profiles with known contents, and Mozilla's reader to compare with."""

import contextlib
import json
import os
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

from profctl.formats import files
from profctl.formats.gecko import files as gecko_files
from profctl.remarks import Remarks
from support.processes import PROGRAMS, running, until
from support.tools import PROFILER_CLI, require

CATEGORIES = ["Idle", "Other", "JavaScript", "Timer", "Network"]
IDLE_LABEL = "Sleep"
NO_SYMBOL_SERVER = "http://127.0.0.1:9"


def table(columns, rows):
    return {"schema": {c: i for i, c in enumerate(columns.split())}, "data": [*map(list, rows)]}


def thread(name="GeckoMain", samples=(), markers=(), tid=1, pid=1, **fields):
    """Samples are ("frame;frame", time, CPU ms); markers are (name, start, end, phase, data)."""
    strings, frames, stacks = {}, {}, {}

    def index(table, key):
        return table.setdefault(key, len(table))

    def stack(text):
        prefix = None
        for frame in text.split(";") if isinstance(text, str) else text:
            row = (index(strings, frame), 0 if frame == IDLE_LABEL else None)
            prefix = index(stacks, (prefix, index(frames, row)))
        return prefix

    sample_rows = [
        (stack(text), time, 0, None if cpu is None else cpu * 1e6) for text, time, cpu in samples
    ]

    def payload(data):
        if not isinstance(data, dict) or "frames" not in data:
            return data
        return data | {"stack": {"samples": table("stack", [[stack(data["frames"])]])}}

    marker_rows = [
        (index(strings, text), start, end, phase, 1, *map(payload, data))
        for text, start, end, phase, *data in markers
    ]
    return {
        "name": name,
        "pid": pid,
        "tid": tid,
        "processType": "default",
        "registerTime": 0,
        "unregisterTime": None,
        "samples": table("stack time eventDelay threadCPUDelta", sample_rows),
        "markers": table("name startTime endTime phase category data", marker_rows),
        "stackTable": table("prefix frame", stacks),
        "frameTable": table("location category", frames),
        "stringTable": list(strings),
        **fields,
    }


def with_screenshots(raw, images):
    """Adds to a thread. `images` has a URL for each time; Firefox keeps it in the string table."""
    strings = raw["stringTable"]
    for time, url in images.items():
        strings += ["CompositorScreenshot", url]
        payload = {"type": "CompositorScreenshot", "url": len(strings) - 1, "windowID": 1}
        raw["markers"]["data"].append([len(strings) - 2, time, 0, 0, 1, payload])
    return raw


def script(name, url="https://a.test/app.js"):
    """The frame of a JS function."""
    return f"{name} ({url}:1:1)"


def with_stack(frames):
    """A marker's payload, to which `thread` adds that stack."""
    return {"frames": frames}


def steady(*parts, start=0):
    """A sample at the end of each millisecond, from (stack, count[, CPU ms in each])."""
    stacks = [(text, cpu[0] if cpu else 1) for text, count, *cpu in parts for _ in range(count)]
    return [(text, time, cpu) for time, (text, cpu) in enumerate(stacks, start + 1)]


def process(*threads, libs=(), processes=(), other=None, **meta):
    return {
        "meta": {
            "version": 36,
            "startTime": 1_700_000_000_000,
            "interval": 1,
            "product": "Firefox",
            "categories": [{"name": n, "color": "grey", "subcategories": []} for n in CATEGORIES],
            "sampleUnits": {"time": "ms", "eventDelay": "ms", "threadCPUDelta": "ns"},
            "markerSchema": [],
            **meta,
        },
        "libs": list(libs),
        "threads": list(threads),
        "pausedRanges": [],
        "processes": list(processes),
        **(other or {}),
    }


def written(document, name="profile.json"):
    Path(name).write_text(json.dumps(document, separators=(",", ":")))
    return Path(name)


def loaded(document):
    """As profctl's model."""
    return files.load(written(document), Remarks())


def as_document(source):
    """The Gecko document in a file, in plain JSON, or that a profile is written as."""
    if not isinstance(source, dict | str | Path):
        with tempfile.TemporaryDirectory() as folder:
            files.save(source, Path(folder, "written.json"))
            return as_document(Path(folder, "written.json"))
    return gecko_files.load(
        written(source) if isinstance(source, dict) else Path(source), Remarks()
    )


def save_document(document, path):
    files.write_file(Path(path), gecko_files.pieces(document), force=False)


def all_markers(profile):
    return [marker for each in profile.threads for marker in each.markers()]


@contextlib.contextmanager
def profiler_cli(source, symbol_server=NO_SYMBOL_SERVER):
    """Loads `source`, and yields a function that runs a query and returns its JSON.

    This starts the daemon itself, because `load` gives up on one that takes half a second to start.
    """
    program, session = [require("node"), require(PROFILER_CLI)], ["--session", "test"]
    with tempfile.TemporaryDirectory(prefix="pc-") as folder:
        environment = os.environ | {"PROFILER_CLI_SESSION_DIR": folder}

        def ask(*words):
            command = [*program, *map(str, words), *session, "--json"]
            return subprocess.run(command, env=environment, capture_output=True, text=True)

        def query(*words):
            done = ask(*words)
            assert done.returncode == 0, done.stdout + done.stderr
            return json.loads(done.stdout) if done.stdout.startswith("{") else done.stdout

        def is_loaded():
            log = "".join(path.read_text() for path in Path(folder).glob("*.log"))
            assert daemon.poll() is None and "Failed to load" not in log, log
            return "Profile loaded successfully" in log

        place = source if str(source).startswith("http") else Path(source).absolute()
        command = [*program, "--daemon", place, *session, "--symbol-server", symbol_server]
        with running(command, handshake=False, env=environment, stdout=None) as daemon:
            until(is_loaded, "profiler-cli to load the profile")
            yield query


def by_name(functions, key):
    """The viewer lists a function twice if only some of its frames have a source index.
    Code without a name is spelled and grouped differently, so it is added up."""
    counts = Counter()
    for function in functions:
        name = function["name"]
        is_unnamed = any(
            mark in name for mark in ("0x", "(root scope)", "(top level)", "(anonymous)")
        )
        counts["" if is_unnamed else name] += function[key]
    return +counts


def processed_copy(source, name="processed.json"):
    """By Mozilla's importer, at its newest version."""
    script = PROGRAMS / "processed_copy.js"
    subprocess.run([require("node"), script, require(PROFILER_CLI), source, name], check=True)
    return Path(name)
