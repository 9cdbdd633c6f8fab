"""How Firefox ends its child processes."""

import signal

_TERMINATED = ("gpu", "rdd", "utility", "vr")  # by KillHard("NormalShutdown"), when not needed


def is_orderly_exit(kind: str, status: int | None) -> bool:
    """`kind` is Gecko's type of process, and `status` is as `subprocess` gives it."""
    return status == 0 or (status == -signal.SIGTERM and kind in _TERMINATED)
