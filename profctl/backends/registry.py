"""Every backend, by the name that a recording's state uses."""

from profctl.backends.adb import AdbBackend
from profctl.backends.base import Backend
from profctl.backends.device_threads import DeviceThreadsBackend
from profctl.backends.devtools import DevToolsBackend
from profctl.backends.sampler import SamplerBackend
from profctl.backends.signal import SignalBackend
from profctl.backends.startup import StartupBackend

_FIREFOX = (DevToolsBackend, SignalBackend, StartupBackend, AdbBackend)
_OUTSIDE = (SamplerBackend, DeviceThreadsBackend)

BACKENDS: dict[str, type[Backend]] = {backend.name: backend for backend in (*_FIREFOX, *_OUTSIDE)}
