"""Runs a profctl command in a fork of the test's own process.

A new Python spends a fifth of a second on imports, and the tests run about a thousand commands.
A fork has the modules already. It is still a process of its own, with its own streams and exit
code, and what it changes in memory does not reach the tests.
"""

import functools
import importlib
import os
import pkgutil
import signal
import subprocess
import sys
import tempfile
import traceback
import urllib.request
import warnings

import profctl
from profctl.cli import app


@functools.cache
def _import_everything():
    for module in pkgutil.walk_packages(profctl.__path__, "profctl."):
        if not module.name.endswith("_process"):  # those are programs
            try:
                importlib.import_module(module.name)
            except ImportError:  # it is for another system, or needs an optional package
                continue


def run(arguments, audit_hook=None):
    """Like `subprocess.run` with no input and captured text. The hook is for `sys.addaudithook`."""
    _import_everything()
    with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+") as stderr:
        with warnings.catch_warnings(action="ignore"):  # about the threads of the tests' servers
            pid = os.fork()
        if pid == 0:
            _be_the_command(arguments, stdout, stderr, audit_hook)
        try:
            status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        except BaseException:  # the test's time is up, or it was interrupted
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)
            raise
        stdout.seek(0)
        stderr.seek(0)
        return subprocess.CompletedProcess(arguments, status, stdout.read(), stderr.read())


def _be_the_command(arguments, stdout, stderr, audit_hook):
    """Never returns, or the fork would go on to run the remaining tests."""
    status = 99
    try:
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(stdout.fileno(), 1)
        os.dup2(stderr.fileno(), 2)
        sys.stdin, sys.stdout, sys.stderr = os.fdopen(0), os.fdopen(1, "w"), os.fdopen(2, "w", 1)
        # These two remember the variables of an earlier test.
        tempfile.tempdir = None
        urllib.request.install_opener(None)
        if audit_hook:
            sys.addaudithook(audit_hook)
        status = app.run(arguments)
        sys.stdout.flush()
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(status)
