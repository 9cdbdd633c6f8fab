"""Makes a profile from Firefox small enough to check in, by leaving parts out.

No time or count that stays is altered, and no index moves: a row of a table that nothing refers to
any more is blanked, after which it compresses to nothing.
"""

import gzip
import json
import re
from collections import Counter
from pathlib import Path


def read(path):
    return json.loads(
        gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_text()
    )


def write(document, path):
    document["meta"].pop("CPUName", None)
    for process in (document, *document["processes"]):
        for thread in process["threads"]:
            if "profctl" not in thread:  # the sampler's threads have more tables, and are small
                _blank_what_is_unused(thread)
    text = json.dumps(document, separators=(",", ":"))
    Path(path).write_bytes(gzip.compress(text.encode(), mtime=0))


def keep_processes(document, is_wanted):
    """The parent always stays."""
    document["processes"] = list(filter(is_wanted, document["processes"]))
    document.pop("profileGatheringLog", None)  # which would call the others missing


def keep_threads(document, is_wanted):
    for process in (document, *document["processes"]):
        process["threads"] = list(filter(is_wanted, process["threads"]))


def threads(document):
    return [each for process in (document, *document["processes"]) for each in process["threads"]]


def drop_frequent_markers(thread, but=()):
    """Whole kinds go, so that no start loses its end."""
    markers, strings = thread["markers"], thread["stringTable"]
    counts = Counter(row[0] for row in markers["data"])
    markers["data"] = [
        row for row in markers["data"] if counts[row[0]] <= 100 or strings[row[0]] in but
    ]


def keep_little(thread, markers=()):
    """Its first samples, and the markers of those names."""
    del thread["samples"]["data"][20:]
    rows, strings = thread["markers"]["data"], thread["stringTable"]
    rows[:] = [row for row in rows if strings[row[0]] in markers]


def marker_strings(thread, row):
    """What a marker may take from the string table. Any of its numbers may be an index."""
    strings = thread["stringTable"]
    values = row[5].values() if row[5:] and row[5] else ()
    return {row[0], *(each for each in values if type(each) is int and 0 <= each < len(strings))}


def _blank_what_is_unused(thread):
    samples = list(thread["samples"]["data"])
    strings = set()
    for row in thread["markers"]["data"]:
        strings |= marker_strings(thread, row)
        if row[5:] and row[5] and row[5].get("stack"):
            samples += row[5]["stack"]["samples"]["data"]

    stack_rows, frame_rows = thread["stackTable"]["data"], thread["frameTable"]["data"]
    stacks = set()
    for stack, *_ in samples:
        while stack is not None and stack not in stacks:
            stacks.add(stack)
            stack = stack_rows[stack][0]
    frames = {0} | {stack_rows[stack][1] for stack in stacks}
    if "profctlFrames" in thread:  # any of its numbers may be that of a frame or of a string
        numbers = set(map(int, re.findall(r"\b\d+\b", json.dumps(thread["profctlFrames"]))))
        frames, strings = frames | numbers, strings | numbers
    strings |= {row[0] for index, row in enumerate(frame_rows) if index in frames}

    def blank(rows, used, filler):
        rows[:] = [row if index in used else filler for index, row in enumerate(rows)]

    blank(stack_rows, stacks, [None, 0])
    blank(frame_rows, frames, frame_rows[0] if frame_rows else None)
    blank(thread["stringTable"], strings, "")
