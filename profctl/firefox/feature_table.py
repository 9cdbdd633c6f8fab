"""A binary's own table of features, cached by build id."""

import contextlib
import hashlib
import os
import platform
import re
import subprocess
import tempfile
from pathlib import Path

import msgspec

from profctl.errors import ProfctlError
from profctl.firefox.install import Install
from profctl.system.files import atomic_write
from profctl.system.folders import private_folder
from profctl.system.owner import Owner, owner_of, running_as

_TIMEOUT = 15
_ROW = re.compile(r'^\s+([-xDdSs])\s+(\d+): "(\w+)" \((.*)\)\s*$', re.MULTILINE)
_UNAVAILABLE_FLAGS = "xds"


class FeatureRow(msgspec.Struct):
    bit: int
    available: bool
    summary: str


def parse_table(help_text: str) -> dict[str, FeatureRow]:
    return {
        name: FeatureRow(int(value).bit_length() - 1, flag not in _UNAVAILABLE_FLAGS, summary)
        for flag, value, name, summary in _ROW.findall(help_text)
        if int(value).bit_count() == 1
    }


def feature_table(install: Install, owner: Owner | None, may_run: bool) -> dict[str, FeatureRow]:
    """Empty if it is not cached and the binary may not be run, or does not answer."""
    with contextlib.suppress(OSError, ProfctlError, msgspec.DecodeError):
        return msgspec.json.decode(_cache_file(install).read_bytes(), type=dict[str, FeatureRow])
    table = parse_table(_ask(install, owner)) if may_run else {}
    if table:
        with contextlib.suppress(ProfctlError), atomic_write(_cache_file(install)) as file:
            file.write(msgspec.json.encode(table))
    return table


def _cache_file(install: Install) -> Path:
    # A build id is a date, which builds with other options can share.
    build = os.fsencode(f"{install.version} {platform.machine()} {install.binary.parent}")
    name = f"features-v1-{install.build_id}-{hashlib.sha256(build).hexdigest()[:12]}.json"
    return private_folder("cache") / name


def _ask(install: Install, owner: Owner | None) -> str:
    try:
        # Root runs it as whoever could have put something else there.
        path = install.binary
        owners = [owner, *map(owner_of, (path, *path.parent.glob("*xul*"), *path.parents))]
        as_owner = running_as(next((each for each in owners if each and each.uid), None))
        with tempfile.TemporaryDirectory(prefix="profctl-home-") as home:
            if as_owner:
                os.chown(home, as_owner["user"], as_owner["group"])
            kept = ("PATH", "SYSTEMROOT", "LD_LIBRARY_PATH")
            environment = {name: os.environ[name] for name in kept if name in os.environ}
            answer = subprocess.run(
                [install.binary, "--headless", "--no-remote", "--profile", home],
                env={**environment, "HOME": home, "MOZ_PROFILER_HELP": "1"},
                cwd=home,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_TIMEOUT,
                **as_owner,
            )
    except (OSError, subprocess.SubprocessError):
        return ""
    return bytes(answer.stdout).decode(errors="replace")
