"""Ctrl-C as a request to stop and save."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_ENDING = [
    getattr(signal, n) for n in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK") if hasattr(signal, n)
]


@contextmanager
def deferred() -> Iterator[Callable[[], bool]]:
    """Gives a function that tells whether it came. A second Ctrl-C interrupts as usual."""
    received: list[int] = []

    def handle(number: int, _: object) -> None:
        if number == signal.SIGINT and number in received:
            raise KeyboardInterrupt
        received.append(number)

    # Under nohup, a closed terminal is no reason to stop.
    wanted = [n for n in _ENDING if n == signal.SIGINT or signal.getsignal(n) != signal.SIG_IGN]
    previous = {number: signal.signal(number, handle) for number in wanted}
    try:
        yield lambda: bool(received)
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
