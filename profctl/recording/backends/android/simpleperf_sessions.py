"""simpleperf can neither pause nor save and go on, so a recording is a row of its runs."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from profctl.android import simpleperf
from profctl.android.adb import Device
from profctl.recording.backends.states import SimpleperfState

_TRACE = "trace-{:06}"


@dataclass
class Pieces:
    device: Device
    package: str
    folders: list[Path]  # for the traces; new ones go in the first
    tag: str  # unique to the recording
    state: SimpleperfState
    save: Callable[[], None]

    def _run(self, number: int) -> simpleperf.Run:
        return simpleperf.Run(self.device, self.package, f"{self.tag}-{number}")

    @property
    def is_recording(self) -> bool:
        return self.state.stopped < self.state.begun

    def begin(self, awaits_app: bool = False) -> None:
        state = self.state
        if state.hardening is None:
            state.hardening = self.device.shell("getprop", simpleperf.HARDENING).strip()
        self.await_end()  # two runs would write the same file in the app's own folder
        state.begun += 1
        self.save()
        self._run(state.begun).start(state.options, awaits_app)

    def stop(self) -> None:
        state = self.state
        while state.stopped < state.begun:
            run = self._run(state.stopped + 1)
            if not run.stop():
                self._note(
                    "simpleperf ended early, so the threads with stacks end there. It stops when "
                    f"the app exits or --buffer is full, and said: {run.complaint()}"
                )
            state.stopped += 1
            self.save()

    def await_end(self) -> None:
        if self.state.begun:
            self._run(self.state.begun).await_end()

    def collect(self) -> None:
        state = self.state
        while state.collected < state.stopped:
            run = self._run(state.collected + 1)
            try:
                run.fetch(self.folders[0] / _TRACE.format(state.collected + 1))
                state.began = state.began or run.began()
                state.lost += run.lost_samples()
            except simpleperf.Failed as error:
                self._note(f"Some threads lack stacks, as {error.cause}")
            state.collected += 1
            self.save()
            run.remove()

    def traces(self) -> list[Path]:
        return sorted(
            (p for each in self.folders for p in each.glob("trace-*")), key=lambda p: p.name
        )

    def release(self) -> None:
        state = self.state
        for number in range(1, state.begun + 1):
            self._run(number).remove()
        if state.hardening not in (None, "", "0"):
            self.device.shell("setprop", simpleperf.HARDENING, state.hardening)
        state.begun = state.stopped = state.collected = 0
        state.hardening = None

    def _note(self, sentence: str) -> None:
        self.state.gaps = [*dict.fromkeys([*self.state.gaps, sentence])]
