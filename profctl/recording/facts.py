"""All that a plan needs to know about a target, learnt without changing it."""

from dataclasses import dataclass, field

from profctl.android import apps as android
from profctl.android import simpleperf
from profctl.errors import ProfctlError
from profctl.firefox import devtools_server
from profctl.firefox.gecko import as_gecko
from profctl.recording.backends.android import device_watcher
from profctl.recording.backends.base import Target
from profctl.recording.backends.signal import safety as signal_safety
from profctl.remarks import Remarks
from profctl.sampler.control import Access, check_access, uses_sudo
from profctl.settings.builds import installed_build, unknown_build, version_build
from profctl.settings.catalogue import Build, catalogue_versions, major_of
from profctl.settings.layers import Layer
from profctl.settings.platforms import host_platform, parse_platform
from profctl.system.process import OsProcess


@dataclass(frozen=True)
class Facts:
    label: str
    build: Build
    is_gecko: bool
    # The backends that drive Firefox's profiler, the best first, each with what rules it out.
    obstacles: dict[str, ProfctlError | None] = field(default_factory=dict)
    engines: list[Access] = field(default_factory=list)
    sampler: str = "sampler"  # the backend that runs those engines
    launching: bool = False
    sudo: bool = False
    suggest_sudo: bool = False  # the sampler has no privilege, and --sudo would give it some
    product: str = ""  # `label` without its PID, if it has one
    given_pid: int | None = None  # as the user gave it, which may be a wrapper's
    # In a sandbox, Firefox knows its processes and threads by other ids. These are the user's.
    outer_ids: dict[int, int] = field(default_factory=dict)


def build_of(target: Target, remarks: Remarks, timeout: float) -> tuple[Build, bool]:
    """The target's table of features, and whether it is a Gecko at all."""
    if isinstance(target, android.App):
        return _android_build(target, remarks, timeout), True
    gecko = as_gecko(target)
    if gecko is None:
        return unknown_build(), False
    if gecko.sandbox() and gecko.install.version:  # its binary cannot be run from outside
        return version_build(gecko.install.version, host_platform(), remarks), True
    return installed_build(gecko.install, remarks, target.owner(), gecko.binary_is_current), True


def _android_build(app: android.App, remarks: Remarks, timeout: float) -> Build:
    version, abi = android.version_and_abi(app.device(timeout), app.package)
    platform = parse_platform(f"android-{abi}")
    if major_of(version) >= catalogue_versions()[0]:
        return version_build(version, platform, remarks)
    remarks.note(
        f"The version of {app.package} is not Gecko's, so the newest features are assumed."
    )
    return unknown_build(platform)


def product_of(target: Target) -> str:
    if isinstance(target, android.App):
        return str(target)
    return str(as_gecko(target) or target.name() or "process")


def label_of(target: Target) -> str:
    """How messages name it."""
    product = product_of(target)
    return product if target.pid is None else f"{product} (PID {target.pid})"


def survey(process: OsProcess, build: Build, flags: Layer, force_devtools: bool = False) -> Facts:
    gecko = as_gecko(process)
    obstacles = {}
    if gecko:
        obstacles = {
            "devtools": devtools_server.obstacle(gecko, force_devtools),
            "signal": signal_safety.obstacle(gecko),
        }
    sudo = uses_sudo(flags.sudo)
    engines = check_access(process.pid, sudo)
    return Facts(
        label_of(process),
        build,
        bool(gecko),
        obstacles,
        engines,
        sudo=sudo,
        suggest_sudo=could_add_sudo(flags),
        product=product_of(process),
        outer_ids=process.outer_ids() if gecko else {},
    )


def could_add_sudo(flags: Layer) -> bool:
    return uses_sudo(asked=True) and not uses_sudo(flags.sudo)


def survey_android(app: android.App, build: Build, launching: bool, timeout: float) -> Facts:
    device = app.device(timeout)
    if not launching:
        app.require_debuggable(timeout)
    pids = list(android.app_processes(device, app.package))
    readable = not pids or bool(device_watcher.scan(device, pids)[2])
    hidden = "The device does not let adb read the app's threads."
    stackless = "Threads that Firefox does not record get CPU time but no stacks."
    missing = "The device has no simpleperf, which comes with Android 10."
    late = "In a process that starts later, threads get CPU time but no stacks."
    engines = [
        Access("simpleperf", simpleperf.is_installed(device), missing, lacks=late),
        Access("procfs", readable, hidden, "Use a debuggable build, or `adb root`.", stackless),
    ]
    return Facts(str(app), build, True, {"adb": None}, engines, "device-threads", launching)
