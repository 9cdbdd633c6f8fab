"""The polling engine on a made-up kernel, where things happen at chosen times."""

from dataclasses import dataclass

import pytest

from profctl.formats import files
from profctl.formats.spool.records import Job
from profctl.profile.samples import ALL_TIME
from profctl.remarks import Remarks
from profctl.sampler.kernel import Status
from profctl.sampler.poll.engine import PollingEngine
from profctl.sampler.recorder import Recorder
from profctl.sampler.tracks import Tracks
from profctl.system.procfs import Stat
from profctl.timeline.kernel.facts import Reading
from support.spools import MS

TARGET = 100


@dataclass
class Task:
    pid: int
    name: str
    parent: int = 1
    cpu: int = 0
    sleeps: int = 1


class MadeUpKernel:
    """Every thread is asleep whenever the engine looks."""

    def __init__(self):
        self.time = 1000 * MS
        self.tasks = {TARGET: Task(TARGET, "main", cpu=500 * MS)}
        self.clocks, self.children_cpu = {TARGET: 500 * MS}, {}
        self.last_id = TARGET

    def start(self, name, pid=None, parent=TARGET):
        self.last_id += 1
        self.tasks[self.last_id] = Task(pid or self.last_id, name, parent)
        return self.last_id

    def run(self, tid, ms):
        task = self.tasks[tid]
        self.time, task.cpu, task.sleeps = self.time + ms * MS, task.cpu + ms * MS, task.sleeps + 1
        self.clocks[task.pid] = self.clocks.get(task.pid, 0) + ms * MS

    def end(self, tid):
        """The parent of a process collects it at once, which takes the parent a moment."""
        task = self.tasks.pop(tid)
        if tid == task.pid:
            total = self.clocks.pop(tid, 0) + self.children_cpu.pop(tid, 0)
            self.children_cpu[task.parent] = self.children_cpu.get(task.parent, 0) + total
            self.clocks[task.parent] = self.clocks.get(task.parent, 0) + 1

    def now(self):
        self.time += 1
        return self.time

    def stat(self, pid, tid):
        if task := self.tasks.get(tid):
            return Stat(
                task.name, "S", task.parent, 0, task.cpu, *[self.children_cpu.get(pid, 0)] * 2, 1
            )
        return None

    def reading(self, pid, tid):
        return Reading(self.now(), self.tasks[tid].cpu, 0) if tid in self.tasks else None

    def status(self, pid, tid):
        return Status("S", self.tasks[tid].sleeps) if tid in self.tasks else None

    def scheduler_counts(self, pid, tid):
        return b"%d" % self.tasks[tid].cpu if tid in self.tasks else b""

    def process_ids(self):
        return [tid for tid, task in self.tasks.items() if tid == task.pid]

    def thread_ids(self, pid):
        return [tid for tid, task in self.tasks.items() if task.pid == pid]

    def process_of(self, tid):
        return self.tasks[tid].pid if tid in self.tasks else 0

    def process_cpu_time(self, pid):
        return self.clocks.get(pid, 0) if pid in self.tasks else None

    def newest_id(self):
        return self.last_id

    family = staticmethod(list)
    own_cpu_time = staticmethod(lambda: 0)
    discards_children = staticmethod(lambda pid: False)
    session = staticmethod(lambda pid: pid)
    gecko_process_type = staticmethod(lambda pid: "default")
    namespace_ids = add_transfers = forget = staticmethod(lambda *_: None)


class Recording:
    def __init__(self, folder, threads):
        self.folder, self.kernel = folder, MadeUpKernel()
        job = Job(TARGET, "procfs", [], threads, 10 * MS, 1 << 30)
        self.recorder = Recorder(folder, Tracks(job, self.kernel))
        self.engine = PollingEngine(self.recorder)

    def poll(self):
        self.kernel.time += 300 * MS
        self.engine.advance()

    def finish(self):
        """Milliseconds of CPU time by thread name, and those that no thread was seen to use."""
        self.recorder.flush(self.engine.end_chunk(thoroughly=True), last=True)
        profile, cpu = files.load(self.folder, Remarks(), "spool"), {}
        for thread in profile.threads:
            cpu[thread.name] = cpu.get(thread.name, 0) + round(thread.samples(ALL_TIME).cpu_ms)
        return cpu, round(profile.provenance.unseen_cpu_ms)


@pytest.fixture
def recording(tmp_path):
    return Recording(tmp_path, ["*"])


def test_what_lived_between_two_polls_is_counted_once(recording):
    kernel = recording.kernel
    for pid, ms in ((None, 40), (TARGET, 30)):
        brief = kernel.start("brief", pid)
        kernel.run(brief, ms)
        kernel.end(brief)
    recording.poll()
    assert recording.finish() == ({"main": 0, "(short-lived)": 70}, 70)


def test_a_child_that_was_polled_is_not_counted_again_in_its_parent(recording):
    kernel = recording.kernel
    child = kernel.start("child")
    grandchild = kernel.start("grandchild", parent=child)
    kernel.run(child, 100)
    kernel.run(grandchild, 200)
    recording.poll()
    kernel.run(grandchild, 50)  # after its last poll
    kernel.end(grandchild)
    kernel.end(child)
    recording.poll()
    cpu = {"main": 0, "child": 100, "grandchild": 200, "(short-lived)": 50}
    assert recording.finish() == (cpu, 50)


def test_a_thread_that_is_not_recorded_is_not_taken_for_a_missed_one(tmp_path):
    recording = Recording(tmp_path, ["glean"])
    for name in ("glean", "other"):
        thread = recording.kernel.start(name, TARGET)
        recording.poll()
        recording.kernel.run(thread, 100)
    assert recording.finish() == ({"main": 0, "glean": 100}, 0)


def test_a_thread_that_calls_exec_does_not_bring_its_clock_to_the_main_thread(recording):
    kernel = recording.kernel
    caller = kernel.start("caller", TARGET)
    kernel.run(caller, 2000)
    recording.poll()
    kernel.tasks[TARGET] = kernel.tasks.pop(caller)
    kernel.tasks[TARGET].name = "program"
    kernel.clocks[TARGET] += 1
    recording.poll()
    kernel.run(TARGET, 60)
    cpu, unseen = recording.finish()
    assert (sum(cpu.values()), cpu["caller"], cpu["program"], unseen) == (2060, 2000, 60, 0)


def test_a_strangers_orphan_is_not_recorded(recording):
    recording.kernel.run(recording.kernel.start("stranger", parent=1), 100)
    recording.poll()
    assert recording.finish() == ({"main": 0}, 0)
