"""Version 1 of the spool and of `profctlStates` kept a wait's cause only as the text to show."""

from profctl.profile.causes import Cause, WaitKind, Waker

_WHOLE_TEXTS = {
    "": WaitKind.UNSEEN,
    "timer": WaitKind.SLEEP,
    "child process": WaitKind.CHILD,
    "page fault": WaitKind.PAGE_FAULT,
}


def from_texts(waited_for: str, woken_by: str = "") -> Cause:
    return Cause(_kind(waited_for), waited_for, Waker(woken_by) if woken_by else None)


def _kind(names: str) -> WaitKind:
    if names in _WHOLE_TEXTS:
        return _WHOLE_TEXTS[names]
    if names.startswith("thread "):
        return WaitKind.JOIN
    if names.startswith("lock "):
        return WaitKind.CONDITION if names.startswith("lock 0x") else WaitKind.FILE_LOCK
    if ", " in names or names.startswith("anon_inode:"):
        return WaitKind.EVENTS
    if names.startswith("socket:"):
        return WaitKind.SOCKET
    if names.startswith(("pipe:", "/dev/", "/proc/")):
        return WaitKind.PIPE
    return WaitKind.FILE if names.startswith("/") else WaitKind.OTHER
