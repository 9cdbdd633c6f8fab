"""The rows of `profctl ps`."""

from typing import Any

from profctl.android import apps as android
from profctl.android.adb import Device
from profctl.firefox.gecko import running_geckos
from profctl.firefox.packages import host_path
from profctl.recording.facts import survey
from profctl.recording.state import all_recordings
from profctl.settings.builds import unknown_build
from profctl.settings.layers import flag_layer


def local_firefoxes() -> list[dict[str, Any]]:
    recorded = [each.state.target for each in all_recordings()]
    rows = []
    for gecko in running_geckos():
        facts = survey(gecko.process, unknown_build(), flag_layer({}))
        usable = [name for name, obstacle in facts.obstacles.items() if obstacle is None]
        if any(each.allowed for each in facts.engines):
            usable.append("sampler")
        rows.append(
            {
                "pid": gecko.process.pid,
                "name": gecko.install.name,
                "version": gecko.install.version,
                "recording": gecko.process in recorded or bool(gecko.sampler_thread()),
                "backends": usable,
                "binary": str(host_path(gecko.process, gecko.install.binary)),
                "profile": str(folder) if (folder := gecko.profile_folder()) else None,
            }
        )
    return rows


def android_apps(serial: str | None, timeout: float) -> list[dict[str, Any]]:
    device = Device.choose(serial, timeout)
    recorded = [each.state.target for each in all_recordings()]
    pids = {name: pid for pid, name in android.processes(device).items()}
    debuggable = android.debuggable_packages(device)
    rows = []
    for package in android.gecko_packages(device):
        version, abi = android.version_and_abi(device, package)
        rows.append(
            {
                "pid": pids.get(package),
                "name": package,
                "version": version,
                "recording": android.App(device.serial, package) in recorded,
                "backends": ["adb"] if package in debuggable else [],
                "device": device.serial,
                "abi": abi,
            }
        )
    return rows
