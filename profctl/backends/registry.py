"""Every backend, by the name that a recording's state uses."""

from profctl.backends.base import Backend
from profctl.backends.devtools import DevToolsBackend
from profctl.backends.sampler import SamplerBackend
from profctl.backends.signal import SignalBackend
from profctl.backends.startup import StartupBackend

BACKENDS: dict[str, type[Backend]] = {
    backend.name: backend
    for backend in (DevToolsBackend, SignalBackend, StartupBackend, SamplerBackend)
}
