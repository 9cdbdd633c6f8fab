"""Whether a Firefox may be signalled. Either signal kills a process that does not expect it."""

import signal
import sys

from profctl.errors import ProfctlError
from profctl.firefox.gecko import Gecko
from profctl.recording.backends.signal.download_folder import download_folder_of
from profctl.settings.catalogue import major_of
from profctl.system.waiting import wait_for

FIRST_VERSION = 128
_CONTROL_THREADS = {"AsyncSi~lThread", "AsyncSignalControlThread"}
_HANDLERS_APPEAR_WITHIN = 5.0  # seconds after launch, on a loaded machine


def handler_obstacle(gecko: Gecko) -> ProfctlError | None:
    if sys.platform == "win32":
        return ProfctlError("Windows has no signals.", "See `profctl setup`.")
    process = gecko.process

    def has_handlers() -> bool:
        return process.catches(signal.SIGUSR1) and process.catches(signal.SIGUSR2)

    # On an older Firefox, handlers would be something else's.
    listens = major_of(gecko.install.version) >= FIRST_VERSION or not _CONTROL_THREADS.isdisjoint(
        process.thread_names().values()
    )
    if listens and wait_for(has_handlers, _HANDLERS_APPEAR_WITHIN - process.age()):
        return None
    return ProfctlError(
        f"{gecko} has no handlers for the profiler's signals, which would kill it.",
        f"Use Firefox {FIRST_VERSION} or later, or see `profctl setup`.",
    )


def obstacle(gecko: Gecko) -> ProfctlError | None:
    """Why signals must not be used on this Firefox."""
    try:
        if problem := handler_obstacle(gecko):
            return problem
        download_folder_of(gecko)
    except ProfctlError as error:
        return error
    return None
