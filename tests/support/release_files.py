"""Has a release of profctl write one file in each of its stored formats, for tests/stored.

`scripts/record --release COMMIT` runs this, with that commit unpacked into a folder.
"""

import gzip
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from support import truth
from support.processes import PROGRAMS, is_gone, running, until
from support.sampling import build, sampler_of
from support.symbol_files import Library

PREFS = 'user_pref("devtools.chrome.enabled", false);\nuser_pref("a", 1);\n'
CONFIG = 'version = 1\n\n[defaults]\npreset = "mine"\nbuffer = "256MiB"\n'


def released(source):
    def run(*arguments):
        command = [sys.executable, "-P", "-m", "profctl", *map(str, arguments)]
        environment = os.environ | {"PYTHONPATH": str(source)}
        return subprocess.check_output(command, env=environment, text=True)

    return run


def without_the_processors_name(path):
    text = re.sub(rb',"CPUName":"[^"]*"', b"", gzip.decompress(path.read_bytes()))
    path.write_bytes(gzip.compress(text, mtime=0))


def recording(profctl, engine, folder):
    """Of a thread that computes and waits for a lock, in the layout of `recordings.py`."""
    program = build("timed_target", ("-g",))
    with running([program]) as child:
        profctl("start", child.pid, "--threads", "timed", "--sampler", engine)
        sampler = sampler_of(child.pid)
        state = Path(sampler.cmdline()[-1]).parent
        profctl("mark", child.pid, "before the work")
        clocks = truth.perform(child, "lock", 1000)
    until(lambda: is_gone(sampler), "the sampler to end with its target")
    shutil.copytree(state, folder / "recording", ignore=shutil.ignore_patterns("log", "control"))
    profctl("stop", child.pid, "-o", folder / "profile.json.gz")
    without_the_processors_name(folder / "profile.json.gz")
    asked = ("--json", "--threads", "timed", "--waits", "--tree", "--limit", 0)
    report = json.loads(profctl("report", folder / "profile.json.gz", *asked))
    (thread,) = (each for each in report["threads"] if each["name"] == "timed")
    noted = {"recording": state.name, "clocks": clocks, "reported": thread}
    (folder / "truth.json").write_text(json.dumps(noted, indent=1) + "\n")
    (folder / "symbols").mkdir()
    (folder / "symbols/timed_target.sym").write_bytes(Library(program).breakpad_names())


def firefox_profile(profctl, recorded, folder):
    """One of the release's own test recordings, with the threads of that release's report."""
    folder.mkdir(parents=True)
    profile = folder / "profile.json.gz"
    document = json.loads(gzip.decompress((recorded / profile.name).read_bytes()))
    for process in (document, *document["processes"]):
        for thread in process["threads"]:
            thread["markers"]["data"] = []  # they are large, and in Firefox's own format
    text = json.dumps(document, separators=(",", ":"))
    profile.write_bytes(gzip.compress(text.encode(), mtime=0))
    report = json.loads(profctl("report", profile, "--json", "--no-symbols", "--limit", 3))
    kept = ("tid", "cpu_ms", "states_ms", "functions")
    threads = [{key: thread[key] for key in kept} for thread in report["threads"]]
    (folder / "threads.json").write_text(json.dumps(threads, indent=1) + "\n")


def main(source, folder):
    profctl = released(source)
    for engine in ("perf", "ptrace", "procfs"):
        (folder / engine).mkdir()
        recording(profctl, engine, folder / engine)

    # It has the kernel's record of Firefox's threads, and names from a source map.
    if (recorded := source / "tests/recordings/shop-157-vite").exists():
        firefox_profile(profctl, recorded, folder / "firefox" / recorded.name)

    preset = ("--threads", "GeckoMain,glean", "--features", "+screenshots", "--interval", "2ms")
    profctl("presets", "save", "mine", *preset)
    shutil.copytree(Path.home() / ".config/profctl", folder / "config")
    (folder / "config/config.toml").write_text(CONFIG)  # only users write this one

    (folder / "firefox-profile").mkdir()
    (folder / "firefox-profile/prefs.js").write_text(PREFS)
    profctl("setup", folder / "firefox-profile", "--yes")

    shutil.copy(PROGRAMS / "xperf_dump.csv", "launch.csv")
    (folder / "startup.json").write_text(profctl("probes", "launch.csv", "--no-io", "--json"))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
