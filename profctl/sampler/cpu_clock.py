"""Makes the runs that perf recorded add up to the thread's CPU clock.

That clock starts and stops before perf's records of the switches. For a thread that wakes often
the difference is much of its CPU time, so each of its runs gets a share. The clock also leaves out
what a virtual machine's host takes, which is runnable time.
"""

from functools import cache

from profctl.sampler.tracks import TrackedThread
from profctl.system import procfs

_PROMPT = 1_000_000  # a baseline that was read sooner than this is good enough


def correct_runs(thread: TrackedThread, now: int, paused: bool) -> None:
    """For a chunk that ends at `now`, by the last reading of the clock."""
    if not thread.reading:
        return
    (began, finished, cpu), ended = thread.reading, thread.info.end
    if is_gone := bool(ended) or finished < now:  # its end may not have been played yet
        thread.reading = None
    # The reading may hold time that is in no run yet, and lacks the runs that came after it.
    late = max(0, finished - (ended or now))
    if 2 * late < thread.baseline_error:  # a much better one: taking it costs a chunk's correction
        thread.cpu_before = cpu - thread.cpu + _ran_since(thread, finished)
        thread.baseline_error = 0 if thread.is_waiting or late < _PROMPT else late
    is_exact = thread.is_waiting and not is_gone  # most likely it has not run since `now`
    missing = cpu - thread.cpu_before - thread.cpu
    added = max(0, missing + _ran_since(thread, finished) - late)
    excess = max(0, -missing - _ran_since(thread, began) - thread.baseline_error)
    if not is_exact:
        excess = max(excess - _longest_tick(), min(excess, thread.cpu_ahead))
    if paused:
        thread.cpu += added - excess
        return

    runs, seen = (sum(run[field] for run in thread.runs) for field in (4, 2))
    excess = min(excess, seen)
    repaid = min(excess, thread.cpu_ahead)
    thread.held += excess - repaid
    thread.cpu_ahead -= repaid
    if is_exact:
        added = max(0, missing) * bool(runs)
        thread.cpu_ahead = min(thread.cpu_ahead + added, late)
    for index, (start, end, used, ending, count) in enumerate(thread.runs):
        more, less = added * count // (runs or 1), excess * used // (seen or 1)
        thread.runs[index] = (start - more, end, used + more - less, ending, count)
        thread.cpu += more - less


def _ran_since(thread: TrackedThread, time: int) -> int:
    return sum(min(used, max(0, end - time)) for _, end, used, _, _ in thread.runs)


@cache
def _longest_tick() -> int:
    """How far a running thread's CPU clock can be behind. A tickless core has one a second."""
    is_tickless = procfs.read("/sys/devices/system/cpu/nohz_full")[:1].isdigit()
    return 2_000_000_000 if is_tickless else 10_000_000
