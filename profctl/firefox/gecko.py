"""What can be learnt about a running Firefox without touching it."""

import os
from dataclasses import dataclass
from pathlib import Path

from profctl.firefox.install import Install, describe_folder, ini_value
from profctl.firefox.packages import Package, host_path, package_of
from profctl.system.owner import read_small_file
from profctl.system.process import OsProcess, all_processes

SAMPLER_THREAD = "SamplerThread"
_CHILD_FLAG = "-contentproc"
_PROFILE_LOCKS = (".parentlock", "parent.lock")


def option_value(arguments: list[str], name: str) -> str | None:
    """Firefox takes -name or --name, with its value next or after "=". "" if it has none."""
    for index, argument in enumerate(arguments):
        flag, equals, value = argument.partition("=")
        if flag.lower() in (f"-{name}", f"--{name}"):
            if equals:
                return value
            following = arguments[index + 1] if index + 1 < len(arguments) else ""
            return "" if following.startswith("-") else following
    return None


def _words(process: OsProcess) -> list[str]:
    return " ".join(process.arguments()).split()  # a forked child has them all in one


def is_gecko_child(process: OsProcess) -> bool:
    """Firefox passes its flag only to a child that runs Firefox's own binary."""
    program = Path(process.program())
    # On macOS, each kind of child has a bundle of its own inside Firefox's.
    bundles = [folder for folder in program.parents[:6] if folder.suffix == ".app"]
    is_helper = program.stem == "plugin-container" or len(bundles) > 1
    has_flag = _CHILD_FLAG in _words(process)[:8]
    return (is_helper or has_flag) and process.gecko_library() is not None


@dataclass(frozen=True)
class Gecko:
    """A process that is shown to be a Gecko parent."""

    process: OsProcess
    install: Install  # with the version and build id that are running
    binary_is_current: bool  # False after an update, or in another mount namespace

    def __str__(self) -> str:
        return f"{self.install.name} {self.install.version}".strip()

    def profile_folder(self) -> Path | None:
        return _profile_folder(self.process)

    def own_profile_folder(self) -> Path | None:
        """By the path that Firefox itself uses, which differs in a sandbox."""
        return _own_profile_folder(self.process)

    def package(self) -> Package | None:
        return package_of(self.process)

    def sampler_thread(self) -> int | None:
        """The thread that exists while the profiler is on."""
        threads = self.process.thread_names().items()
        return next((tid for tid, name in threads if name == SAMPLER_THREAD), None)

    def profiled_children(self) -> list[OsProcess]:
        """Those that take part in profiling, which the fork server and crash reporter do not."""
        descendants = self.process.descendants()
        return [each for each in descendants if "ProfilerChild" in each.thread_names().values()]

    def expected_children(self) -> list[int]:
        """Those that should be in a profile taken now, by the PIDs that Firefox knows."""
        return [child.inner_pid() for child in self.profiled_children() if child.age() > 5]

    def sandbox(self) -> str | None:
        if package := self.package():
            return package.kind
        apart = self.process.reach("/") != Path("/") or self.process.inner_pid() != self.process.pid
        return "container" if apart else None


def as_gecko(process: OsProcess) -> Gecko | None:
    library = process.gecko_library()
    if library is None or is_gecko_child(process) or _is_fresh_fork(process):
        return None
    binary, folder = Path(process.program()), Path(library).parent
    install = describe_folder(process.reach(folder), binary, process.owner())
    replaced = library.endswith(" (deleted)")
    if install is None and not replaced:
        return None
    running_id = _running_build_id(process)
    if install is None or replaced or running_id not in (None, install.build_id):
        return Gecko(process, _as_launched(process, binary), binary_is_current=False)
    try:
        return Gecko(process, install, binary.samefile(process.reach(binary)))
    except OSError:
        return Gecko(process, install, binary_is_current=False)


def running_geckos() -> list[Gecko]:
    return [gecko for process in all_processes() if (gecko := as_gecko(process))]


def _is_fresh_fork(process: OsProcess) -> bool:
    """Between fork and exec, a child looks just like its parent."""
    parent = process.parent()
    if parent is None or len(process.thread_names()) != 1:
        return False
    return parent.arguments() == process.arguments() and parent.gecko_library() is not None


def _running_build_id(process: OsProcess) -> str | None:
    children = (child for child in process.descendants() if child.parent() == process)
    return next(filter(None, (option_value(_words(c), "parentbuildid") for c in children)), None)


def _as_launched(process: OsProcess, binary: Path) -> Install:
    """The files on disk are another build's, but each launch notes its own in the profile."""
    folder = _profile_folder(process)
    noted = read_small_file(folder / "compatibility.ini", process.owner()) if folder else ""
    version, _, build_ids = ini_value(noted, "LastVersion").partition("_")
    return Install(binary, "Firefox", version, build_ids.partition("/")[0])


def _profile_folder(process: OsProcess) -> Path | None:
    folder = _own_profile_folder(process)
    return host_path(process, folder) if folder else None


def _own_profile_folder(process: OsProcess) -> Path | None:
    locks = [Path(path) for path in process.open_files() if path.endswith(_PROFILE_LOCKS)]
    # Some builds hold a second lock, in their install folder.
    for lock in locks:
        if os.path.exists(process.reach(lock.parent / "compatibility.ini")):
            return lock.parent
    return None
