"""All that the engines ask of the kernel's clock and of /proc. A test can replace it.

Nothing here stops a thread, signals it or writes to it. Whatever has gone, or may not be read,
gives an empty answer.
"""

import os
import resource
import signal
import time
from typing import NamedTuple

from profctl.system import procfs
from profctl.timeline.kernel.facts import Reading

_PROMPT = 100_000  # a reading that took longer was interrupted, so its time is in doubt
_TCP_LISTEN = b"0A"


class Status(NamedTuple):
    state: str
    sleeps: int  # how often it has given up its CPU


class Kernel:
    def __init__(self) -> None:
        self._kept_open: dict[tuple[int, str], procfs.Counters] = {}  # by thread id and name
        # Most descriptors must be left for perf's events, libraries and the spool.
        self._most_open = resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 4
        self._load = procfs.Counters("/proc/loadavg")

    now = staticmethod(time.monotonic_ns)
    own_cpu_time = staticmethod(time.thread_time_ns)

    process_ids = staticmethod(procfs.process_ids)
    thread_ids = staticmethod(procfs.thread_ids)
    family = staticmethod(procfs.family)
    stat = staticmethod(procfs.stat)
    process_cpu_time = staticmethod(procfs.process_cpu_time)
    namespace_ids = staticmethod(procfs.namespace_ids)
    gecko_process_type = staticmethod(procfs.gecko_process_type)

    system_call = staticmethod(procfs.system_call)
    memory = staticmethod(procfs.memory)
    descriptor_name = staticmethod(procfs.descriptor_name)
    working_folder = staticmethod(procfs.working_folder)

    def newest_id(self) -> int:
        """The id that the kernel last gave to a thread, of any process."""
        return int(self._load.read().split()[-1])

    def process_of(self, tid: int) -> int:
        """0 if there is no such thread."""
        return next(iter(procfs.status(tid, "Tgid")), 0)

    def session(self, pid: int) -> int:
        try:
            return os.getsid(pid)
        except OSError:
            return 0

    def discards_children(self, pid: int) -> bool:
        """If it ignores SIGCHLD, the kernel keeps nothing of its children once they have ended."""
        return bool(sum(procfs.status(pid, "SigIgn")) >> signal.SIGCHLD - 1 & 1)

    def scheduler_counts(self, pid: int, tid: int) -> bytes:
        """As text, which is quick to compare. It changes whenever the thread is given a CPU."""
        return self._thread_file(pid, tid, "schedstat")

    def reading(self, pid: int, tid: int) -> Reading | None:
        for _ in range(3):
            began = self.now()
            counts = procfs.parse_schedstat(self.scheduler_counts(pid, tid))
            now = self.now()
            if now - began < _PROMPT:
                break
        if counts:
            return Reading(now, counts[0], counts[1])
        stat = self.stat(pid, tid)  # a kernel without scheduler statistics still counts ticks
        return Reading(now, stat.cpu, 0) if stat else None

    def add_transfers(self, reading: Reading, pid: int, tid: int) -> None:
        """The bytes of `read`, `write` and their kin. The kernel does not count `send`."""
        if words := self._thread_file(pid, tid, "io").split(None, 8):
            reading.bytes_read, reading.bytes_written = int(words[1]), int(words[3])
            reading.write_calls = int(words[7])

    def status(self, pid: int, tid: int) -> Status | None:
        text = self._thread_file(pid, tid, "status")
        state = text.partition(b"\nState:\t")[2][:1].decode()
        sleeps = procfs.numbers(text, "voluntary_ctxt_switches")
        return Status(state, sum(sleeps)) if state else None

    def forget(self, tid: int) -> None:
        """The thread has ended."""
        for name in ("schedstat", "io", "status"):
            if file := self._kept_open.pop((tid, name), None):
                file.close()

    def sleeps_in_pipe(self, tid: int) -> bool:
        """By the kernel function that it sleeps in. Asking the file itself could hang on the
        very mount that the thread waits for."""
        function = procfs.read(f"/proc/{tid}/wchan", short=True)
        return b"pipe" in function or function == b"wait_for_partner"

    def is_accepted_connection(self, tid: int, descriptor: int, inode: str) -> bool | None:
        """Whether a TCP socket is at a port that is listened on. None for any other socket."""
        try:
            protocol = os.getxattr(f"/proc/{tid}/fd/{descriptor}", "system.sockprotoname")
        except OSError:
            return None
        if not protocol.startswith(b"TCP"):
            return None
        table = procfs.read(f"/proc/{tid}/net/{'tcp6' if b'6' in protocol else 'tcp'}")
        rows = [line.split() for line in table.splitlines()[1:]]
        listening = {row[1][-4:] for row in rows if row[3] == _TCP_LISTEN}
        return next((row[1][-4:] in listening for row in rows if row[9] == inode.encode()), None)

    def program_watch(self, pid: int) -> procfs.Counters:
        """A file that reads as empty once the process has called exec, or has ended: an open
        list of mappings stays with the program that it was opened for."""
        return procfs.Counters(f"/proc/{pid}/maps")

    def _thread_file(self, pid: int, tid: int, name: str) -> bytes:
        file = self._kept_open.get((tid, name))
        if file is None:
            path = f"/proc/{pid}/task/{tid}/{name}"
            if len(self._kept_open) >= self._most_open:
                return procfs.read(path)
            file = self._kept_open[tid, name] = procfs.Counters(path)
        return file.read()
