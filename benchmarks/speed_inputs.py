"""The profiles that the benchmarks of speed read. Each is recorded anew, so none is tuned to."""

import gzip
import shutil
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

import msgspec

from support.firefox import firefox_binary, machine_to_itself
from support.processes import PROGRAMS, profctl
from support.profiles import processed_copy
from support.tools import NEWEST_FIREFOX
from support.tracing import OFFLINE_FLAGS

SHORT_PROCESSES = 22_505
_SMALL = Path(__file__).parent.parent / "tests/recordings/troubled-157/profile.json.gz"


def _firefox(path, seconds):
    """A launch with a busy page: every thread each 0.25 ms, with the kernel's record."""
    settings = ("--threads", "*", "--interval", "0.25ms", "--buffer", "2GiB")
    settings += ("--features", "js,stackwalk,ipcmessages", "--duration", f"{seconds}s")
    page = (PROGRAMS / "churn_page.html").as_uri()
    command = (firefox_binary(NEWEST_FIREFOX), "--headless", page)
    with machine_to_itself():
        profctl("run", "--fresh-profile", *OFFLINE_FLAGS, *settings, "-o", path, "--", *command)


def _processed(path):
    raw = path.with_name("to-process.json.gz")
    _firefox(raw, 25)
    processed_copy(raw, path)
    raw.unlink()


def _short_processes(path):
    """A shell that starts a thousand, whose children are then repeated under other ids."""
    script = "for each in $(seq 200); do ls / | sort | wc; cat /etc/passwd; date; done >/dev/null"
    profctl("run", "-o", path, "--", "sh", "-c", script)
    root = msgspec.json.decode(gzip.decompress(path.read_bytes()))
    recorded, root["processes"] = root["processes"], []
    for number in range(SHORT_PROCESSES - 1):
        child, pid = recorded[number % len(recorded)], 5_000_000 + number
        threads = [thread | {"pid": pid, "tid": pid} for thread in child["threads"]]
        root["processes"].append(child | {"threads": threads})
    path.write_bytes(gzip.compress(msgspec.json.encode(root), 1))


_MAKERS = {
    "small": lambda path: shutil.copy(_SMALL, path),
    "medium": lambda path: _firefox(path, 6),
    "large": lambda path: _firefox(path, 42),
    "processes": _short_processes,
    "processed": _processed,
}
NAMES = tuple(_MAKERS)


def input_file(name, folder):
    """One that is in `folder` already is used again."""
    folder.mkdir(parents=True, exist_ok=True)
    path = folder.absolute() / (f"{name}.json" if name == "processed" else f"{name}.json.gz")
    if not path.exists():
        print(f"Making {path}", file=sys.stderr)
        _MAKERS[name](path)
    return path


def text_of(path):
    data = path.read_bytes()
    return gzip.decompress(data) if path.suffix == ".gz" else data
