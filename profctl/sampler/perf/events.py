"""Opening perf events."""

import ctypes
import errno
import os
import struct
import sys
import time

from profctl.errors import ProfctlError

_SYSTEM_CALLS = {"x86_64": 298, "i386": 336, "i686": 336, "arm": 364, "ppc": 319, "s390": 331}
_SYSTEM_CALLS |= dict.fromkeys(("aarch64", "riscv", "loongarch"), 241) | {"mips64": 5292}
# The number goes by how Python was built, which need not be what the kernel calls itself.
_32_BIT_NAMES = {"x86_64": "i386", "aarch64": "arm"}
_64_BIT_NAMES = {"i686": "x86_64", "armv8l": "aarch64"}

TASK_CLOCK, CONTEXT_SWITCHES, DUMMY = 1, 3, 9  # software events
_SOFTWARE, _TRACEPOINT, _SAMPLE_RAW = 1, 2, 1 << 10

# Bits of perf_event_attr's flags.
DISABLED, INHERIT, EXCLUDE_KERNEL, _EXCLUDE_HYPERVISOR = 1 << 0, 1 << 1, 1 << 5, 1 << 6
MAPPINGS = 1 << 8 | 1 << 23  # mmap, mmap2
NAMES = 1 << 9 | 1 << 24  # comm, comm_exec
TASKS, WATERMARK, SWITCHES = 1 << 13, 1 << 14, 1 << 26
_SAMPLE_ID_ALL, _USE_CLOCKID = 1 << 18, 1 << 25

# What a sample holds. Every other record ends with the thread's ids and the time.
SAMPLE_IP, _SAMPLE_TID_AND_TIME, SAMPLE_REGISTERS_AND_STACK = 1, 2 | 4, 1 << 12 | 1 << 13
READ_LOST = 1 << 4  # since Linux 6.0

_NO_DIRECTION = 0x20000000 if os.uname().machine.startswith(("ppc", "mips")) else 0
ENABLE, DISABLE, REFRESH, SET_OUTPUT = (_NO_DIRECTION | 0x2400 | n for n in (0, 1, 2, 5))
SET_FILTER = (_NO_DIRECTION * 4 or 0x40000000) | struct.calcsize("P") << 16 | 0x2406

_ATTRIBUTES = struct.Struct("=IIQQQQQI28xQIi16x")
_CLOSE_ON_EXEC = 8
_libc = ctypes.CDLL(None, use_errno=True)
_libc.syscall.argtypes = [ctypes.c_long, ctypes.c_char_p, *[ctypes.c_long] * 4]


def _system_call() -> int | None:
    machine = os.uname().machine
    machine = (_32_BIT_NAMES if sys.maxsize < 1 << 32 else _64_BIT_NAMES).get(machine, machine)
    return next((n for name, n in _SYSTEM_CALLS.items() if machine.startswith(name)), None)


_SYSTEM_CALL = _system_call()


def attributes(
    event: int,
    flags: int,
    *,
    period: int = 0,
    sample: int = 0,
    read: int = 0,
    wake_at: int = 0,
    registers: int = 0,
    stack_size: int = 0,
    source: int = _SOFTWARE,
) -> bytes:
    flags |= _EXCLUDE_HYPERVISOR | _SAMPLE_ID_ALL | _USE_CLOCKID
    if sys.byteorder == "big":  # its bit fields count from the other end
        flags = int(f"{flags:064b}"[::-1], 2)
    what = (source, _ATTRIBUTES.size, event, period, sample | _SAMPLE_TID_AND_TIME, read, flags)
    return _ATTRIBUTES.pack(*what, wake_at, registers, stack_size, time.CLOCK_MONOTONIC)


def tracepoint(number: int) -> bytes:
    return attributes(number, DISABLED, period=1, sample=_SAMPLE_RAW, source=_TRACEPOINT)


def out_of_files() -> ProfctlError:
    return ProfctlError(
        "Perf events need three open files for each thread and CPU, and they ran out.",
        "Raise `ulimit -Hn`, or use --sampler ptrace.",
    )


def can_open(attributes: bytes) -> bool:
    try:
        os.close(open_event(attributes, 0, -1))
    except OSError:
        return False
    return True


def may_sample_kernel() -> bool:
    return can_open(attributes(TASK_CLOCK, DISABLED))


def open_event(attributes: bytes, tid: int, cpu: int) -> int:
    if _SYSTEM_CALL is None:
        raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))
    descriptor: int = _libc.syscall(_SYSTEM_CALL, attributes, tid, cpu, -1, _CLOSE_ON_EXEC)
    if descriptor < 0:
        code = ctypes.get_errno()
        raise OSError(code, os.strerror(code))
    return descriptor


def online_cpus() -> list[int]:
    try:
        with open("/sys/devices/system/cpu/online") as file:
            spans = [[int(n) for n in span.split("-")] for span in file.read().split(",")]
    except (OSError, ValueError):
        return list(range(os.cpu_count() or 1))
    return [cpu for span in spans for cpu in range(span[0], span[-1] + 1)]
