"""The page of `compare` in Chromium."""

import json
import subprocess
from pathlib import Path

from support.processes import PROGRAMS
from support.runs import runs
from support.tools import TOOLS, require

HOSTILE = "</script><img src=x onerror=alert(1)><!--$data"
SLOWER, SAME, FASTER = "f4857f", "dfe2e8", "7fb2f5"


def test_the_differential_flame_graph(cli):
    before = runs("a", {"main;steady": 200, f"main;{HOSTILE}": 100, "main;trim": 100})
    after = runs("b", {"main;steady": 200, f"main;{HOSTILE}": 400, "main;trim": 50})
    cli("compare", before, after, "--html", "page.html", expect=1)
    command = [require("node"), PROGRAMS / "comparison_tour.js", TOOLS / "node/node_modules"]
    command += [require("chromium"), Path("page.html").absolute()]
    seen = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    stacks = "over all its stacks"
    grown = "100 ms before, 400 ms after: +300 ms (+300.0%)"
    shrunk = "100 ms before, 50 ms after: −50 ms (−50.0%)"
    assert seen == {
        "errors": [],
        "title": "Slower: CPU time went from 400 ms to 650 ms (+62.5%).",
        "firstRow": f"{HOSTILE} 100 400 +300 1.0 +300% slower",
        "runs": 10,
        "after": [SLOWER, SLOWER, FASTER],
        "before": [SLOWER, SAME, FASTER],
        "clicked": f"{HOSTILE} Total {grown} Self {grown} · slower {stacks}",
        "found": f"trim Total {shrunk} Self {shrunk} · faster {stacks}",
        "markup": 0,
        "narrowWidth": 360,
    }
