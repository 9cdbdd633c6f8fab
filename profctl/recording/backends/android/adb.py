"""The DevTools backend over `adb forward`, and a launch through GeckoView's config file."""

import contextlib
import re
import shlex
import time

from profctl.android import apps as android
from profctl.android import geckoview_config
from profctl.android.adb import Device
from profctl.errors import ProfctlError
from profctl.firefox.devtools_console import Console, ConsoleError
from profctl.recording.backends.base import BackendStatus
from profctl.recording.backends.devtools import DevToolsBackend
from profctl.settings.settings import Settings
from profctl.system.waiting import wait_for


class AdbBackend(DevToolsBackend):
    name = "adb"

    @property
    def _device(self) -> Device:
        return self.app.device(self.timeout)

    def local_gecko(self) -> None:
        """It is on the device, where profctl sends no signals."""

    def is_alive(self) -> bool:
        """Raises if the device is unplugged, so that this is never mistaken for an exit."""
        running = android.app_processes(self._device, self.app.package)
        parents = [pid for pid, name in running.items() if name == self.app.package]
        return any(self.states.adb.pid in (None, pid) for pid in parents)

    def connect(self, may_open: bool = False) -> Console:
        self.app.require_debuggable(self.timeout)
        with self._device.forwarded(self.app.socket) as port:
            return Console(port, self.timeout)

    def start(self, settings: Settings) -> None:
        if launch := self.states.adb.launch:
            if not launch.url:  # while nothing is changed yet
                android.launcher_activity(self._device, self.app.package)
            self._prepare_launch(launch.variables)
        else:
            super().start(settings)

    def _spare_other_debug_app(self, am_arguments: list[str]) -> None:
        """Android force-stops an app as it becomes the debug app, also when it is put back."""
        if am_arguments[0] != "set-debug-app" or (other := am_arguments[-1]) == self.app.package:
            return
        if android.app_processes(self._device, other):
            raise ProfctlError(
                f"{other} is the device's debug app. Borrowing that setting would force-stop it.",
                "Close that app, or run `adb shell am clear-debug-app`.",
            )

    def _prepare_launch(self, variables: dict[str, str]) -> None:
        """The launch itself waits until simpleperf is ready for it."""
        device, package = self._device, self.app.package
        # Only a debuggable app, or the debug app, reads the file.
        ours = ["set-debug-app", "--persistent", package]
        before = geckoview_config.debug_app(device)
        self._spare_other_debug_app(before)
        self.states.adb.changed = True
        self.states.adb.debug_app = None if before == ours else before
        self.save()
        geckoview_config.write_config(device, package, variables)
        if before != ours:
            device.shell("am", *ours)
        device.shell("am", "force-stop", package)

    def _launch(self, url: str | None) -> None:
        package = self.app.package
        if url:
            how = ["-a", "android.intent.action.VIEW", "-d", url, "-p", package]
        else:
            how = ["-n", android.launcher_activity(self._device, package)]
        answer = self._device.script(f"am start {shlex.join(how)} 2>&1")  # it exits 0 regardless
        if errors := re.findall(r"^Error: *(.*)", answer, re.MULTILINE):
            raise ProfctlError(f"Android did not launch {package}: {errors[0]}", "Check the URL.")

    def confirm(self) -> BackendStatus:
        device, package = self._device, self.app.package
        if launch := self.states.adb.launch:
            self._launch(launch.url)
            self.remarks.progress(f"Waiting for {package} to launch")
            wait_for(lambda: package in android.debuggable_packages(device), self.timeout)
            self.release()  # the app has read the file by now, or never will
        with self.connect() as console:
            self.states.adb.pid = console.call("() => Services.appinfo.processID")
            self.save()
        status = self.status()
        if not status.active:
            raise ProfctlError(
                f"{self.app} is not recording: it did not read its config file.",
                "Use `profctl start --android` once it runs.",
            )
        self.states.firefox.start_sent = time.time()
        self.save()
        return status

    def halt(self) -> None:
        try:
            super().halt()
        except ConsoleError:
            self._device.require_connected()  # the likelier cause
            raise

    def release(self) -> None:
        state = self.states.adb
        if state.changed:
            geckoview_config.restore_config(self._device, self.app.package)
            if state.debug_app:
                self._device.shell("am", *state.debug_app)
            state.changed = False
            with contextlib.suppress(ProfctlError):
                self.save()
