"""Reads a saved profile as plain JSON, apart from profctl's own reader."""

import gzip
import json
import os
from pathlib import Path

import psutil

from profctl.formats.gecko import files
from profctl.remarks import Remarks
from support import check


class SavedProfile:
    def __init__(self, path):
        data = Path(path).read_bytes()
        self.root = json.loads(gzip.decompress(data) if str(path).endswith(".gz") else data)
        self.meta = self.root["meta"]
        self.processes = [self.root, *self.root["processes"]]
        self.threads = [thread for process in self.processes for thread in process["threads"]]
        self.names = {thread["name"] for thread in self.threads}
        assert check.problems(files.load(Path(path), Remarks())) == []

    def thread(self, name):
        return next(thread for thread in self.threads if thread["name"] == name)

    def has_frame(self, text):
        return any(text in string for thread in self.threads for string in thread["stringTable"])

    def marks(self):
        """Each text, with its time."""
        main = self.threads[0]
        strings, found = main["stringTable"], {}
        for row in rows(main, "markers"):
            if strings[row["name"]] == "Mark":
                text = row["data"]["name"]
                found[strings[text] if isinstance(text, int) else text] = row["startTime"]
        return found

    def sample_times(self, thread):
        """On the parent's timeline."""
        (process,) = (each for each in self.processes if any(t is thread for t in each["threads"]))
        offset = process["meta"]["startTime"] - self.meta["startTime"]
        return [row["time"] + offset for row in rows(thread, "samples")]


def rows(thread, table):
    columns = sorted(thread[table]["schema"], key=thread[table]["schema"].get)
    return [dict(zip(columns, row, strict=False)) for row in thread[table]["data"]]


def stack_texts(thread):
    """Each sample's stack, with a line for each frame from the top down."""
    frames = [thread["stringTable"][row["location"]] for row in rows(thread, "frameTable")]
    texts = {None: ""}
    for index, row in enumerate(rows(thread, "stackTable")):
        texts[index] = f"{frames[row['frame']]}\n{texts[row['prefix']]}"
    return [texts[row["stack"]] for row in rows(thread, "samples")]


def deepest_stack(thread):
    depths = []
    for row in rows(thread, "stackTable"):
        depths.append(1 if row["prefix"] is None else depths[row["prefix"]] + 1)
    return max(depths[row["stack"]] for row in rows(thread, "samples") if row["stack"] is not None)


def leftovers():
    """The state files and the background processes of this test's recordings."""
    home = os.environ["HOME"]
    state = [str(each) for each in Path(home, ".local/state/profctl/recordings").glob("*")]
    commands = (" ".join(each.info["cmdline"] or ()) for each in psutil.process_iter(["cmdline"]))
    return state + [each for each in commands if f"{home}/.local/state" in each]
