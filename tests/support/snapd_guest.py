"""A guest with a real snapd and AppArmor, and Firefox as a strictly confined snap."""

import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

from support.guest import CHECKOUT
from support.tools import NEWEST_FIREFOX, TOOLS, firefox_binary, require

FOLDER = TOOLS / "guest-snapd"
_INSTALL_SNAPS = """
    set -ex
    snap wait system seed.loaded
    for name in snapd core firefox; do snap try /snaps/$name; done
    snap connect firefox:browser-sandbox
    snap connect firefox:hardware-observe
    echo The snaps are installed.
"""


def install():
    """Takes some minutes, and needs root."""
    done = FOLDER / ".installed"
    if done.exists():
        return
    print(f"Building a guest with snapd in {FOLDER}", file=sys.stderr)
    shutil.rmtree(FOLDER, ignore_errors=True)
    FOLDER.mkdir(parents=True)
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
    script = CHECKOUT / "tests/programs/build_snapd_guest.sh"
    firefox = firefox_binary(NEWEST_FIREFOX).parent
    subprocess.run([script, FOLDER, firefox, sys.executable, *project["dependencies"]], check=True)
    with tempfile.TemporaryDirectory() as out:
        log = run(_INSTALL_SNAPS, Path(out), keep_changes=True)
    assert log.endswith("The snaps are installed.\n"), log
    done.touch()


def run(script, out, keep_changes=False, timeout=1800):
    """Run a script's text as root. It finds `out` as /out, and the host's files in /host."""
    (out / "order").write_text(script)
    out.chmod(0o777)
    shared = "local,security_model=none,multidevs=remap"
    snapshot = "off" if keep_changes else "on"
    boot = "root=/dev/vda rw console=ttyS0 quiet panic=-1 mitigations=off tsc=reliable"
    subprocess.run(
        [
            *(require("qemu-system-x86_64"), "-cpu", "Nehalem", "-m", "4096", "-no-reboot"),
            *("-nodefaults", "-display", "none", "-serial", f"file:{out}/console"),
            *("-kernel", FOLDER / "kernel", "-initrd", FOLDER / "initrd", "-append", boot),
            *("-drive", f"file={FOLDER}/disk,format=raw,if=virtio,snapshot={snapshot}"),
            *("-virtfs", f"{shared},path=/,mount_tag=host,readonly=on"),
            *("-virtfs", f"{shared},path={out},mount_tag=out"),
        ],
        check=True,
        timeout=timeout,
    )
    assert (out / "order.log").exists(), (out / "console").read_text()
    return (out / "order.log").read_text()
