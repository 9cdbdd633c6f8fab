"""GeckoView's config file and Android's debug app: changing both, and putting both back."""

import shlex
from typing import Any

from profctl.android.adb import Device
from profctl.errors import ProfctlError

_FIRST_LINE = "# Written by profctl for one launch."


def _path(package: str) -> str:
    return f"/data/local/tmp/{package}-geckoview-config.yaml"


def _quoted_paths(package: str) -> tuple[str, str]:
    return shlex.quote(_path(package)), shlex.quote(f"{_path(package)}.before-profctl")


def _merged(existing: str, variables: dict[str, str], path: str) -> str:
    """The user's own arguments, prefs and variables stay in force."""
    import yaml

    try:
        config: Any = yaml.safe_load(existing) or {}
        env = {k: v for k, v in (config.get("env") or {}).items() if "MOZ_PROFILER_" not in k}
        config["env"] = env | variables
        config["prefs"] = (config.get("prefs") or {}) | {"devtools.debugger.remote-enabled": True}
    except (yaml.YAMLError, AttributeError, TypeError):
        raise ProfctlError(
            f"{path} on the device is not a GeckoView config, and is left alone.",
            "Correct or remove it.",
        ) from None
    return f"{_FIRST_LINE}\n{yaml.safe_dump(config)}"


def write_config(device: Device, package: str, variables: dict[str, str]) -> None:
    """The earlier file is renamed, so that it comes back with its own mode and date."""
    restore_config(device, package)  # after a launch that was killed
    path, backup = _quoted_paths(package)
    existing = device.script(f"if [ -e {path} ]; then cat {path}; fi")
    device.script(
        f"if [ -e {path} ]; then mv {path} {backup}; fi && cat > {path} && chmod 644 {path}",
        _merged(existing, variables, _path(package)).encode(),
    )


def restore_config(device: Device, package: str) -> None:
    path, backup = _quoted_paths(package)
    device.script(
        f"if [ -e {backup} ]; then mv {backup} {path}; "
        f"elif grep -qsxF {shlex.quote(_FIRST_LINE)} {path}; then rm {path}; fi"
    )


def debug_app(device: Device) -> list[str]:
    """The arguments for `am` that would set the debug app to what it is now."""
    name, waits = (
        device.shell("settings", "get", "global", key).strip()
        for key in ("debug_app", "wait_for_debugger")
    )
    if name in ("", "null"):
        return ["clear-debug-app"]
    if waits == "1":
        return ["set-debug-app", "-w", "--persistent", name]
    return ["set-debug-app", "--persistent", name]
