"""Every backend, by the name that a recording's state uses."""

from profctl.recording.backends.android.adb import AdbBackend
from profctl.recording.backends.android.device_threads import DeviceThreadsBackend
from profctl.recording.backends.base import Backend
from profctl.recording.backends.devtools import DevToolsBackend
from profctl.recording.backends.sampler import SamplerBackend
from profctl.recording.backends.signal.backend import SignalBackend
from profctl.recording.backends.startup import StartupBackend

_FIREFOX = (DevToolsBackend, SignalBackend, StartupBackend, AdbBackend)
_OUTSIDE = (SamplerBackend, DeviceThreadsBackend)

BACKENDS: dict[str, type[Backend]] = {backend.name: backend for backend in (*_FIREFOX, *_OUTSIDE)}
