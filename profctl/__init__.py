"""Control Firefox's Gecko Profiler, and record the threads that it cannot see.

with profctl.record(pid, threads=["glean.dispatcher"], output="login.json.gz") as recording:
    recording.mark("login")
"""

__version__ = "0.1.0"
__all__ = ["BadInput", "ProfctlError", "Recording", "Saved", "SavedThread", "TimedOut", "record"]

TYPE_CHECKING = False
if TYPE_CHECKING:
    from profctl.api import Recording, record
    from profctl.errors import BadInput, ProfctlError, TimedOut
    from profctl.recording.assembly import Saved, SavedThread
else:

    def __getattr__(name: str) -> object:
        """Imported on first use, since every Tab press loads this file."""
        if name not in __all__:
            raise AttributeError(f"module 'profctl' has no attribute '{name}'")
        from importlib import import_module

        homes = map(import_module, ("profctl.errors", "profctl.recording.assembly", "profctl.api"))
        return next(getattr(home, name) for home in homes if hasattr(home, name))
