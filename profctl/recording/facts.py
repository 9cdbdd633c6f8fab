"""All that a plan needs to know about a target, learnt without changing it."""

from dataclasses import dataclass, field

from profctl.backends import devtools_server, signal
from profctl.errors import ProfctlError
from profctl.host.gecko import as_gecko
from profctl.model.builds import installed_build, unknown_build
from profctl.model.catalogue import Build
from profctl.recording.state import Target
from profctl.remarks import Remarks
from profctl.sampler.control import Access, check_access


@dataclass(frozen=True)
class Facts:
    label: str
    build: Build
    is_gecko: bool
    # The backends that drive Firefox's profiler, the best first, each with what rules it out.
    obstacles: dict[str, ProfctlError | None] = field(default_factory=dict)
    engines: list[Access] = field(default_factory=list)


def build_of(target: Target, remarks: Remarks) -> tuple[Build, bool]:
    """The target's table of features, and whether it is a Gecko at all."""
    gecko = as_gecko(target)
    if gecko is None:
        return unknown_build(), False
    return installed_build(gecko.install, remarks, target.owner(), gecko.binary_is_current), True


def label_of(target: Target) -> str:
    return f"{as_gecko(target) or target.name() or 'process'} (PID {target.pid})"


def survey(target: Target, build: Build, force_devtools: bool = False) -> Facts:
    gecko = as_gecko(target)
    obstacles = {}
    if gecko:
        obstacles = {
            "devtools": devtools_server.obstacle(gecko, force_devtools),
            "signal": signal.obstacle(gecko),
        }
    return Facts(label_of(target), build, bool(gecko), obstacles, check_access(target.pid))
