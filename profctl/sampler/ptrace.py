"""Samples by ptrace. A thread is held only while its registers and stack are copied.

Nothing here can outlive the sampler: the kernel lets a seized thread go on when its tracer
dies. A signal that arrives meanwhile is only peeked at, so the kernel still has it to deliver.
"""

import contextlib
import ctypes
import errno
import os
import signal
import time
from collections.abc import Callable
from functools import partial

from profctl.formats.spool.records import NOWHERE, Stack
from profctl.sampler.caution import Caution
from profctl.sampler.recorder import Recorder
from profctl.sampler.skid import Skid
from profctl.sampler.tracks import TrackedThread
from profctl.sampler.unwind.space import with_current_mappings
from profctl.sampler.waits import LARGEST_COPY
from profctl.system import procfs

_POKE_USER, _DETACH, _GET_REGISTERS, _SEIZE, _INTERRUPT = 6, 17, 0x4204, 0x4206, 0x4207
_ALL_THREADS = 0x40000000
_CHANGES = os.WSTOPPED | os.WEXITED | os.WNOHANG | _ALL_THREADS
_FIRST_COPY = 128 << 10
_RECENT = 100_000_000  # a longer time between two stops may hold a pause, or belong to other chunks

# Where the program counter is among the registers of an architecture that is not walked.
_PC_INDEX = {"i386": 12, "i686": 12, "arm": 15, "ppc": 32, "s390": 1, "riscv": 0, "loongarch": 33}

# x86_64's calls that fail with EINTR after any stop, though no handler ran: epoll_wait and its
# kin, sigtimedwait, semop, io_getevents, and transfers on a socket that has a timeout.
_NOT_RESTARTED = {232, 281, 441, 128, 65, 220, 208, 0, 1, 19, 20, 43, 44, 45, 46, 47, 288, 299}
_RESULT, _CALL = 10, 15  # rax, orig_rax
_RESTART_UNLESS_HANDLED = -514

_libc = ctypes.CDLL(None, use_errno=True)
_libc.ptrace.argtypes = [ctypes.c_long] * 4
_libc.ptrace.restype = ctypes.c_long


def _request(what: int, tid: int, address: int = 0, data: int = 0) -> None:
    if _libc.ptrace(what, tid, address, data) < 0:
        code = ctypes.get_errno()
        raise OSError(code, os.strerror(code))


class Tracer:
    def __init__(
        self, recorder: Recorder, on_stop: Callable[[TrackedThread], tuple[bool, int | None]]
    ) -> None:
        self._on_stop, self.caution = on_stop, Caution()
        self._recorder, self._tracks = recorder, recorder.tracks
        self._skid = Skid(self._tracks.job.interval)
        self._held: dict[int, tuple[TrackedThread, int]] = {}  # and since when
        self._machine = os.uname().machine
        self._registers = (ctypes.c_ulong * 64)()
        self._vector = (ctypes.c_size_t * 2)(ctypes.addressof(self._registers), 0)
        signal.signal(signal.SIGCHLD, lambda *_: None)  # so that a stop wakes the daemon

    def interrupt(self, thread: TrackedThread) -> None:
        """Ask it to stop; `collect` does the rest, once it has."""
        if thread.tid in self._held:  # it has not stopped yet, so it has lost no time
            self._held[thread.tid] = thread, time.monotonic_ns()
            return
        if not self.caution.allows(thread):
            return
        try:
            _request(_SEIZE, thread.tid)
            self._held[thread.tid] = thread, time.monotonic_ns()
            _request(_INTERRUPT, thread.tid)
        except ProcessLookupError:
            pass
        except OSError:
            if not procfs.is_exiting(thread.tid):
                now = time.monotonic_ns()
                self._recorder.lose(now, now + self._tracks.job.interval, 1)

    def collect(self) -> None:
        """Let every thread that has stopped go on, and only then unwind."""
        copies = []
        while self._held and (change := self._next_change()):
            thread, since = self._held.pop(change.si_pid, (None, 0))
            if change.si_code not in (os.CLD_TRAPPED, os.CLD_STOPPED):
                os.waitid(os.P_PID, change.si_pid, _CHANGES)  # so its parent hears of its end
                continue
            now = time.monotonic_ns()
            pending_signal = 0 if change.si_status >> 8 else change.si_status
            with contextlib.suppress(OSError):
                try:
                    registers = self._read_registers(change.si_pid)
                    if change.si_status & 0xFF == signal.SIGTRAP and not pending_signal:
                        self._hide_interruption(change.si_pid, registers)
                    if thread and thread.info.end is None:
                        had_cpu, counted = self._on_stop(thread)
                        since = since if had_cpu else now
                        # A slow wake-up after the last stop is in none of the kernel's counts.
                        if counted is not None and now - thread.released < _RECENT:
                            since = thread.released + counted
                        thread.stops += 1
                        if call := procfs.system_call(thread.process.pid, thread.tid):
                            self.caution.seen_in(thread, call)
                        has_just_slept = self.caution.has_just_slept(thread)
                        if self._skid.is_believable(thread, call, had_cpu, has_just_slept):
                            copies.append((thread, now, registers, self._copy(thread, registers)))
                        else:
                            self._tracks.add_sample(thread, now, NOWHERE)
                finally:
                    if thread:
                        thread.released = time.monotonic_ns()
                        thread.last_hold = thread.released - since
                        thread.held += thread.last_hold
                    _request(_DETACH, change.si_pid, 0, pending_signal)
            if thread is None:  # a child of the sampler's own, whose stop would be told forever
                with contextlib.suppress(ChildProcessError):
                    os.waitid(os.P_PID, change.si_pid, _CHANGES)
        for thread, now, registers, copy in copies:
            unwind = partial(self._frames, thread, registers, copy)
            if stack := with_current_mappings(thread.process.space, unwind):
                self._tracks.add_sample(thread, now, stack)

    def let_go(self) -> bool:
        deadline = time.monotonic() + 0.05  # one that has no CPU yet cannot stop yet either
        while self._held and time.monotonic() < deadline:
            time.sleep(0.0001)
            self.collect()
        return not self._held

    def forget(self, thread: TrackedThread) -> None:
        self.caution.forget(thread)
        self._skid.forget(thread)

    def _next_change(self) -> "os.waitid_result | None":
        try:
            return os.waitid(os.P_ALL, 0, _CHANGES | os.WNOWAIT)
        except ChildProcessError:  # one changed its id by calling exec
            self._held.clear()
            return None

    def _read_registers(self, tid: int) -> list[int]:
        self._vector[1] = ctypes.sizeof(self._registers)
        _request(_GET_REGISTERS, tid, 1, ctypes.addressof(self._vector))
        return self._registers[: self._vector[1] // ctypes.sizeof(ctypes.c_ulong)]

    def _hide_interruption(self, tid: int, registers: list[int]) -> None:
        """If it was just going to sleep, have the kernel make the call again."""
        if self._machine != "x86_64" or not self._is_native(registers):
            return
        if registers[_RESULT] == (1 << 64) - errno.EINTR and registers[_CALL] in _NOT_RESTARTED:
            _request(_POKE_USER, tid, 8 * _RESULT, _RESTART_UNLESS_HANDLED)

    def _is_native(self, registers: list[int]) -> bool:
        architecture = self._tracks.architecture
        return architecture is not None and len(registers) == architecture.ptrace_words

    def _copy(self, thread: TrackedThread, registers: list[int]) -> bytes:
        architecture, walker = self._tracks.architecture, thread.walker
        if not (walker and architecture and self._is_native(registers)):
            return b""
        sp = registers[architecture.ptrace_layout[architecture.sp]]
        size = walker.top - sp if 0 < walker.top - sp <= LARGEST_COPY else _FIRST_COPY
        return procfs.memory(thread.tid, sp, LARGEST_COPY if walker.ran_out else size)

    def _frames(self, thread: TrackedThread, registers: list[int], copy: bytes) -> Stack | None:
        space = thread.process.space
        if architecture := space.architecture:
            layout = architecture.ptrace_layout
            if not self._is_native(registers):
                return None
            if thread.walker:
                return thread.walker.walk(space, layout, registers, copy)
            return (space.frame(registers[layout[architecture.pc]]),)
        index = next((i for name, i in _PC_INDEX.items() if self._machine.startswith(name)), None)
        return None if index is None else (space.frame(registers[index]),)
