"""Whether an engine may record a process; and if not, the true cause and what fixes it."""

import contextlib
import errno
import json
import os
import resource
import sys
from collections.abc import Callable
from typing import NamedTuple

from profctl.system import procfs

Obstacle = tuple[str, str]  # cause, fix

ADD_SUDO = "Add --sudo, which gives privilege to the sampler alone."
_KERNEL_STACKS = "Stacks are missing for time in the kernel."
_RUNNING_STACKS = "Running threads get no stacks; only waiting ones do."

_SYS_PTRACE, _SYS_ADMIN, _PERFMON = 19, 21, 38
_KILLED = -1
_PARANOID, _YAMA = "kernel.perf_event_paranoid", "kernel.yama.ptrace_scope"


class NeedsSudo(NamedTuple):
    """An obstacle that --sudo removes."""

    cause: str
    fix: str = ADD_SUDO


def check(pid: int, is_ancestor: bool) -> list[tuple[str, bool, str, str, str, str, bool]]:
    """The fields of each engine's `Access`. `is_ancestor`: the sampler will be one of `pid`."""
    from profctl.sampler.perf.events import may_sample_kernel

    found = []
    for engine in ("perf", "ptrace", "procfs"):
        why, caveat, lacks = obstacle(engine, pid, is_ancestor), "", ""
        if why is None and engine == "perf" and not may_sample_kernel():
            lacks = _KERNEL_STACKS
            caveat = "" if may_read(pid, is_ancestor) else missing_waits(pid)
        elif why is None and engine == "ptrace":
            lacks = _RUNNING_STACKS
        cause, fix = why or ("", "")
        found.append((engine, why is None, cause, fix, caveat, lacks, isinstance(why, NeedsSudo)))
    return found


def needs_ancestor() -> bool:
    """Whether only a process's ancestors may read it."""
    return procfs.sysctl(_YAMA) == 1 and not _has(_SYS_PTRACE)


def may_read(pid: int, is_ancestor: bool) -> bool:
    tid = next((tid for tid, _ in procfs.live_threads(pid)), pid)
    is_only_ours = needs_ancestor() and not is_ancestor and pid in procfs.family([os.getpid()])
    return procfs.may_read_memory(tid) and not is_only_ours


def obstacle(engine: str, pid: int, is_ancestor: bool = False) -> Obstacle | None:
    tid = next((tid for tid, _ in procfs.live_threads(pid)), None)
    if tid is None:
        return f"There is no process {pid} in /proc.", "`profctl ps` lists what runs."
    if engine == "procfs":
        return None
    if engine == "perf":
        return _perf_obstacle(tid)
    return None if may_read(tid, is_ancestor) else tracing_obstacle(tid)


def _perf_obstacle(tid: int) -> Obstacle | None:
    from profctl.sampler.perf import events

    flags = events.DISABLED | events.EXCLUDE_KERNEL | events.SWITCHES
    attributes = events.attributes(events.TASK_CLOCK, flags)
    error = _attempt(lambda: os.close(events.open_event(attributes, 0, -1)))
    if not error:  # perf events work, so anything else is about this target
        error = _attempt(lambda: os.close(events.open_event(attributes, tid, -1)))
        if error in (errno.EACCES, errno.EPERM):
            return _ownership(tid) or _security_module("perf events")
        return _other("perf_event_open", error) if error else _file_limit(tid)
    level = procfs.sysctl(_PARANOID)
    strict = level is not None and level > 2 and not (_has(_SYS_ADMIN) or _has(_PERFMON))
    if _is_filtered() and error != errno.EACCES:  # the kernel's own refusal is EACCES
        return _seccomp("perf_event_open", "PERFMON")
    if strict:
        cause = f"{_PARANOID} is {level}, and perf events need 2 or less."
        return _sysctl(cause, f"{_PARANOID}=2", "SYS_ADMIN")
    if error in (errno.ENOSYS, errno.ENOENT, errno.EINVAL, errno.E2BIG):
        return "This kernel lacks the perf events that profctl needs.", "Use Linux 4.17 or later."
    if _is_filtered():
        return _seccomp("perf_event_open", "PERFMON")
    denied = error in (errno.EACCES, errno.EPERM)
    return _security_module("perf events") if denied else _other("perf_event_open", error)


def _file_limit(tid: int) -> Obstacle | None:
    from profctl.sampler.perf.events import online_cpus

    threads = sum(len(procfs.thread_ids(pid)) for pid in procfs.family([tid]))
    needed = (2 * threads + 8) * len(online_cpus()) + 64
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    if 0 <= limit < needed:
        return (
            f"Perf events on {threads} threads need {needed} open files, and the limit is {limit}.",
            f"Raise it: sudo prlimit --pid $$ --nofile={4 * needed}",
        )
    return None


def tracing_obstacle(pid: int) -> Obstacle:
    """Why this process has no ptrace rights over `pid`."""
    scope = procfs.sysctl(_YAMA) or 0
    if scope >= 3:
        return f"{_YAMA} is 3, which forbids ptrace.", "Set it to 0 in /etc/sysctl.d, and reboot."
    if found := _ownership(pid):
        return found
    if scope and not _has(_SYS_PTRACE):
        cause = f"{_YAMA} is {scope}, and reading another process needs 0."
        return _sysctl(cause, f"{_YAMA}=0", "SYS_PTRACE")
    return _security_module("ptrace")


def missing_waits(pid: int) -> str:
    """Reading a sleeping thread's stack takes ptrace rights, whatever the engine."""
    return " ".join(("The stacks where threads wait are missing.", *tracing_obstacle(pid)))


def _ownership(pid: int) -> Obstacle | None:
    if _has(_SYS_PTRACE):
        return None
    fix = "Run profctl with sudo."
    if os.geteuid() == 0:
        fix = "Start the container with --cap-add SYS_PTRACE."
    if others := set(procfs.status(pid, "Uid")[:3]) - {os.geteuid()}:
        return f"Process {pid} belongs to another user (uid {min(others)}).", fix
    with contextlib.suppress(OSError):
        hidden = procfs.memory_owner(pid) != os.geteuid()
        theirs, ours = procfs.status(pid, "CapPrm")[0], procfs.status("self", "CapPrm")[0]
        if hidden or theirs & ~ours or set(procfs.status(pid, "Gid")[:3]) != {os.getegid()}:
            return f"Process {pid} has privileges, or has made itself undumpable.", fix
    return None


def _seccomp(call: str, capability: str) -> Obstacle:
    cause = f"A seccomp filter on profctl forbids {call}."
    if _in_container():
        return cause, f"Start the container with --cap-add {capability}."
    return cause, "Run profctl from a shell outside the sandbox or service that set the filter."


def _sysctl(cause: str, assignment: str, capability: str) -> Obstacle:
    if _in_container():
        alternative = f", or add --cap-add {capability}" if os.geteuid() == 0 else ""
        return cause, f"On the container's host, run `sysctl {assignment}` as root{alternative}."
    return NeedsSudo(cause) if os.geteuid() else (cause, f"Run: sysctl {assignment}")


def _security_module(what: str) -> Obstacle:
    return (
        f"A security policy, such as AppArmor's or SELinux's, denies {what} on this process.",
        "`dmesg` names the rule; allow it, or run profctl unconfined.",
    )


def _other(call: str, error: int) -> Obstacle:
    return f"{call} failed: {os.strerror(error)}.", "Choose another engine with --sampler."


def _attempt(action: Callable[[], None]) -> int:
    """The errno of `action`, or 0. A filter may kill its caller, so under one a child tries."""

    def outcome() -> int:
        try:
            action()
        except OSError as error:
            return error.errno or errno.EIO
        return 0

    if not _is_filtered():
        return outcome()
    if not (child := os.fork()):
        try:
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            os._exit(outcome())
        finally:
            os._exit(errno.EIO)
    return max(_KILLED, os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))


def _has(capability: int) -> bool:
    """The capabilities that a rootless container grants do not count."""
    effective = sum(procfs.status("self", "CapEff"))
    return procfs.in_initial_user_namespace() and bool(effective >> capability & 1)


def _is_filtered() -> bool:
    return procfs.status("self", "Seccomp") == [2]


def _in_container() -> bool:
    marked = any(map(os.path.exists, ("/.dockerenv", "/run/.containerenv")))
    return marked or (os.geteuid() == 0 and not _has(_SYS_ADMIN))


if __name__ == "__main__":  # with the sampler's privilege
    print(json.dumps(check(int(sys.argv[-1]), False)))
