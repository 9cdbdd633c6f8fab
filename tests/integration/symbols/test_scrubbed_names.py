"""Naming a scrubbed profile brings no folder back, in the file or in the viewer."""

import json
from pathlib import Path

from support.processes import profctl
from support.profiles import written
from support.serving import opened, request


def test_symbolicate_and_open_name_only_the_source_file(library):
    written(library.profile(library.path, "hidden_helper"), "private.json")
    profctl("scrub", "private.json", "-o", "profile.json")
    symbols = ("--offline", "--symbol-dir", library.path.parent)
    address = library.functions["hidden_helper"][0] + 1
    job = {"memoryMap": [["libdemo.so", library.breakpad_id]], "stacks": [[[0, address]]]}

    with opened(*symbols) as (urls, _):
        answer = request(f"{urls['symbol_server_url']}/symbolicate/v5", "POST", json.dumps(job))[1]
    profctl("symbolicate", "profile.json", *symbols)
    profctl("symbolicate", "private.json", *symbols)

    assert '/symbols_library.c"' in Path("private.json").read_text()
    for text in (answer.decode(), Path("profile.json").read_text()):
        assert '"symbols_library.c"' in text and "/symbols_library.c" not in text
