"""How busy each thread of a process is, measured again and again for `profctl threads`."""

import time
from collections import deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from profctl.recording.unmatched import remark_on_unmatched
from profctl.remarks import Remarks
from profctl.sampler.threads import OsThread, list_threads, recorded_with
from profctl.settings.settings import Settings
from profctl.settings.threads import ThreadFilter
from profctl.system.process import OsProcess

_FIRST_PERIOD, _LATER_PERIOD = 0.25, 1.0  # seconds
_PERIODS_KEPT = 12


class ThreadLoad(NamedTuple):
    thread: OsThread
    percents: Sequence[float]  # of one core in each recent period, the latest last


def thread_loads(
    process: OsProcess, patterns: tuple[str, ...], remarks: Remarks
) -> Iterator[list[ThreadLoad]]:
    """A list for each period, with the busiest thread first, until the process ends."""
    began, threads = time.monotonic(), list_threads(process.pid, patterns)
    names = {(name, each.pid) for each in threads for name in (each.name, each.os_name)}
    settings = Settings(features=frozenset(), threads=patterns)
    remark_on_unmatched(settings, names, (), remarks, " now")
    histories: dict[int, deque[float]] = {}
    period = _FIRST_PERIOD
    while True:
        cpu_before = {thread.tid: thread.cpu_ms for thread in threads}
        time.sleep(period)
        now, threads = time.monotonic(), list_threads(process.pid, patterns)
        if not process.is_alive():
            return
        elapsed_ms = (now - began) * 1000
        histories = {each.tid: histories.get(each.tid) or _no_history() for each in threads}
        for thread in threads:
            used_ms = max(0.0, thread.cpu_ms - cpu_before.get(thread.tid, 0.0))
            histories[thread.tid].append(min(100.0, 100 * used_ms / elapsed_ms))
        shown = recorded_with(threads, ThreadFilter(patterns)) if patterns else threads
        loads = [ThreadLoad(thread, histories[thread.tid]) for thread in shown]
        yield sorted(loads, key=lambda load: -round(load.percents[-1], 1))
        began, period = now, _LATER_PERIOD


def _no_history() -> deque[float]:
    return deque([0.0] * _PERIODS_KEPT, maxlen=_PERIODS_KEPT)
