"""Recordings that profctl has no sound state for: something else's, or a damaged one."""

from profctl.backends import devtools_server, signal
from profctl.backends.registry import BACKENDS
from profctl.errors import ProfctlError
from profctl.host.android import App, debuggable_packages
from profctl.host.gecko import as_gecko
from profctl.recording.facts import label_of
from profctl.recording.state import Recording, State, Target
from profctl.remarks import Remarks


def adopt(target: Target, timeout: float) -> Recording | None:
    """What Firefox's profiler is recording now, if anything. Changes nothing."""
    recording = Recording.new(State(target, label_of(target), phase="recording"))
    if isinstance(target, App):
        recording.state.backends = ["adb"]
        answers = target.package in debuggable_packages(target.device(timeout))
        return recording if answers and is_active(recording, timeout) else None
    gecko = as_gecko(target) if target.is_alive() else None
    if gecko is None:
        return None
    has_server = not devtools_server.obstacle(gecko) and devtools_server.existing_servers(gecko)
    if gecko.sampler_thread():
        # DevTools falls back to a signal by itself.
        recording.state.backends = [
            "devtools" if has_server or signal.obstacle(gecko) else "signal"
        ]
        return recording
    if has_server and not target.thread_names():  # Windows does not show the thread
        recording.state.backends = ["devtools"]
        return recording if is_active(recording, timeout) else None
    return None


def repair(recording: Recording, remarks: Remarks, timeout: float) -> None:
    """Work out the backends from what is there."""
    state = recording.state
    remarks.warn(f"The state in {recording.folder} is damaged, so the threads are not filtered.")
    if adopted := adopt(state.target, timeout):
        state.backends, state.label = adopted.state.backends, adopted.state.label
    elif (recording.folder / "firefox.json").exists():
        state.backends, state.memo = ["signal"], {"collected": True}
    state.backends += [name for name in BACKENDS if (recording.folder / name).is_dir()]
    state.phase = "recording"


def is_active(recording: Recording, timeout: float) -> bool:
    """When in doubt, yes."""
    try:
        return any(each.activity().active for each in recording.backends(Remarks(), timeout))
    except ProfctlError:
        return True


def never_began(recording: Recording, timeout: float) -> bool:
    """Whether this is only what a killed `start` left."""
    return recording.state.phase == "starting" and not is_active(recording, timeout)
