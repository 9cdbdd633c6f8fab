"""Starts and stops one Firefox many times with every core loaded, and looks for leaks.

`.venv/bin/python benchmarks/soak.py [CYCLES]`. The cycles alternate between signals and DevTools.
"""

import contextlib
import os
import sys
import tempfile
import time
from pathlib import Path

import psutil

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from support.firefox import launch
from support.processes import profctl, profctl_json, running
from support.saved import SavedProfile, leftovers

SETTLING_CYCLES = 4  # Firefox opens and closes much of its own in its first minute
DESCRIPTOR_NOISE = 10


def cycle(firefox, backend, output):
    profctl("start", firefox.pid, "--backend", backend, "--threads", "GeckoMain,glean.dispatcher")
    saved = profctl_json("stop", firefox.pid, "-o", output)
    profile = SavedProfile(output)
    assert saved["complete"], saved
    assert "glean.dispatcher" in profile.names
    assert profile.sample_times(profile.thread("GeckoMain"))
    output.unlink()


def main(cycles):
    began = time.monotonic()
    with contextlib.ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="soak-")))
        os.environ.update(HOME=str(home), TMPDIR=str(home), XDG_STATE_HOME="", XDG_CACHE_HOME="")
        firefox = stack.enter_context(launch(157, devtools=True))
        for _ in range(os.cpu_count()):
            stack.enter_context(running([sys.executable, "-c", "while True: pass"], False))
        browser, descriptors = psutil.Process(firefox.pid), []
        for number in range(cycles):
            cycle(firefox, ("signal", "devtools")[number % 2], home / "profile.json.gz")
            descriptors.append(browser.num_fds())
            print(f"\r{number + 1} valid profiles", end="", flush=True)
        files = [each for each in home.rglob("*") if each.is_file() and ".cache" not in each.parts]
        leaked = [*leftovers(), *files, *(firefox.home / "Downloads").iterdir()]
        leaked += [name for name in firefox.thread_names() if name == "SamplerThread"]
    early, late = max(descriptors[: SETTLING_CYCLES * 2]), min(descriptors[-SETTLING_CYCLES:])
    print(f" in {time.monotonic() - began:.0f} s")
    print(f"leaked processes, threads and files: {leaked or 'none'}")
    print(f"Firefox's descriptors: {early} early, {late} at the end")
    return bool(leaked) or late > early + DESCRIPTOR_NOISE


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if sys.argv[1:] else 100))
