"""Records one Firefox many times under load, kills profctl at random, and looks for harm.

`.venv/bin/python benchmarks/soak.py [CYCLES [SEED]]`. The cycles take turns at signals, DevTools,
`watch` and, where sudo needs no password, `--sudo`. In half of them, one command gets `kill -9`.
"""

import contextlib
import itertools
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import psutil

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from support.firefox import launch
from support.processes import PROFCTL, profctl, running, until
from support.saved import SavedProfile, leftovers

SETTLING_CYCLES = 4  # Firefox opens and closes much of its own in its first minute
DESCRIPTOR_NOISE = 10
THREADS = ("--threads", "GeckoMain,glean.dispatcher")


def commands(kind, pid, folder):
    if kind == "watch":
        sure_to_fire = ("--on", "memory:1MiB", "--after", "0", "--max", "1")
        return [["watch", pid, *THREADS, "-o", folder, *sure_to_fire]]
    flags = ["--sudo"] if kind == "sudo" else ["--backend", kind]
    saving = [[name, pid, "-o", folder / f"{name}.json.gz"] for name in ("capture", "stop")]
    return [["start", pid, *THREADS, *flags], *saving]


def kill_after(seconds, command):
    """Returns the name of the step that was killed, or None if the command ended first."""
    words = [*PROFCTL, *map(str, command)]
    with tempfile.TemporaryFile() as said:
        with subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=said) as child:
            with contextlib.suppress(subprocess.TimeoutExpired):
                assert child.wait(seconds) == 0, command
                return None
            child.kill()
        said.seek(0)
        is_starting = command[0] == "watch" and b"Watching" not in said.read()
    return "start" if is_starting else command[0]


def cycle(firefox, kind, folder, chance, took):
    """Returns the name of the command that was killed, if one was."""
    steps, killed = commands(kind, firefox.pid, folder), None
    victim = chance.choice(steps) if kind in took and chance.random() < 0.5 else None
    for step in steps:
        began = time.monotonic()
        if step is not victim:
            profctl(*step)
            took.setdefault(kind, {})[step[0]] = time.monotonic() - began
        elif killed := kill_after(chance.uniform(0, took[kind][step[0]]), step):
            profctl("stop", firefox.pid, "-o", folder / "stop-again.json.gz", expect=None)
            break
    saved = {path.name: SavedProfile(path) for path in folder.iterdir()}
    if killed != "start":
        assert saved.keys() - {"capture.json.gz"}, "the recording is lost"
        for name, each in saved.items():
            assert "glean.dispatcher" in each.names, f"{name} lacks the sampler's part"
            own = (thread for thread in each.threads if "profctl" not in thread)
            assert any(thread["samples"]["data"] for thread in own), f"{name} lacks Firefox's part"
    assert firefox.process.poll() is None, "Firefox has died"
    until(lambda: "SamplerThread" not in firefox.thread_names(), "Firefox's profiler to be off")
    until(lambda: not leftovers(), f"nothing to be left, but {leftovers()}")
    assert not list(firefox.home.glob("Downloads/*"))
    return killed


def main(cycles=100, seed=0):
    began, chance, took, kills = time.monotonic(), random.Random(seed), {}, Counter()
    has_sudo = shutil.which("sudo") and not subprocess.run(["sudo", "-n", "true"]).returncode
    kinds = ["signal", "devtools", "watch", *["sudo"] * bool(has_sudo and os.geteuid())]
    with contextlib.ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="soak-")))
        os.environ.update(HOME=str(home), TMPDIR=str(home), XDG_STATE_HOME="", XDG_CACHE_HOME="")
        firefox = stack.enter_context(launch(157, devtools=True))
        for _ in range(os.cpu_count()):
            stack.enter_context(running([sys.executable, "-c", "while True: pass"], False))
        browser, descriptors = psutil.Process(firefox.pid), []
        for number, kind in zip(range(1, cycles + 1), itertools.cycle(kinds)):
            print(f"\rcycle {number}: {kind:8}", end="", flush=True)
            with tempfile.TemporaryDirectory(dir=home) as folder:
                kills[cycle(firefox, kind, Path(folder), chance, took)] += 1
            descriptors.append(browser.num_fds())
        leaked = [each for each in home.rglob("*") if each.is_file() and ".cache" not in each.parts]
        leaked = [each for each in leaked if firefox.home not in each.parents]
    early, late = max(descriptors[: SETTLING_CYCLES * 2]), min(descriptors[-SETTLING_CYCLES:])
    print(f"\r{cycles} cycles of {', '.join(kinds)} in {time.monotonic() - began:.0f} s")
    print(f"killed: {', '.join(f'{name} {count}' for name, count in kills.items() if name)}")
    print(f"leaked files: {leaked or 'none'}")
    print(f"Firefox's descriptors: {early} early, {late} at the end")
    return bool(leaked) or late > early + DESCRIPTOR_NOISE


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
