"""What the backends have so far, while they go on. A Firefox that does not answer is left out."""

from contextlib import suppress

from profctl.errors import ProfctlError
from profctl.recording.assembly import gather
from profctl.recording.backends.base import Parts
from profctl.recording.backends.firefox import FirefoxBackend
from profctl.recording.backends.sampler import SamplerBackend
from profctl.recording.state import StoredRecording
from profctl.recording.targets import require_running
from profctl.remarks import Remarks
from profctl.sampler import control
from profctl.system.process import OsProcess

_HANG_SAMPLING_SECONDS = 0.5  # seconds of stacks, to show where Firefox hangs


class Snapshot:
    """The caller holds the lock. With `why_no_firefox`, Firefox is not even asked."""

    def __init__(
        self, recording: StoredRecording, remarks: Remarks, timeout: float, why_no_firefox: str = ""
    ) -> None:
        self._recording, self._remarks = recording, remarks
        self._backends = recording.backends(remarks, timeout)
        self._missing: list[str] = []  # a sentence for each part that it lacks
        self._is_read = True
        first, *others = self._backends
        if why_no_firefox and others:
            self._leave_out_firefox(why_no_firefox)
        else:
            try:
                if not isinstance(first, SamplerBackend):
                    require_running(recording.state.target)
                shared_before = self._shared_bytes()
                first.snapshot()
                if self.has_firefox:
                    self._count_leak(shared_before)
            except ProfctlError as error:
                if not others or not isinstance(others[0], SamplerBackend):
                    raise
                self._leave_out_firefox(error.cause)
                if others[0].name == SamplerBackend.name:  # and not a device's
                    control.sample_main_threads(others[0].spool, _HANG_SAMPLING_SECONDS, timeout)
        for backend in others:
            try:
                backend.snapshot()
            except ProfctlError as error:
                self._missing.append(error.cause)

    def _shared_bytes(self) -> int:
        target = self._recording.state.target
        return target.shared_bytes() if isinstance(target, OsProcess) else 0

    def _count_leak(self, shared_before: int) -> None:
        """Firefox's parent keeps each child's part in shared memory, until that child exits."""
        state, shared = self._recording.state.backend_states.firefox, self._shared_bytes()
        state.leaked_bytes = min(state.leaked_bytes + max(shared - shared_before, 0), shared)
        with suppress(ProfctlError):  # a full disk must not cost the snapshot
            self._recording.save()

    def _leave_out_firefox(self, why: str) -> None:
        """Its part from an earlier capture would hide the sampler's newer threads."""
        self._backends = self._backends[1:]
        self._missing.append(f"Firefox's own part is missing. {why}")

    def parts(self, span: tuple[int, int] | None = None) -> Parts:
        parts, unread = gather(self._recording, self._backends, self._remarks, span)
        self._is_read &= unread is None
        parts.provenance.incomplete[:0] = self._missing
        return parts

    @property
    def has_firefox(self) -> bool:
        return not isinstance(self._backends[0], SamplerBackend)

    @property
    def has_stopped_firefox(self) -> bool:
        return self.has_firefox and bool(self._recording.state.backend_states.signal.stop_sent)

    def forget_exited_children(self) -> None:
        """For a caller that wants only the recent past. They would mount up."""
        if isinstance(first := self._backends[0], FirefoxBackend):
            for path in first.exited_children:
                path.unlink()

    def carry_on(self, remarks: Remarks) -> bool:
        """Once it is saved. Returns whether Firefox had to begin anew."""
        try:
            return self._is_read and self._backends[0].carry_on()
        except ProfctlError as error:
            remarks.warn(f"Firefox has not begun to record again. {error.cause}")
            return False
