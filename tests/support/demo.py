"""What `scripts/demo` shows: a launch of Firefox, and what Glean's threads did in it."""

import shlex
import subprocess
import sys
import time

from support.processes import PROFCTL
from support.tracing import OFFLINE_FLAGS


def show(*arguments, unshown=()):
    words = list(map(str, arguments))
    print(f"\n$ profctl {shlex.join(words)}", flush=True)
    command = [*PROFCTL, words[0], *unshown, *words[1:]]
    done = subprocess.run(command, stderr=subprocess.PIPE, text=True)  # Firefox's own is noisy
    if done.returncode:
        sys.exit(done.stderr)


if __name__ == "__main__":
    print("Firefox runs headless, in a throwaway profile whose prefs keep it offline.")
    output = time.strftime("demo-%Y%m%d-%H%M%S.json.gz")
    launch = (
        "--fresh-profile",
        "--duration",
        "20s",
        "-o",
        output,
        "--",
        "firefox-esr",
        "--headless",
    )
    show("run", "--preset", "glean", *launch, unshown=OFFLINE_FLAGS)
    show("report", output, "--threads", "glean.dispatcher,glean.init", "--limit", 3)
    print(f"\nprofctl is now in .venv/bin. To see the profile: .venv/bin/profctl open {output}")
