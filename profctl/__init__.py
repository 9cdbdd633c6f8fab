"""Control Firefox's Gecko Profiler, and record the threads that it cannot see.

with profctl.record(pid, threads=["glean.dispatcher"], output="login.json.gz") as recording:
    recording.mark("login")
"""

__version__ = "0.3.0"
__all__ = ["BadInput", "ProfctlError", "Recording", "Saved", "SavedThread", "TimedOut", "record"]
__all__ += ["Cost", "CounterCourse", "FoundMarker", "FunctionDetail", "LoadedProfile"]
__all__ += ["MarkerTotal", "Report", "Request", "Stall", "load"]
__all__ += ["Allocator", "Interaction", "PageLoad", "PageTime"]
__all__ += ["GleanLedger", "PathStep"]
__all__ += ["DroppedFrames", "WakeUp"]

TYPE_CHECKING = False
if TYPE_CHECKING:
    from profctl.analysis.critical_path.results import PathStep
    from profctl.analysis.findings import Cost, CounterCourse, DroppedFrames, Request, Stall, WakeUp
    from profctl.analysis.glean.results import GleanLedger
    from profctl.analysis.markers.search import FoundMarker, MarkerTotal
    from profctl.analysis.results import FunctionDetail, Report
    from profctl.analysis.web.results import Allocator, Interaction, PageLoad, PageTime
    from profctl.api.reading import LoadedProfile, load
    from profctl.api.recording import Recording, record
    from profctl.errors import BadInput, ProfctlError, TimedOut
    from profctl.recording.assembly import Saved, SavedThread
else:

    def __getattr__(name: str) -> object:
        """Imported on first use, since every Tab press loads this file."""
        if name not in __all__:
            raise AttributeError(f"module 'profctl' has no attribute '{name}'")
        from importlib import import_module

        homes = ("errors", "recording.assembly", "api.recording", "api.reading")
        modules = (import_module(f"profctl.{home}") for home in homes)
        return next(getattr(module, name) for module in modules if hasattr(module, name))
