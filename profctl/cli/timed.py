"""What `record`, and `run` on Android, do: start, wait and save."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from profctl.cli import interruption, output, results

if TYPE_CHECKING:
    from profctl.recording.assembly import Saved, Saving
    from profctl.recording.backends.base import Target
    from profctl.recording.start import Started


def record_until_told(
    target: "Target",
    start: Callable[[], "Started"],
    duration: float | None,
    saving: "Saving",
    remarks: output.ShownRemarks,
    timeout: float,
) -> "Saved":
    from profctl.recording.control import wait_for_end
    from profctl.recording.stop import stop

    with interruption.deferred() as interrupted:
        started = start()
        results.announce_recording(started.plan, duration)
        wait_for_end(target, started.claim, duration, interrupted)
        return stop(started.claim, saving, remarks, timeout)
