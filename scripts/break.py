"""Checks the tests: breaks a copy of profctl in each way that breaks.toml lists, one at a time,
and runs the quick tests that must notice.

    .venv/bin/python scripts/break.py [--check] [NAME ...]

Exits 1 if a fault gets past its tests, and 2 if the list no longer fits the source or the tests.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path
from typing import NamedTuple, NoReturn

CHECKOUT = Path(__file__).parents[1]
PASSED, FAILED = 0, 1  # pytest's other exit codes mean that it could not run the tests


class Fault(NamedTuple):
    name: str
    file: str
    old: str
    new: str
    tests: list[str]


def give_up(reason: str) -> NoReturn:
    print(reason, file=sys.stderr)
    sys.exit(2)


def misfit(fault: Fault) -> str | None:
    path = CHECKOUT / fault.file
    if not path.exists():
        return f"{fault.name}: {fault.file} does not exist."
    if (count := path.read_text().count(fault.old)) != 1:
        return f"{fault.name}: {fault.file} has {fault.old!r} {count} times, not once."
    return None


def run_tests(copy: Path, fault: Fault, *flags: str) -> subprocess.CompletedProcess[str]:
    command = [sys.executable, "-m", "pytest", "--quiet", "--exitfirst", *flags, *fault.tests]
    environment = os.environ | {"PYTHONPATH": str(copy)}
    return subprocess.run(command, cwd=copy, env=environment, capture_output=True, text=True)


def edit(path: Path, text: str) -> None:
    """Python takes a file of the same size and second for unchanged, so its cached form goes."""
    path.write_text(text)
    for cached in path.parent.glob(f"__pycache__/{path.stem}.*"):
        cached.unlink()


def catcher(copy: Path, fault: Fault) -> str | None:
    """The test that fails with the fault and passes without it, if there is one."""
    path = copy / fault.file
    sound = path.read_text()
    edit(path, sound.replace(fault.old, fault.new))
    broken = run_tests(copy, fault, "--tb=no", "-rf")
    edit(path, sound)
    if broken.returncode == PASSED:
        return None
    failures = [line for line in broken.stdout.splitlines() if line.startswith("FAILED ")]
    if broken.returncode != FAILED or not failures:
        give_up(f"{fault.name}: its tests could not run.\n{broken.stdout}{broken.stderr}")
    test = failures[0].removeprefix("FAILED ").partition(" - ")[0]
    mended = run_tests(copy, fault._replace(tests=[test]))
    if mended.returncode != PASSED:
        give_up(f"{fault.name}: {test} fails without the fault too.\n{mended.stdout}")
    return test


def main() -> None:
    listed = tomllib.loads(Path(__file__).with_name("breaks.toml").read_text())
    parser = argparse.ArgumentParser(description=__doc__.partition("\n\n")[0])
    parser.add_argument("names", nargs="*", metavar="NAME", help="of a fault; all by default")
    parser.add_argument("--check", action="store_true", help="only see that each edit applies")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(listed):
        give_up(f"breaks.toml has no {', '.join(unknown)}.")
    faults = [Fault(name, **listed[name]) for name in arguments.names or listed]
    if misfits := list(filter(None, map(misfit, faults))):
        give_up("\n".join([*misfits, "Bring scripts/breaks.toml up to date."]))
    if arguments.check:
        return

    missed = 0
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "profctl")
        shutil.copytree(CHECKOUT, copy, ignore=shutil.ignore_patterns(".*", "dist", "__pycache__"))
        for fault in faults:
            test = catcher(copy, fault)
            missed += test is None
            print(f"{fault.name}: {f'caught by {test}' if test else 'NOT CAUGHT'}", flush=True)
    print(f"{len(faults) - missed} of {len(faults)} faults were caught.")
    sys.exit(1 if missed else 0)


if __name__ == "__main__":
    main()
