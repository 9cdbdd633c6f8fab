"""Lifetimes and CPU time of the threads that Firefox does not record, on an Android device."""

import subprocess
import sys
import threading

import msgspec

from profctl.errors import ProfctlError, TimedOut
from profctl.formats.gecko.clock import MONOTONIC_START
from profctl.formats.spool import records
from profctl.recording.backends.android import device_watcher
from profctl.recording.backends.base import Activity, Parts
from profctl.recording.backends.sampler import SamplerBackend
from profctl.settings.catalogue import Build
from profctl.settings.settings import Settings
from profctl.system.locking import is_locked
from profctl.system.waiting import wait_for


class DeviceThreadsBackend(SamplerBackend):
    name = "device-threads"

    @staticmethod
    def limits(settings: Settings, build: Build) -> list[str]:
        if "nostacksampling" in settings.features:
            return []
        return ["On Android, threads that Firefox does not record get CPU time but no stacks."]

    def start(self, settings: Settings) -> None:
        self.session.remarks.progress("Reading the app's threads")
        self.folder.mkdir(mode=0o700, exist_ok=True)
        sampling = records.Job(
            pid=0,
            engine="procfs",
            features=sorted(settings.features),
            threads=list(settings.threads),
            interval=round(device_watcher.SCAN_SECONDS * 1e9),
            buffer_bytes=settings.buffer_bytes,
            launching=self.session.memo["sampler"]["launching"],
        )
        job = device_watcher.Job(self.session.target, sampling)
        (self.folder / device_watcher.JOB).write_bytes(msgspec.json.encode(job))
        nowhere = subprocess.DEVNULL
        watcher = subprocess.Popen(
            [sys.executable, "-P", "-m", device_watcher.__name__, self.folder],
            cwd=self.folder.anchor,
            stdin=nowhere,
            stdout=nowhere,
            stderr=nowhere,
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        threading.Thread(target=watcher.wait, daemon=True).start()  # leaves no zombie
        wait_for(lambda: self._spool_size() or watcher.returncode, self.session.timeout)
        if not self._spool_size():
            raise ProfctlError("The device's /proc could not be read.", "Add --sampler off.")

    def _spool_size(self) -> int:
        return sum(each.stat().st_size for each in self.folder.glob("spool-*"))

    def activity(self) -> Activity:
        return Activity(active=is_locked(self.folder / device_watcher.LOCK))

    def set_paused(self, paused: bool) -> None:
        flag = self.folder / device_watcher.PAUSED
        flag.touch() if paused else flag.unlink(missing_ok=True)

    def snapshot(self) -> None:
        """Each scan is written at once."""

    def halt(self) -> None:
        (self.folder / device_watcher.JOB).unlink(missing_ok=True)
        if not wait_for(lambda: not self.activity().active, self.session.timeout):
            raise TimedOut("Reading the device's threads does not end.", "Plug it in again.")

    release = halt

    def add_part(self, parts: Parts) -> None:
        # The spool is on the wall clock, which the merge uses for a profile without the other.
        processes = list(parts.profile.walk()) if parts.profile else []
        hidden = [
            (each, each.meta.pop(MONOTONIC_START))
            for each in processes
            if MONOTONIC_START in each.meta
        ]
        try:
            self.merge_into(parts)
        finally:
            for process, value in hidden:
                process.meta[MONOTONIC_START] = value
