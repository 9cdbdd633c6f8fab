"""Targets for the sampler, and reading what it made of them."""

import atexit
import contextlib
import functools
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

import psutil

from profctl.formats import files
from profctl.formats.gecko.document import MONOTONIC_START, GeckoProcess
from profctl.formats.gecko.reader import to_profile
from profctl.profile.stacks import STACKLESS
from profctl.remarks import Remarks
from profctl.sampler import control
from profctl.symbols.resolver import Resolver
from profctl.system import procfs
from profctl.transform.merge import merge
from profctl.transform.naming import name_frames
from support import check
from support.processes import PROGRAMS, page_process, profctl, profctl_json, running, until
from support.profiles import as_document
from support.tools import require

NO_FRAME_POINTERS = ("-fomit-frame-pointer",)
NO_STACK = {label.name for label in STACKLESS}


@functools.cache
def _build_folder():
    folder = tempfile.mkdtemp(prefix="sampler-programs-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


@functools.cache
def build(name="sampler_target", flags=NO_FRAME_POINTERS, compiler="gcc"):
    output = Path(tempfile.mkdtemp(dir=_build_folder()), name)
    command = [require(compiler), "-O2", "-pthread", *flags, PROGRAMS / f"{name}.c", "-o", output]
    subprocess.run(command, check=True, capture_output=True)
    return output


def plugin(function, milliseconds, *flags):
    defines = (f"-DWORK={function}", f"-DMILLISECONDS={milliseconds}")
    return build("sampler_plugin", ("-shared", "-fPIC", *defines, *flags))


def target(*arguments, program=None):
    return running([program or build(), *(arguments or ["idle"])])


def tell(child, line):
    """Have a target act, and give the numbers in each line that it answers with."""
    print(line, file=child.stdin, flush=True)
    answers = []
    while (answer := child.stdout.readline()) != "done\n":
        assert answer, "the target ended"
        answers.append([int(word) for word in answer.split()[1:]])
    return answers


def let_run(pid, milliseconds, name=None):
    """Wait until each thread with this name, or the process, has used that much more CPU."""
    threads = dict(procfs.live_threads(pid))
    groups = [[tid] for tid in threads if threads[tid].name == name] if name else [threads]
    assert groups, f"no thread is named {name}"

    def used():
        return [sum(procfs.cpu_time(pid, tid) or 0 for tid in group) / 1e6 for group in groups]

    goals = [before + milliseconds for before in used()]
    until(lambda: all(map(float.__ge__, used(), goals)), "the target to run")


class Saved(NamedTuple):
    """What `capture` or `stop` wrote, and what it said."""

    path: str
    profile: GeckoProcess
    complete: bool
    warnings: list

    @property
    def notes(self):
        return self.profile.meta["profctl"]


class Recording:
    """One that `profctl start` began. Each method runs the command that a user would."""

    def __init__(self, pid):
        self.pid = pid
        self.process = sampler_of(pid)
        self.folder = Path(self.process.cmdline()[-1])  # the spool's
        self.is_saved = False

    def pause(self):
        profctl("pause", self.pid)

    def resume(self):
        profctl("resume", self.pid)

    def capture(self, *flags):
        return self._save("capture", *flags)

    def finish(self, *flags):
        self.is_saved = True
        return self._save("stop", *flags)

    def _save(self, command, *flags):
        path = f"{command}.json"
        said = profctl_json(command, self.pid, "-o", path, "--force", *flags)
        document = as_document(path)
        assert check.problems(document) == []
        assert "crashed:" not in " ".join(said["warnings"])
        return Saved(path, document, said["complete"], said["warnings"])


class Merged(NamedTuple):
    profile: GeckoProcess
    lost_samples: int
    wrapped: bool
    ended_early: bool
    seen_names: set
    warnings: list


def merged(folder, firefox=None, named=False):
    """What `stop` would save of the spool in `folder`, with Firefox's document if there is one."""
    was_running, sampled = control.is_running(folder), files.load(folder, Remarks(), "spool")
    profile, notes = merge(firefox and to_profile(firefox), sampled), sampled.provenance
    if named:
        name_frames(profile, Resolver(Remarks()))
    document = as_document(profile)
    assert check.problems(document) == []
    losses = notes.lost_samples, notes.sampler_wrapped, sampled.breaks_off and not was_running
    return Merged(document, *losses, sampled.thread_names, notes.incomplete)


@contextlib.contextmanager
def sampling(pid, *threads, engine="perf", flags=()):
    """Records those threads with the sampler alone. With `perf`, it skips where there is none."""
    chosen = ("--backend", "sampler", "--sampler", engine, "--threads", ",".join(threads))
    profctl("start", pid, *chosen, *flags)
    recording = Recording(pid)
    try:
        yield recording
    finally:
        if not recording.is_saved:
            profctl("stop", pid, "-o", "unwanted.json", "--force", "--no-symbols", expect=None)


class Sample(NamedTuple):
    time: int  # CLOCK_MONOTONIC
    frames: tuple  # names without their libraries, root first
    category: str
    cpu: int

    @property
    def idle(self):
        return self.category in ("Idle", "Blocked", "Waiting")


class Track:
    """A thread of a profile, decoded."""

    def __init__(self, process, thread):
        self.process, self.thread = process, thread
        self.name, self.pid, self.tid = thread.name, thread.pid, thread.tid
        self.notes = thread.get("profctl")
        self.start = self.clock(thread.get("registerTime"))
        self.end = self.clock(thread.get("unregisterTime"))
        strings = thread.get("stringTable")
        frames, stacks = self._rows("frameTable"), []
        categories = dict(enumerate(process.categories))
        for row in self._rows("stackTable"):
            frame = frames[row["frame"]]
            above = () if row["prefix"] is None else stacks[row["prefix"]][0]
            name = strings[frame["location"]].partition(" (in ")[0]
            stacks.append(((*above, name), categories.get(frame.get("category"))))
        self.samples = [
            Sample(self.clock(row["time"]), *stacks[row["stack"]], row.get("threadCPUDelta") or 0)
            for row in self._rows("samples")
            if row["stack"] is not None
        ]
        self.running = [
            s for s in self.samples if s.category == "Running" and s.frames[-1] not in NO_STACK
        ]
        self.waiting = [
            sample for sample in self.samples if sample.idle and sample.frames[-1] not in NO_STACK
        ]
        self._markers = [(strings[row["name"]], row) for row in self._rows("markers")]

    def clock(self, time):
        """Nanoseconds: on CLOCK_MONOTONIC, if the profile has that."""
        start = self.process.meta.get(MONOTONIC_START, 0)
        return None if time is None else start + round(time * 1e6)

    def markers(self, name):
        """The start, end and data of each."""
        rows = (row for each, row in self._markers if each == name)
        return [(self.clock(r["startTime"]), self.clock(r["endTime"]), r.get("data")) for r in rows]

    def _rows(self, table):
        contents = self.thread.get(table)
        columns = sorted(contents["schema"], key=contents["schema"].get)
        return [dict(zip(columns, row, strict=False)) for row in contents["data"]]


def tracks(profile, name=None):
    """The sampler's threads in a profile, in what was saved or merged, or in a file."""
    if isinstance(profile, str | Path):
        profile = as_document(profile)
    profile = getattr(profile, "profile", profile)
    return [
        Track(process, thread)
        for process in profile.walk()
        for thread in process.threads
        if "profctl" in thread.fields and name in (None, thread.name)
    ]


def track(profile, name):
    (only,) = tracks(profile, name)
    return only


def share(samples, condition):
    assert samples, "there are no samples"
    return sum(bool(condition(sample.frames)) for sample in samples) / len(samples)


def reaches_root(frames):
    return frames[0] == "(root)" and len(frames) > 2


def calls(*names):
    """Whether a stack is whole and has these frames, in this order."""

    def condition(frames):
        rest = iter(frames)
        return reaches_root(frames) and all(name in rest for name in names)

    return condition


def sampler_of(pid):
    """The process of the sampler that `profctl start` left recording `pid`."""
    for process in psutil.process_iter(["cmdline"]):
        words = process.info["cmdline"] or []
        if "profctl.sampler.daemon" in words and f"/{pid}-" in words[-1]:
            return process
    raise AssertionError(f"no sampler records {pid}")


def work_in_page(firefox, milliseconds):
    """Wait until the process that holds the page has used that much more CPU."""
    let_run(page_process(firefox.pid).pid, milliseconds)


def outside_jit(found):
    """The running samples whose frames, not named yet, are all in libraries."""
    samples = []
    for each in found:

        @functools.cache
        def locate(frame, libs=each.process.libs):
            return any(lib["start"] <= int(frame, 16) < lib["end"] for lib in libs)

        samples += [sample for sample in each.running if all(map(locate, sample.frames[1:]))]
    return samples


def clock_gaps(profile, folder):
    """For each time that Firefox says its page's timer thread woke: how many milliseconds after
    the sampler saw it get a CPU, both on the merged timeline."""
    labelled = zip(profile.walk(), to_profile(profile).processes, strict=True)
    process = next(each for each, read in labelled if read.label.startswith("file://"))
    theirs = next(thread for thread in process.threads if thread.name == "Timer")
    process.threads.remove(theirs)  # so that the merge adds the sampler's version
    (ours,) = [each for each in tracks(merged(folder, profile)) if each.tid == theirs.tid]
    starts = [start for start, _, _ in ours.markers("Running")]
    awake = Track(process, theirs).markers("Awake")
    woke = [start for start, _, data in awake if "CPU Id" in (data or {})]
    woke = [when for when in woke if starts[0] < when < starts[-1]]
    return [min((when - start for start in starts), key=abs) / 1e6 for when in woke]
