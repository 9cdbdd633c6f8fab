"""What the spool holds. Times are CLOCK_MONOTONIC and durations are nanoseconds."""

import msgspec

from profctl.settings.threads import MAIN_THREAD, ThreadFilter

# A frame is `library << LIBRARY_SHIFT | address within it`; library 0 means a bare address.
LIBRARY_SHIFT = 48
ADDRESS_MASK = (1 << LIBRARY_SHIFT) - 1
CUT_SHORT = 0  # the first frame of a stack that did not reach its root

Stack = tuple[int, ...]  # root first
NOWHERE: Stack = ()  # a sample which says only that the CPU time before it has no stack
LONGEST_CLAIM = 10  # intervals that one of ptrace's samples may stand for

# How a run ended.
BLOCKED, PREEMPTED, STILL_RUNNING = range(3)
# Start, end, CPU time, ending, and how many runs it stands for. With none, it only gives a state.
Run = tuple[int, int, int, int, int]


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
    duration: int | None = None  # for a single chunk, after which it ends by itself

    @property
    def thread_filter(self) -> ThreadFilter:
        if self.mains_only:
            return ThreadFilter([MAIN_THREAD])
        everything = "unregisteredthreads" in self.features
        return ThreadFilter([*self.threads, "*"] if everything else self.threads)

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


class ThreadActivity(msgspec.Struct, array_like=True):
    thread: int
    runs: list[Run]
    samples: list[tuple[int, int]]  # time, index into `stacks`
    waits: list[tuple[int, int]]  # the same, for where it was seen waiting
    queued: int = 0  # its time on the run queue during this chunk, by the kernel's count
    objects: list[tuple[int, str]] = []  # a time during a wait, and what the wait was for
    wakers: list[tuple[int, str]] = []  # the same, and who ended it
    waited_for: list[tuple[int, int, int, str]] = []  # a wait that it ended: span, tid, name
    wakes: int | None = None
    transferred: tuple[int, int] | None = None  # bytes read and written


class Activity(msgspec.Struct):
    stacks: list[Stack] = []
    threads: list[ThreadActivity] = []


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
    last: bool = False
