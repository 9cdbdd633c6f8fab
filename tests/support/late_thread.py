"""A stand-in Android device whose app starts a thread that times itself, when told to."""

import contextlib
import os
import subprocess
from pathlib import Path

from support.adbd import device_with_firefox
from support.processes import PROGRAMS, until
from support.saved import leftovers
from support.tools import require


@contextlib.contextmanager
def profileable_device(home, monkeypatch, sdk=34):
    """Its copy of the library is stripped, and the one in `symbols` is not."""
    require("perf")
    Path("symbols").mkdir()
    flags = ["-shared", "-fPIC", "-pthread", "-O0", "-Wl,--build-id", "-o", "symbols/liblate.so"]
    subprocess.run([require("gcc"), *flags, PROGRAMS / "late_thread.c"], check=True)
    subprocess.run(["strip", "symbols/liblate.so", "-o", home / "liblate.so"], check=True)
    facts = {"profileable": "yes", "preload": str(home / "liblate.so")}
    facts |= {"ro.build.version.sdk": str(sdk), "debug.perf_event_mlock_kb": "516"}
    with device_with_firefox(home, monkeypatch, **facts) as device:
        os.mkfifo(device.folder / "orders")
        yield device
        assert (list(device.tmp.iterdir()), leftovers()) == ([], [])
        assert device.facts["security.perf_harden"] == "1"
        changed = {k: v for k, v in device.facts.items() if k.startswith("debug.perf_") and v}
        assert changed == {"debug.perf_event_mlock_kb": "516"}


def late_thread(device):
    """Its start, end, CPU time, time asleep and stolen time."""
    clocks = device.folder / "clocks"
    earlier = len(clocks.read_text().splitlines())
    (device.folder / "orders").write_text(".")
    return [*map(int, until(lambda: clocks.read_text().splitlines()[earlier:], "it")[0].split())]
