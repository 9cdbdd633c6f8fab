"""A benchmark judges only on a machine that other work leaves alone."""

import os
import sys

import psutil

DECLINED = 3  # the exit code: neither a pass nor a miss
MOST_BUSY_CORES = 0.3


def busy_cores(seconds):
    """How many cores' worth of work there is, with what a virtual machine's host takes."""
    times = psutil.cpu_times_percent(seconds)
    return (1 - (times.idle + times.iowait) / 100) * psutil.cpu_count()


def objection():
    """Why no figure from this machine should be judged now, or "" if it is quiet.

    It looks again for a few seconds, because the previous measurement may still be tidying up.
    """
    if os.environ.get("PROFCTL_DEV_JUDGE_ANYWAY"):
        return ""
    for seconds in (0.25, 1, 2):
        busy = busy_cores(seconds)
        if busy <= MOST_BUSY_CORES:
            return ""
    return f"Not judged: other work keeps {busy:.1f} cores busy."


def require():
    if reason := objection():
        print(reason, file=sys.stderr)
        sys.exit(DECLINED)
