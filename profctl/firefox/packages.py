"""Firefox as a Flatpak or a Snap: its data folder, its launcher, and its paths on the host."""

import contextlib
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from profctl.firefox.install import ini_value
from profctl.system.owner import read_small_file
from profctl.system.process import OsProcess

_NAME = re.compile(r"\w[\w.-]*")


@dataclass(frozen=True)
class Package:
    kind: Literal["Flatpak", "Snap"]
    name: str  # such as "org.mozilla.firefox" or "firefox"
    home: Path  # the user's, outside the sandbox
    branch: str = ""  # of a Flatpak, which may have several installed

    @property
    def data_folder(self) -> Path:
        """It has the same path inside the sandbox, and no other sandboxed app can see it."""
        if self.kind == "Snap":
            return self.home / "snap" / self.name / "common"
        return self.home / ".var/app" / self.name

    @property
    def launcher(self) -> list[str]:
        """For a short-lived second launch, which must end if its launcher is killed."""
        if self.kind == "Snap":
            return ["snap", "run", self.name]
        branch = [f"--branch={self.branch}"] if self.branch else []
        return ["flatpak", "run", "--die-with-parent", *branch, self.name]


def package_of(process: OsProcess) -> Package | None:
    environment = process.environment()
    if "SNAP" in environment and process.program().startswith("/snap/"):
        home = Path(environment.get("SNAP_REAL_HOME", "/"))
        package = Package("Snap", environment.get("SNAP_INSTANCE_NAME", ""), home)
    elif info := _flatpak_info(process):
        home = Path(environment.get("HOME", "/"))
        package = Package("Flatpak", ini_value(info, "name"), home, ini_value(info, "branch"))
    else:
        return None
    return package if _NAME.fullmatch(package.name) else None


def _flatpak_info(process: OsProcess) -> str:
    return read_small_file(process.reach("/.flatpak-info"), process.owner())


def host_path(process: OsProcess, path: Path) -> Path:
    """Where the user finds the file that `process` calls `path`. Through /proc if nowhere else."""
    reached = process.reach(path)
    if reached == path:
        return path
    candidates = [path]
    if (package := package_of(process)) and package.kind == "Flatpak":
        if path.is_relative_to(package.home):  # such as ~/.mozilla, which Flatpak keeps for it
            candidates.append(package.data_folder / path.relative_to(package.home))
        if path.is_relative_to("/app"):
            files = ini_value(_flatpak_info(process), "app-path")
            candidates.append(Path(files) / path.relative_to("/app"))
    for candidate in candidates:
        with contextlib.suppress(OSError):
            if os.path.samefile(candidate, reached):
                return candidate
    return reached
