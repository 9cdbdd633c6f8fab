"""How Firefox ends its child processes."""

import signal

# Firefox ends these with KillHard("NormalShutdown"), and does not wait for their profiles.
TERMINATED_KINDS = ("gpu", "rdd", "utility", "vr")


def is_orderly_exit(kind: str, status: int | None) -> bool:
    """`kind` is Gecko's type of process, and `status` is as `subprocess` gives it."""
    return status == 0 or (status == -signal.SIGTERM and kind in TERMINATED_KINDS)
