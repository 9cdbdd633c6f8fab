"""Stands in for xperf: keeps two sessions as files in $XPERF_FOLDER, and fails on request.

$XPERF_FAIL is "STEP CODE", with STEP one of the names below and CODE in hex, or `hang`.
"""

import os
import sys
import time
from pathlib import Path

TEXTS = {
    "5": "Access is denied.",
    "b7": "Cannot create a file when that file already exists.",
    "3ec": "Invalid flags.",
    "70": "There is not enough space on the disk.",
    "1069": "The instance name passed was not recognized as valid by a WMI data provider.",
}
folder, arguments = Path(os.environ["XPERF_FOLDER"]), sys.argv[1:]
session = folder / ("user" if "profctl" in arguments else "kernel")
step = {
    "-on": "start-kernel",
    "-start": "start-user",
    "-stop": f"stop-{session.name}",
    "-merge": "merge",
    "-i": "dump",
}[arguments[0]]


def fail(code):
    sys.exit(f"xperf: error: {session.name}: {TEXTS[code]} (0x{code}).")


with (folder / "steps").open("a") as steps:
    print(step, file=steps)
failing, _, code = os.environ.get("XPERF_FAIL", "").partition(" ")
if step == failing and code != "hang":
    fail(code)
if step.startswith("start"):
    if session.exists():
        fail("b7")
    session.touch()
    Path(arguments[arguments.index("-f") + 1]).write_text(session.name)
elif step.startswith("stop"):
    if not session.exists():
        fail("1069")
    session.unlink()
elif step == "merge":
    Path(arguments[-1]).write_text("+".join(Path(each).read_text() for each in arguments[1:-1]))
else:
    Path(arguments[-1]).write_text(f"dump of {Path(arguments[1]).read_text()}")
if step == failing:
    time.sleep(600)
