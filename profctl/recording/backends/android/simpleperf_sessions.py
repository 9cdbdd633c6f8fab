"""simpleperf can neither pause nor save and go on, so a recording is a row of its sessions."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from profctl.android import simpleperf
from profctl.android.adb import Device
from profctl.recording.backends.states import SimpleperfState

_TRACE = "trace-{:06}"


@dataclass
class SimpleperfSessions:
    device: Device
    package: str
    folders: list[Path]  # for the traces; new ones go in the first
    tag: str  # unique to the recording
    state: SimpleperfState
    save: Callable[[], None]

    def _session(self, number: int) -> simpleperf.Session:
        return simpleperf.Session(self.device, self.package, f"{self.tag}-{number}")

    @property
    def is_recording(self) -> bool:
        return self.state.stopped < self.state.begun

    def begin(self, awaits_app: bool = False) -> None:
        state = self.state
        if state.hardening is None:
            state.limits = {name: self._property(name) for name in simpleperf.LIMITS}
            state.hardening = self._property(simpleperf.HARDENING)
        self.await_end()  # two sessions would write the same file in the app's own folder
        state.begun += 1
        self.save()
        self._session(state.begun).start(state.options, awaits_app)

    def stop(self) -> None:
        state = self.state
        while state.stopped < state.begun:
            session = self._session(state.stopped + 1)
            if not session.stop():
                self._note(
                    "simpleperf ended early, so the threads with stacks end there. It stops when "
                    f"the app exits or --buffer is full, and said: {session.complaint()}"
                )
            state.stopped += 1
            self.save()

    def await_end(self) -> None:
        if self.state.begun:
            self._session(self.state.begun).await_end()

    def collect(self) -> None:
        state = self.state
        while state.collected < state.stopped:
            session = self._session(state.collected + 1)
            try:
                session.fetch(self.folders[0] / _TRACE.format(state.collected + 1))
                state.began = state.began or session.began()
                state.lost += session.lost_samples()
            except simpleperf.SimpleperfFailed as error:
                self._note(f"Some threads lack stacks, as {error.cause}")
            state.collected += 1
            self.save()
            session.remove()

    def traces(self) -> list[Path]:
        return sorted(
            (p for each in self.folders for p in each.glob("trace-*")), key=lambda p: p.name
        )

    def release(self) -> None:
        state = self.state
        for number in range(1, state.begun + 1):
            self._session(number).remove()
        if state.hardening is not None:
            for name, value in (*state.limits.items(), (simpleperf.HARDENING, state.hardening)):
                self.device.shell("setprop", name, value)  # an empty one counts as not set
        state.begun = state.stopped = state.collected = 0
        state.hardening = None

    def _property(self, name: str) -> str:
        return self.device.shell("getprop", name).strip()

    def _note(self, sentence: str) -> None:
        self.state.gaps = [*dict.fromkeys([*self.state.gaps, sentence])]
