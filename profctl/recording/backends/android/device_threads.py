"""The threads that Firefox does not record, on an Android device.

Its /proc gives their lifetimes and CPU time. Where simpleperf may run, that gives their stacks.
"""

from profctl.android import simpleperf
from profctl.errors import ProfctlError
from profctl.formats.damage import DamagedProfile
from profctl.formats.spool import records
from profctl.profile.model import Profile
from profctl.recording.backends.android import device_watcher
from profctl.recording.backends.android.simpleperf_sessions import SimpleperfSessions
from profctl.recording.backends.base import Parts
from profctl.recording.backends.sampler import SamplerBackend
from profctl.settings.settings import Settings
from profctl.settings.threads import ThreadFilter
from profctl.system.launcher import Launcher
from profctl.system.worker import Worker

_ROUGHLY = "Firefox did not give its clock, so the threads with stacks may be placed a second off."


class DeviceThreadsBackend(SamplerBackend):
    name = "device-threads"
    recorder = "reader of the device's threads"

    @property
    def _watcher(self) -> Worker:
        return Worker(self.spool, self.recorder)

    @property
    def _sessions(self) -> SimpleperfSessions:
        device, tag = self.app.device(self.timeout), f"{self.started_at * 1000:.0f}"
        return SimpleperfSessions(
            device, self.app.package, self._folders, tag, self.states.simpleperf, self.save
        )

    @property
    def _takes_stacks(self) -> bool:
        return self.states.sampler.engine == "simpleperf"

    def start(self, settings: Settings, launcher: Launcher | None = None) -> None:
        self.remarks.progress("Reading the app's threads")
        self.spool.mkdir(mode=0o700, exist_ok=True)
        sampling = records.Job(
            pid=0,
            engine="procfs",
            features=sorted(settings.features),
            threads=list(settings.threads),
            interval=round(device_watcher.SCAN_SECONDS * 1e9),
            buffer_bytes=settings.buffer_bytes,
            launching=self.states.sampler.launching,
        )
        job = device_watcher.WatcherJob(self.app, sampling)
        self._watcher.start(device_watcher.__name__, job, self.timeout)
        if self._takes_stacks:
            self.remarks.progress("Starting simpleperf")
            state, walks = self.states.simpleperf, "stackwalk" in settings.features
            state.threads = list(sampling.thread_filter.patterns)
            state.options = simpleperf.options(
                self.app.package, settings.interval_ms, walks, settings.buffer_bytes
            )
            try:
                self._sessions.begin(awaits_app=sampling.launching)
            except simpleperf.SimpleperfFailed as error:  # the plain kind lets the next engine try
                raise ProfctlError(error.cause, error.fix) from error

    def set_paused(self, paused: bool) -> None:
        flag, sessions = self.spool / device_watcher.PAUSED, self._sessions
        flag.touch() if paused else flag.unlink(missing_ok=True)
        if self._takes_stacks and paused:
            self.remarks.progress("simpleperf is saving")
            sessions.stop()
            sessions.await_end()  # it goes on recording for a moment
        elif self._takes_stacks and not sessions.is_recording:
            sessions.begin()

    def snapshot(self) -> None:
        """Each scan of /proc is written at once. simpleperf has to end, and begin anew."""
        sessions = self._sessions
        try:
            if sessions.is_recording:
                sessions.stop()
                sessions.begin()
        finally:
            self.collect()

    def halt(self) -> None:
        try:
            self._sessions.stop()
        finally:
            self._watcher.stop(self.timeout)

    def collect(self) -> None:
        self.remarks.progress("simpleperf is saving")
        self._sessions.collect()

    def release(self) -> None:
        self._watcher.stop(self.timeout)
        self._sessions.release()

    def read(self, parts: Parts) -> Profile:
        from profctl.formats.reading import Source
        from profctl.formats.simpleperf.trace import parse
        from profctl.recording.backends.android.traced_threads import add_stacks

        watched, state, firefox = super().read(parts), self.states.simpleperf, parts.profile
        assert watched.provenance
        notes, names, trace = watched.provenance, ThreadFilter(state.threads), None
        notes.incomplete += state.gaps
        for path in self._sessions.traces():
            try:
                piece = parse(Source(path, self.remarks), names.matches_os_name)
            except DamagedProfile as error:
                notes.incomplete.append(f"Some of simpleperf's stacks are lost. {error.cause}")
                continue
            if trace and piece.end:
                trace.append(piece)
            elif piece.end:
                trace = piece
        if trace:
            notes.lost_samples += max(trace.lost, state.lost)
            if firefox and firefox.monotonic_ns:
                boot_ms = firefox.epoch_ms - firefox.monotonic_ns / 1e6
            else:
                boot_ms = (state.began - trace.start) / 1e6
                self.remarks.note(_ROUGHLY)
            add_stacks(watched, trace, boot_ms, firefox, names)
        elif state.collected and not state.gaps:
            notes.incomplete.append("simpleperf recorded nothing, so threads lack stacks.")
        return watched
