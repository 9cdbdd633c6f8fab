"""`profctl.record`."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from profctl.errors import ProfctlError
from profctl.recording import control
from profctl.recording.assembly import Saved, Saving
from profctl.recording.start import Started, start
from profctl.recording.stop import stop
from profctl.recording.symbolication import with_servers
from profctl.recording.targets import find_target
from profctl.remarks import Remarks
from profctl.settings.layers import flag_layer
from profctl.settings.units import parse_seconds
from profctl.settings.values import BackendChoice, SamplerChoice
from profctl.system.waiting import DEFAULT_TIMEOUT

StrPath = str | os.PathLike[str]


class Recording:
    """A recording that `record` began. It prints nothing; see `notes` and `warnings`."""

    def __init__(
        self, pid: int, started: Started, saving: Saving, remarks: Remarks, timeout: float
    ) -> None:
        self.pid = pid
        self.backends: list[str] = started.plan.backends
        self.notes: list[str] = remarks.notes
        self.warnings: list[str] = remarks.warnings
        self.result: Saved | None = None  # once it is stopped
        self._claim, self._saving = started.claim, saving
        self._remarks, self._timeout = remarks, timeout

    def mark(self, text: str) -> None:
        """Put a marker on the timeline, now."""
        control.mark(self._claim, text, self._remarks, self._timeout)

    def pause(self) -> None:
        control.set_paused(self._claim, True, self._remarks, self._timeout)

    def resume(self) -> None:
        control.set_paused(self._claim, False, self._remarks, self._timeout)

    def capture(self, output: StrPath | None = None, *, force: bool = False) -> Saved:
        """Save what is recorded so far, and keep recording."""
        saving = replace(self._saving, output=_absolute(output), force=force)
        return control.capture(self._claim, saving, self._remarks, self._timeout)

    def stop(self) -> Saved:
        """Stop and save. The end of the `with` block does this too."""
        if self.result is None:
            self.result = stop(self._claim, self._saving, self._remarks, self._timeout)
        return self.result


@contextmanager
def record(
    pid: int | None = None,
    *,
    output: StrPath | None = None,
    preset: str | None = None,
    threads: str | Sequence[str] | None = None,
    features: str | int | Sequence[str] | None = None,
    interval: str | float | None = None,
    buffer: str | int | None = None,
    backend: BackendChoice | None = None,
    sampler: SamplerChoice | None = None,
    sudo: bool = False,
    strict: bool = False,
    restart: bool = False,
    force: bool = False,
    symbols: bool = True,
    symbol_dirs: StrPath | Sequence[StrPath] = (),
    symbolicate: bool | None = None,
    scrub: bool = False,
    keep: str | Sequence[str] = (),
    timeout: str | float = DEFAULT_TIMEOUT,
) -> Iterator[Recording]:
    """Record for the length of a `with` block, and save even if the block raises.

    The arguments are the flags of `profctl record`. A bare `interval` is in milliseconds and a
    bare `buffer` in bytes.
    """
    remarks = Remarks()
    timeout = parse_seconds(timeout if isinstance(timeout, str) else f"{timeout:f}", "timeout")
    folders = [symbol_dirs] if isinstance(symbol_dirs, str | os.PathLike) else symbol_dirs
    saving = Saving(_absolute(output), force, symbols, tuple(Path(f).absolute() for f in folders))
    saving = with_servers(saving, symbolicate, None, None, remarks)
    saving = saving.scrubbing(scrub, [keep] if isinstance(keep, str) else keep)
    saving.check()
    target = find_target(pid, remarks, exact=backend == "sampler")
    settings = {
        "preset": preset,
        "threads": threads,
        "features": features,
        "interval": interval,
        "buffer": buffer,
        "backend": backend,
        "sampler": sampler,
        "sudo": sudo,
    }
    started = start(
        target,
        flag_layer(settings, "{key}"),
        remarks,
        timeout,
        strict,
        restart and saving,
        given_pid=pid,
    )
    recording = Recording(target.pid, started, saving, remarks, timeout)
    try:
        yield recording
    except BaseException as failure:
        try:
            recording.stop()
        except ProfctlError as error:  # the block's own failure matters more
            failure.add_note(f"profctl could not save the recording: {error}")
        raise
    recording.stop()


def _absolute(path: StrPath | None) -> Path | None:
    return None if path is None else Path(path).absolute()  # the block may change folder
