"""What the spool holds, beside each thread's facts, which `timeline/kernel/facts.py` defines.

Times are CLOCK_MONOTONIC, and durations are nanoseconds.
"""

import msgspec

from profctl.settings.threads import MAIN_THREAD, ThreadFilter, records_all
from profctl.timeline.kernel.facts import Facts

# A frame is `library << LIBRARY_SHIFT | address within it`; library 0 means a bare address.
LIBRARY_SHIFT = 48
ADDRESS_MASK = (1 << LIBRARY_SHIFT) - 1
CUT_SHORT = 0  # the first frame of a stack that did not reach its root

Stack = tuple[int, ...]  # root first


class Job(msgspec.Struct):
    pid: int
    engine: str
    features: list[str]
    threads: list[str]
    interval: int
    buffer_bytes: int
    gecko: bool = False
    beside_firefox: bool = False
    launching: bool = False
    mains_only: bool = False  # Firefox records all that is wanted; this stands by, at little cost
    reaper: int | None = None  # the process that adopts the orphans of a launched program
    duration: int | None = None  # for a single chunk, after which it ends by itself

    @property
    def thread_filter(self) -> ThreadFilter:
        if self.mains_only:
            return ThreadFilter([MAIN_THREAD])
        return ThreadFilter([*self.threads, "*"] if self.wants_all else self.threads)

    @property
    def wants_all(self) -> bool:
        return "*" in self.threads or "unregisteredthreads" in self.features

    @property
    def follows_all_threads(self) -> bool:
        """With these features, Firefox also records threads that the filter does not match."""
        return self.beside_firefox and not self.mains_only and records_all(self.features)

    @property
    def takes_stacks(self) -> bool:
        return self.engine != "procfs" and "nostacksampling" not in self.features


class Header(msgspec.Struct):
    """Opens each file of the spool."""

    job: Job
    started: int
    machine: str


class ProcessInfo(msgspec.Struct):
    key: int  # unlike a PID, never reused
    ids: list[int]  # in the sampler's PID namespace, then in each one nested in it
    name: str
    kind: str  # Gecko's process type
    has_threads: bool = False  # more than one, at some time
    exit_status: int | None = None  # as `subprocess` gives it


class ThreadInfo(msgspec.Struct):
    key: int
    process: int
    ids: list[int]
    name: str
    start: int
    end: int | None = None
    matched: bool = False
    sampled: bool = False  # whether stacks were taken
    sampled_since: int = 0
    creator: int = 0  # the id of the thread that started it, if that is known


class LibraryInfo(msgspec.Struct):
    process: int
    number: int
    start: int
    size: int
    path: str
    build_id: bytes
    text_hash: bytes  # what identifies a file that has no build id


class Loss(msgspec.Struct):
    start: int
    end: int
    samples: int


class Activity(msgspec.Struct):
    stacks: list[Stack] = []  # the facts refer to these by index
    threads: list[Facts] = []


class Chunk(msgspec.Struct, omit_defaults=True):
    """A span of time. A later description of a thread or process replaces an earlier one."""

    start: int
    end: int
    epoch_offset: int  # the wall clock, less the monotonic one
    activity: msgspec.Raw  # an Activity, decoded when a thread is loaded
    processes: list[ProcessInfo] = []
    threads: list[ThreadInfo] = []
    libraries: list[LibraryInfo] = []
    names: list[str] = []  # of all threads seen, recorded or not
    losses: list[Loss] = []
    warnings: list[str] = []
    paused: bool = False
    samples_kernel: bool = False  # whether perf's timers also fire in the kernel
    # CPU time so far that the kernel counted for the target, but the engine found in no thread.
    unseen_cpu: int = 0
    last: bool = False
