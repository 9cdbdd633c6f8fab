"""What this kernel lets the tests do. It is asked directly, so that a fault in profctl cannot
make a test skip itself."""

import ctypes
import functools
import os
import platform
import struct
import subprocess

_PERF_EVENT_OPEN = {"x86_64": 298, "aarch64": 241}


@functools.cache
def allows_perf():
    """Whether this user may open a software clock on their own code."""
    software, size, task_clock, user_code_only = 1, 128, 1, 0b110_0000
    fields = struct.pack("IIQQQQQ", software, size, task_clock, 0, 0, 0, user_code_only)
    number = _PERF_EVENT_OPEN[platform.machine()]
    descriptor = ctypes.CDLL(None).syscall(number, fields.ljust(size, b"\0"), 0, -1, -1, 0)
    if descriptor >= 0:
        os.close(descriptor)
    return descriptor >= 0


def need_perf():
    if not allows_perf():
        import pytest

        pytest.skip("the kernel allows this user no perf events")


def unshare(*flags):
    """The words that run a command in new namespaces. Skips the test if they cannot be made."""
    command = ["unshare", *flags]
    if subprocess.run([*command, "true"], capture_output=True).returncode:
        import pytest

        pytest.skip("the kernel allows this user no new namespaces")
    return command
