"""The page in Chromium, on a profile whose every millisecond is known."""

import json
import socket
import subprocess
from pathlib import Path

from support.processes import PROGRAMS
from support.profiles import process, steady, thread, written
from support.tools import TOOLS, require

HOSTILE = "</script><img src=x onerror=alert(1)><!--$data"
ORIGIN = "https://example.invalid/app.js:1:1"
SCRIPT = f"{HOSTILE} ({ORIGIN})"
JS, LABEL, MATCH = "#fbd97a", "#b9e3cd", "#f79ad3"

# A second in all: 0 to 401 in the script, 500 to 700 in layout, 700 to 750 in neither.
MAIN = steady(
    (["main", SCRIPT, "copy", "copy"], 301),
    (["main", SCRIPT], 100),
    ("Sleep", 99, 0),
    ("main;layout;copy", 200),
    ("main", 50),
    ("Sleep", 250, 0),
)
TASKS = [("LongTask", 0, 401, 1), ("LongTask", 500, 750, 1)]
PROFILES = {
    "full": process(
        thread(samples=MAIN, markers=TASKS),
        thread(HOSTILE, steady(("paint", 150), ("Sleep", 850, 0)), tid=2),
        product=HOSTILE,
        profilingStartTime=0,
    ),
    "unsampled": process(thread(markers=[("Begin", 0, 0, 0), *TASKS])),
    "empty": process(thread()),
}


def test_the_page_by_mouse_and_keyboard(cli):
    for name, document in PROFILES.items():
        cli("export", written(document), "--format", "html", "-o", f"{name}.html")
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/"
        command = [require("node"), PROGRAMS / "page_tour.js", TOOLS / "node/node_modules"]
        command += [require("chromium"), url, Path.cwd()]
        seen = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)

    assert seen.pop("findings").count(HOSTILE) >= 2
    main, script = "GeckoMain Parent Process, pid 1, tid 1", f"{HOSTILE} {ORIGIN}"
    assert seen == {
        "errors": [],
        "requests": ["empty.html", "unsampled.html", "full.html"],
        "refusedBy": "connect-src",
        "markup": 0,
        "narrowWidth": 360,
        "parts": {
            "empty": [],
            "unsampled": ["Stalls", "Threads"],
            "full": ["Stalls", "Hottest by self CPU", "Threads", "Flame graph"],
        },
        "whole": ["0 s to 1 s (1,000 ms)", f"{main} 651 ms (100.0%)"],
        # A slot is 2 ms. The start goes 50 on, and the end 59 back.
        "handles": ["0.1 s to 0.882 s (782 ms)", f"{main} 551 ms (100.0%)"],
        "nextThread": [
            "0.102 s to 0.884 s (782 ms)",
            f"{HOSTILE} Parent Process, pid 1, tid 2 48 ms (100.0%)",
        ],
        "walk": [
            "main 651 ms (100.0%), self 50 ms · label",
            f"{script} 401 ms (61.6%), self 100 ms · JavaScript",
            "layout 200 ms (30.7%) · label",
            "copy 200 ms (30.7%), self 200 ms · label",
            "layout 200 ms (30.7%) · label",
        ],
        "zoom": [JS, LABEL, JS],
        "search": ["501 ms (77.0%)", "copy 301 ms (46.2%), self 301 ms · label", MATCH],
        "inverted": ["copy 501 ms (77.0%), self 501 ms · label", "layout 200 ms (30.7%) · label"],
        "dragged": [
            "0.3 s to 0.7 s (400 ms)",
            "running 301 ms idle 99 ms stall",
            f"{main} 301 ms (100.0%)",
        ],
        "clicked": [f"{script} 101 ms (33.6%), self 101 ms · JavaScript", JS],
        "stall": ["0.5 s to 0.75 s (250 ms)", "copy 200 ms (80.0%), self 200 ms · label"],
        "mark": "0 s to 0.401 s (401 ms)",
    }
