"""Fetches the programs that Debian lacks, from conda-forge and npm, into the tools folder."""

import argparse
import asyncio
import os
import shutil
import subprocess
import sys

from support import guest, snapd_guest
from support.tools import CONDA_FIREFOXES, NEWEST_FIREFOX, NODE, PYTHONS, TOOLS, firefox_binary


def conda(folder, *specs, alone=False, platform=None):
    """`alone` leaves out the dependencies: Firefox runs on Debian's libraries."""
    import rattler

    done = TOOLS / folder / ".installed"
    if done.exists():
        return
    print(f"Installing {', '.join(specs)} from conda-forge into {done.parent}", file=sys.stderr)

    async def install():
        here = rattler.Platform(platform) if platform else rattler.Platform.current()
        gateway = rattler.Gateway(cache_dir=TOOLS / "conda/repodata")
        places = {"sources": ["conda-forge"], "platforms": [here, "noarch"], "specs": list(specs)}
        if alone:
            found = await gateway.query(**places, recursive=False)
            records = [
                max((r for each in found for r in each), key=lambda r: (r.version, r.build_number))
            ]
        else:
            virtual = [] if platform else rattler.VirtualPackage.detect()
            records = await rattler.solve(**places, gateway=gateway, virtual_packages=virtual)
        await rattler.install(
            records, done.parent, cache_dir=TOOLS / "conda/pkgs", platform=here, show_progress=False
        )

    asyncio.run(install())
    done.touch()


def npm(spec, folder="node"):
    if not (TOOLS / folder / "node_modules" / spec.rpartition("@")[0]).exists():
        print(f"Installing {spec} from npm into {TOOLS / folder}", file=sys.stderr)
        subprocess.run(
            [NODE / "npm", "install", "--silent", "--prefix", TOOLS / folder, spec],
            env=os.environ | {"PATH": f"{NODE}:{os.environ['PATH']}"},
            check=True,
        )


def firefox(major):
    conda(f"firefox-{major}", f"firefox=={CONDA_FIREFOXES[major]}", alone=True)


def flatpak():
    folder = TOOLS / "flatpak"
    if not (folder / "system/exports/bin/org.mozilla.firefox").exists():
        print(f"Building Firefox as a Flatpak in {folder}", file=sys.stderr)
        shutil.rmtree(folder, ignore_errors=True)
        script = guest.CHECKOUT / "tests/programs/build_flatpak.sh"
        build = firefox_binary(NEWEST_FIREFOX).parent
        subprocess.run([script, folder, build], check=True, stdout=subprocess.DEVNULL)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--firefox", type=int, choices=CONDA_FIREFOXES, nargs="+", default=[])
    parser.add_argument("--release", action="store_true")
    parser.add_argument("--web", action="store_true", help="React and two bundlers")
    wanted = parser.parse_args()
    for major in CONDA_FIREFOXES if wanted.release else (NEWEST_FIREFOX, *wanted.firefox):
        firefox(major)
    conda("samply", "samply=0.13")
    conda("nodejs", "nodejs=22")
    npm("@firefox-devtools/profiler-cli@0.10")
    if wanted.release or wanted.web:
        for spec in ("react@19", "react-dom@19", "lodash-es@4", "esbuild@0.28", "vite@8"):
            npm(spec, "web")
    if wanted.release:
        conda("powershell", "powershell")
        npm("playwright-core@1")
        npm("speedscope@1")
        guest.install(guest.HOST)
        guest.install("arm64")
        flatpak()
        if os.geteuid() == 0 and guest.HOST == "amd64":
            snapd_guest.install()
        conda("python-windows", "python=3.11", platform="win-64")
        for version in PYTHONS:  # the build with the usual ABI, not the free-threaded one
            conda(f"python-{version}", f"python={version}", "python_abi[build='^.*_cp\\d+$']")


if __name__ == "__main__":
    main()
    sys.stdout.flush()
    os._exit(0)  # rattler's threads can crash an interpreter that is shutting down
