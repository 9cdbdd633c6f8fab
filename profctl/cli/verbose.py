"""What -v switches on. It is imported only then, since `logging` takes a while to load."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from profctl.cli import output


class _DebugLines(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        output.remark(f"debug: {record.relativeCreated:5.0f} ms  {record.getMessage()}")


_HANDLER = _DebugLines()  # one for all, so that a second -v does not double each line


@contextmanager
def debug_lines() -> Iterator[None]:
    logger = logging.getLogger("profctl")
    logger.addHandler(_HANDLER)
    logger.setLevel(logging.DEBUG)
    try:
        yield
    finally:
        logger.removeHandler(_HANDLER)
        logger.setLevel(logging.NOTSET)
