"""Reads what the threads that have gone to sleep wait for, and their counters.

A thread's counters are exact only while it is off its CPU, and are gone once it ends. So they are
read with each wait, and also every 50 ms for a thread that has run.
"""

from profctl.formats.spool.records import Stack
from profctl.profile.causes import WaitKind
from profctl.sampler import calls
from profctl.sampler.perf.switches import CpuState, Switches
from profctl.sampler.perf.wakers import LocalWait, Wakers
from profctl.sampler.recorder import Recorder
from profctl.sampler.waits import CpuBudget, WaitReader
from profctl.timeline.kernel.facts import Wait

_LONGEST_ROUND = 10_000_000
_READ_EVERY, _READ_FIREFOXS_EVERY = 50_000_000, 200_000_000
_FIREFOXS_SHORTEST = 20_000_000  # a shorter wait of Firefox's own threads is not worth reading
_MOST_KNOWN_CALLS = 1000  # of one thread


class Sleepers:
    def __init__(self, recorder: Recorder, switches: Switches, wakers: Wakers) -> None:
        self._tracks, self._kernel = recorder.tracks, recorder.tracks.kernel
        self._switches, self._wakers = switches, wakers
        self._reader = WaitReader(recorder, hears_of_libraries=True)
        self.may_read = self._reader.is_allowed
        self._budget = CpuBudget(1 / 4, self._kernel)
        # Those whose wait is yet to be read, oldest first, each with its stack if that is known.
        self.unread: dict[CpuState, Stack | None] = {}
        # For each stack of a thread: the one call that it was seen to make, and what that named.
        self._calls: dict[CpuState, dict[Stack, tuple[int, str] | None]] = {}
        self._counters_read = self._firefoxs_counters_read = 0

    def add(self, state: CpuState) -> None:
        job, thread = self._tracks.job, state.thread
        is_wanted = thread.info.sampled if job.mains_only else thread.recorded
        if is_wanted and job.takes_stacks and state.is_asleep:
            self.unread[state] = None

    def remove(self, state: CpuState) -> None:
        self.unread.pop(state, None)
        self._calls.pop(state, None)

    def sampled_at_switch(
        self, state: CpuState, time: int, stack: Stack, registers: list[int], copy: bytes
    ) -> None:
        """With privilege, the kernel takes the stack as a sleep begins. `registers` are a call
        without its number, which is known only if a wait at that stack has been read before."""
        index = self._tracks.unwritten.stack_index(stack)
        wait = Wait(time, WaitKind.UNSEEN, "", registers[-2], index)
        if known := self._calls.get(state, {}).get(stack):
            call = [known[0], *registers]
            kind, name, holder = self._reader.calls.waited_for(state.thread, call, copy)
            if name == known[1] or calls.is_self_contained(call, copy):
                wait.kind, wait.name, wait.holder = kind, name, holder.as_waker if holder else None
                wait.futex, wait.call = calls.futex_of(call), call[0]
        self._tracks.facts_of(state.thread).waits.append(wait)
        self.unread[state] = stack

    def read_waits(self, thoroughly: bool) -> None:
        if (self._budget.is_spent and not thoroughly) or self._tracks.paused:
            return
        began, cpu = self._kernel.now(), self._kernel.own_cpu_time()
        for state in reversed([*self.unread]):  # the newest may be about to end
            is_urgent = thoroughly or self._tracks.needs_every_wait(state.thread)
            if state.is_asleep and not is_urgent and began - state.left_cpu < _FIREFOXS_SHORTEST:
                continue
            stack = self.unread.pop(state)
            if state.is_asleep:
                self._read_wait(state, stack)
            if self._kernel.now() - began > _LONGEST_ROUND and not thoroughly:
                break
        self._budget.charge(self._kernel.own_cpu_time() - cpu)

    def read_counters(self, of_all: bool) -> None:
        now = self._kernel.now()
        if not of_all and now - self._counters_read < _READ_EVERY:
            return
        self._counters_read = now
        if of_all or now - self._firefoxs_counters_read >= _READ_FIREFOXS_EVERY:
            self._firefoxs_counters_read, of_all = now, True
        running = (s for s in self._switches.states.values() if s.running_since is not None)
        for state in {*self._switches.has_run, *running}:
            if state.thread.recorded and (of_all or state.thread.info.sampled):
                self._switches.read_counters(state)

    def _read_wait(self, state: CpuState, stack: Stack | None) -> None:
        thread = state.thread
        needs_stack = thread.info.sampled and stack is None
        seen = self._reader.read(thread, needs_stack) if self.may_read else None
        reading = self._switches.read_counters(state)
        if seen is None:
            return
        self._tracks.facts_of(thread).waits.append(seen.fact)
        call = seen.call
        deadline = self._reader.calls.local_deadline(thread, call, state.left_cpu)
        if deadline and reading:
            self._wakers.local_waits[state] = LocalWait(
                seen.fact.time, deadline, reading.queued, call[1], call[3] & 0xFFFF_FFFF
            )
        known = self._calls.setdefault(state, {})
        if (stack := stack or seen.stack) and len(known) < _MOST_KNOWN_CALLS:
            # A wrapper such as `syscall` can make several calls from one stack.
            earlier = known.get(stack, (call[0], ""))
            is_same = earlier is not None and earlier[0] == call[0]
            known[stack] = (call[0], seen.fact.name) if is_same else None
