"""Spools made up to the nanosecond."""

import msgspec

from profctl.formats.spool import files as spool
from profctl.formats.spool.records import (
    Activity,
    Chunk,
    Header,
    Job,
    ProcessInfo,
    ThreadInfo,
)
from profctl.profile.causes import WaitKind
from profctl.timeline.kernel.facts import Ending, Facts, Run, Wait

SLEPT, PREEMPTED, STILL_RUNNING = Ending
MS = 1_000_000
START, EPOCH = 5000 * MS, 1_700_000_000_000 * MS
WORK, WAIT = (0x5000, 0x6000), (0x5000, 0x7000)
PARENT = ProcessInfo(1, [100], "firefox", "default")


def at(milliseconds):
    return START + round(milliseconds * MS)


def chunk(start, end, *activity, stacks=(WORK, WAIT), **described):
    raw = msgspec.Raw(msgspec.msgpack.encode(Activity(list(stacks), list(activity))))
    return Chunk(at(start), at(end), EPOCH, raw, **described)


def glean(key=2, tid=101, process=1, start=0, end=None):
    return ThreadInfo(key, process, [tid], "glean", at(start), end and at(end), True, True)


def run(start, end, ending=SLEPT):
    return Run(at(start), at(end), at(end) - at(start), ending)


def facts(key, runs, samples=(), waits=()):
    """`samples` and `waits` have a time and a stack. The waits are for a condition."""
    seen = [Wait(time, WaitKind.CONDITION, "", 0x7000, stack) for time, stack in waits]
    return Facts(key, samples=list(samples), runs=list(runs), waits=seen)


def write(
    folder, chunks, threads=None, processes=(PARENT,), libraries=(), engine="perf", interval=MS
):
    job = Job(100, engine, ["stackwalk"], ["glean"], interval, 1 << 40, gecko=True)
    writer = spool.Writer(folder, Header(job, START, "x86_64"))
    described = {"threads": threads or [glean()], "libraries": list(libraries)}
    writer.begin_file(chunk(0, 0, processes=list(processes), **described))
    for each in chunks:
        writer.append(each)
    return folder
