"""A reader's jobs in the page, in Chromium and in Firefox: search, follow a finding, see a load."""

import json
import subprocess
from base64 import b64encode
from pathlib import Path

import pytest

from support import shop
from support.processes import PROGRAMS
from support.profiles import process, script, steady, thread, with_screenshots, written
from support.tools import NEWEST_FIREFOX, TOOLS, require

JOBS = PROGRAMS / "page_jobs.js"
REQUEST = {"type": "Network", "id": 1, "URI": "https://a.test/a.css", "status": "STATUS_STOP"}


def image(side):
    return f"data:image/png;base64,{b64encode(shop.noise_as_png(side)).decode()}"


@pytest.fixture
def jobs_page(cli):
    """The main thread runs for 600 ms, idles for 100, and is then blocked for 300."""
    samples = steady(
        (["main", script("sO")], 300),
        (["main", "Paint(int) (in libxul.so)"], 200),
        ("main;shared", 98),
        ("main;rare;tiny", 2),
        ("Sleep", 100, 0),
        (["main", script("save"), "__lll_lock_wait (in libc.so.6)"], 300, 0),
        ("Sleep", 200, 0),
    )
    markers = [
        ("LongTask", 700, 1000, 1),
        ("FirstContentfulPaint", 0, 300, 1),
        ("DocumentLoad", 0, 600, 1),
        (f"Load 1: {REQUEST['URI']}", 100, 250, 1, REQUEST),
    ]
    main = thread(samples=samples, markers=markers, processType="tab")
    main["markers"]["data"][-1][4] = 4  # the category Network
    worker = thread("Worker", steady(("decode", 70), ("shared", 30), ("Sleep", 1100, 0)), tid=2)
    with_screenshots(worker, {200: image(3), 700: image(5)})
    threads = main, worker, thread("Hidden", steady(("work", 9)), tid=3)
    lost = {"samplerWrapped": True, "lostSamples": 4}
    file = written(process(*threads, profilingStartTime=0, profctl=lost))
    cli("export", file, "--format", "html", "--threads", "GeckoMain,Worker", "-o", "page.html")
    return Path("page.html").absolute()


def in_chromium(page, width):
    command = [require("node"), PROGRAMS / "run_in_page.js", TOOLS / "node/node_modules"]
    command += [require("chromium"), JOBS, page, str(width)]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def in_firefox(page, width):
    with shop.driven(NEWEST_FIREFOX) as (_, browser):
        browser.send("SetWindowRect", width=width, height=800)
        browser.send("Navigate", url=page.as_uri())
        return browser.send(
            "ExecuteScript", script=f"const seen =\n{JOBS.read_text()}\nreturn seen;", args=[]
        )


@pytest.mark.parametrize(
    ("browser", "width"), [(in_chromium, 1300), (in_chromium, 800), (in_firefox, 1300)]
)
def test_a_readers_jobs(jobs_page, browser, width):
    in_worker = "In other threads: Worker Content 30 ms"
    assert browser(jobs_page, width) == {
        "filtered": "Filtered: 2 of 3 threads (--threads GeckoMain,Worker)",
        "warnings": ["2 warnings", False],
        "tracks": ["Screenshots", "Milestones, slow input", "Requests"],
        "milestones": [
            ["FCP after 300 ms: Content", "25%"],
            ["load after 600 ms: Content", "50%"],
        ],
        "thumbnails": [0] * 2 + [3] * 5 + [5] * 5,
        "searches": {
            "sO": ["300 ms (50.0%)", "GeckoMain", ""],
            "sO @ app.js:1": ["300 ms (50.0%)", "GeckoMain", ""],
            "libxul": ["200 ms (33.3%)", "GeckoMain", ""],
            "Paint(int)": ["200 ms (33.3%)", "GeckoMain", ""],
            "shared": ["98 ms (16.3%)", "GeckoMain", in_worker],
            "decode": ["70 ms (70.0%)", "Worker", ""],
            "nothing": ["None", "Worker", ""],
        },
        "hot": ["GeckoMain", "sO", "300 ms (50.0%)", True],
        "isInView": [True, True],
        "narrow": ["tiny", True],
        "request": ["0.1 s to 0.25 s (150 ms)", False, ""],
        "stall": ["0.7 s to 1 s (300 ms)", "save", True],
        "afterStall": ["GeckoMain", False, ""],
    }
