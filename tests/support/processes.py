"""Running profctl and small real targets."""

import contextlib
import json
import os
import subprocess
import sys
from pathlib import Path

import psutil

from profctl.system.waiting import wait_for
from support import forking, kernel

PROGRAMS = Path(__file__).parent.parent / "programs"
PROFCTL = [sys.executable, "-m", "profctl"]
INSTALLED = Path(sys.executable).with_name("profctl")  # the command that a user types


def until(condition, what, timeout=60):
    result = wait_for(condition, timeout)
    assert result, f"gave up waiting for {what}"
    return result


def _start_up_variables():
    """Those that a Python reads as it starts, and a fork would not."""
    prefixes = ("PYTHON", "LANG", "LC_", "LD_", "TZ")
    return {name: value for name, value in os.environ.items() if name.startswith(prefixes)}


_AT_START = _start_up_variables()
# What these launch inherits its descriptors and signal handlers from profctl's process.
_LAUNCHERS = {"run", "compare", "startup"}


def profctl(*arguments, expect=0, new_python=False, **options):
    """Run a command in a process of its own. `expect=None` takes any exit code.

    That is a quick fork of this process, unless the test could tell: with `new_python`, with
    `options` for `subprocess.run`, or if the command launches a program.
    """
    words = list(map(str, arguments))
    if "perf" in words and words[words.index("perf") - 1] == "--sampler":
        kernel.need_perf()
    if new_python or options or _LAUNCHERS & set(words) or _start_up_variables() != _AT_START:
        if "input" not in options:
            options.setdefault("stdin", subprocess.DEVNULL)
        command = [*PROFCTL, *words]
        result = subprocess.run(command, capture_output=True, text=True, timeout=170, **options)
    else:
        result = forking.run(words)
    assert "Traceback" not in result.stderr, result.stderr
    assert "has a bug" not in result.stderr, result.stderr
    assert expect in (None, result.returncode), result.stdout + result.stderr
    return result


def profctl_json(*arguments, **options):
    words = list(arguments)
    words.insert(words.index("--") if "--" in words else len(words), "--json")
    return json.loads(profctl(*words, **options).stdout)


def is_gone(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def kill_tree(pid):
    """End a process that the tests started, and all below it."""
    with contextlib.suppress(psutil.NoSuchProcess):
        root = psutil.Process(pid)
        family = [root, *root.children(recursive=True)]
        for process in family:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        until(lambda: all(map(is_gone, family)), "killed processes to go")


@contextlib.contextmanager
def running(command, handshake=True, **options):
    """A child with pipes that is sure to be ended. It prints "ready" once it is."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([*map(str, command)], **pipes | options) as child:
        try:
            if handshake:
                assert child.stdout.readline().strip() == "ready"
            yield child
        finally:
            if child.poll() is None:
                kill_tree(child.pid)


def page_process(pid):
    """Firefox's child that holds a local page, or None. Others may end while it is looked for."""
    for child in psutil.Process(pid).children(recursive=True):
        with contextlib.suppress(psutil.NoSuchProcess):
            if child.name().startswith("file:"):
                return child
    return None
