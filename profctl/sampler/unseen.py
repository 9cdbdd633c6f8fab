"""How much CPU time the engine misses.

Polling never sees a thread or a process that begins and ends between two polls. perf's events end
before a process has freed its memory, which is a tenth of a short one's time. But the kernel keeps
totals: a process's clock includes its threads that have ended, and when a parent collects a child,
the child's total is added to the parent's count for its children. What those totals have beyond
the threads that were seen is the unseen time.
"""

from dataclasses import dataclass, field

from profctl.sampler.kernel import Kernel


@dataclass(eq=False)
class _Totals:
    """A process's, as they were last read."""

    pid: int
    own: int = 0
    children: int = 0
    parent: "_Totals | None" = None
    uncollected: "set[_Totals]" = field(default_factory=set)  # its children that were polled
    counted: int = 0  # of children that it has collected: time that is not in `children` yet


class UnseenCpu:
    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        self._processes: dict[int, _Totals] = {}
        self.so_far = 0

    def found(self, pid: int, is_newborn: bool) -> None:
        """What a process used before the recording began does not count."""
        totals = self._processes[pid] = _Totals(pid)
        stat = self._kernel.stat(pid, pid)
        if stat:
            self._set_parent(totals, stat.parent)
        if stat and not is_newborn:
            totals.own, totals.children = self._kernel.process_cpu_time(pid) or 0, stat.children_cpu

    def ended(self, pid: int) -> None:
        self.read(pid, self._kernel.process_cpu_time(pid))  # it may not be collected yet
        self._processes.pop(pid, None)

    def seen_in_thread(self, cpu: int) -> None:
        self.so_far -= cpu

    def read(self, pid: int, own: int | None) -> None:
        """`own` is the process's CPU clock."""
        totals = self._processes.get(pid)
        stat = self._kernel.stat(pid, pid)
        if totals is None or stat is None or own is None or own < totals.own:
            return
        self._set_parent(totals, stat.parent)
        collected = stat.children_cpu - totals.children
        if collected > 0:
            self._note_collected(totals)
        already = min(collected, totals.counted)
        totals.counted -= already
        self.so_far += own - totals.own + collected - already
        totals.own, totals.children = own, stat.children_cpu

    def tidy(self) -> None:
        """A parent that never waits for its children would hold them all."""
        for totals in self._processes.values():
            self._note_collected(totals)

    def _note_collected(self, parent: _Totals) -> None:
        """A child that was polled is counted already, and must not be again in its parent."""
        gone = [each for each in parent.uncollected if not self._kernel.stat(each.pid, each.pid)]
        for child in gone:
            parent.uncollected.remove(child)
            parent.counted += child.own + child.children + child.counted
            # Its own children may have been collected after it was last read.
            for grandchild in list(child.uncollected):
                if not self._kernel.stat(grandchild.pid, grandchild.pid):
                    self._set_parent(grandchild, parent.pid)
        if gone:
            self._note_collected(parent)

    def _set_parent(self, totals: _Totals, parent_pid: int) -> None:
        parent = self._processes.get(parent_pid)
        if parent is not totals.parent:
            if totals.parent:
                totals.parent.uncollected.discard(totals)
            if parent:
                parent.uncollected.add(totals)
            totals.parent = parent
