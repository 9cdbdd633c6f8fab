"""Recordings that profctl has no sound state for: something else's, or a damaged one."""

from pathlib import Path

from profctl.android.apps import App, debuggable_packages
from profctl.errors import ProfctlError
from profctl.firefox import devtools_server
from profctl.firefox.gecko import as_gecko
from profctl.firefox.profiles import user_of
from profctl.recording.backends.base import Target
from profctl.recording.backends.registry import BACKENDS
from profctl.recording.backends.sampler import SamplerBackend
from profctl.recording.backends.signal import safety as signal_safety
from profctl.recording.backends.startup import SCRATCH_POINTER
from profctl.recording.backends.states import FirefoxState, StartupState
from profctl.recording.facts import label_of, product_of
from profctl.recording.state import RecordingState, StoredRecording
from profctl.remarks import Remarks
from profctl.system.owner import read_small_file
from profctl.system.process import OsProcess


def adopt(target: Target, timeout: float) -> StoredRecording | None:
    """What Firefox's profiler is recording now, if anything. Changes nothing."""
    state = RecordingState(target, label_of(target), phase="recording", product=product_of(target))
    recording = StoredRecording.new(state)
    recording.is_adopted = True
    if isinstance(target, App):
        recording.state.backends = ["adb"]
        answers = target.package in debuggable_packages(target.device(timeout))
        return recording if answers and is_active(recording, timeout) else None
    gecko = as_gecko(target) if target.is_alive() else None
    if gecko is None:
        return None
    by_devtools = not devtools_server.obstacle(gecko)  # which falls back to a signal by itself
    recording.state.backends = ["devtools" if by_devtools else "signal"]
    if not target.thread_names():  # Windows does not show them
        return recording if by_devtools and is_active(recording, timeout) else None
    can_collect = gecko.sampler_thread() and (by_devtools or not signal_safety.obstacle(gecko))
    return recording if can_collect else None


def why_not_adopted(target: Target) -> ProfctlError | None:
    gecko = as_gecko(target) if isinstance(target, OsProcess) else None
    obstacle = signal_safety.obstacle(gecko) if gecko and gecko.sampler_thread() else None
    return obstacle and ProfctlError(
        f"{gecko} is recording, but profctl cannot collect that. {obstacle.cause}",
        "Capture it in Firefox itself, or see `profctl setup`.",
    )


def repair(recording: StoredRecording, remarks: Remarks, timeout: float) -> None:
    """Work out the backends from what is there."""
    state, states = recording.state, recording.state.backend_states
    remarks.warn(f"The state in {recording.folder} is damaged, so the threads are not filtered.")
    if pointer := read_small_file(recording.folder / SCRATCH_POINTER):
        startup = states.startup = StartupState(pointer)
        if gecko := user_of(startup.throwaway_profile):  # the folder may be named for a wrapper
            state.target = gecko.process
        state.backends = ["startup"]
        startup.throwaway = startup.throwaway_profile.exists()
        startup.has_server = Path(pointer, "socket").exists()
    elif adopted := adopt(state.target, timeout):
        state.backends, state.label = adopted.state.backends, adopted.state.label
        state.product = adopted.state.product
    elif (recording.folder / "firefox.json").exists():
        state.backends, states.firefox.collected = ["signal"], True
    elif isinstance(state.target, OsProcess) and (
        not state.target.is_alive() or as_gecko(state.target)
    ):
        gap = "Firefox's own part, if there was one, is missing; look in its download folder."
        state.backends, states.firefox = ["signal"], FirefoxState(collected=True, gap=gap)
    state.backends += [name for name in BACKENDS if (recording.folder / name).is_dir()]
    state.phase = "recording"


def is_active(recording: StoredRecording, timeout: float) -> bool:
    """When in doubt, yes. The sampler starts first, so it counts only where it records alone."""
    try:
        backends = recording.backends(Remarks(), timeout)
        others = [each for each in backends if each.name != SamplerBackend.name]
        return any(each.status().active for each in others or backends)
    except ProfctlError:
        return True
