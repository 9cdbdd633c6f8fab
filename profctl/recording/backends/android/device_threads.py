"""Lifetimes and CPU time of the threads that Firefox does not record, on an Android device."""

from profctl.formats.spool import records
from profctl.recording.backends.android import device_watcher
from profctl.recording.backends.base import Parts
from profctl.recording.backends.sampler import SamplerBackend
from profctl.settings.catalogue import Build
from profctl.settings.settings import Settings
from profctl.system.gate import Gate
from profctl.system.worker import Worker


class DeviceThreadsBackend(SamplerBackend):
    name = "device-threads"

    @staticmethod
    def limits(settings: Settings, build: Build) -> list[str]:
        if "nostacksampling" in settings.features:
            return []
        return ["On Android, threads that Firefox does not record get CPU time but no stacks."]

    @property
    def _watcher(self) -> Worker:
        return Worker(self.spool, "reader of the device's threads")

    def start(self, settings: Settings, gate: Gate | None = None) -> None:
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

    def set_paused(self, paused: bool) -> None:
        flag = self.spool / device_watcher.PAUSED
        flag.touch() if paused else flag.unlink(missing_ok=True)

    def snapshot(self) -> None:
        """Each scan is written at once."""

    def halt(self) -> None:
        self._watcher.stop(self.timeout)

    release = halt

    def add_part(self, parts: Parts) -> None:
        self.merge_into(parts)
