"""What `scripts/demo` shows: the README's main job, on a Firefox started with no profiler flags."""

import shlex
import subprocess
import sys
import time

from support.firefox import launch
from support.processes import PROFCTL
from support.tools import DEBIAN_FIREFOX


def show(*arguments):
    words = list(map(str, arguments))
    print(f"\n$ profctl {shlex.join(words)}", flush=True)
    if status := subprocess.run([*PROFCTL, *words]).returncode:
        sys.exit(status)


if __name__ == "__main__":
    print("Launching a headless Firefox in a throwaway profile", flush=True)
    output = time.strftime("demo-%Y%m%d-%H%M%S.json.gz")
    with launch(DEBIAN_FIREFOX) as firefox:
        show("start", firefox.pid, "--threads", "glean.dispatcher,glean.init")
        time.sleep(3)
        show("stop", firefox.pid, "-o", output)
    show("report", output, "--threads", "glean")
    print(f"\nprofctl is now in .venv/bin. To see the profile: .venv/bin/profctl open {output}")
