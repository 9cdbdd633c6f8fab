"""What /proc says about a process. Each function raises OSError once the process is gone."""

import contextlib
import os
from pathlib import Path

_LISTENING = "00010000"


def start_token(pid: int) -> str:
    """Ticks since boot, which no change of the clock moves, and which boot that was."""
    ticks = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[19].decode()
    return f"{ticks}.{Path('/proc/sys/kernel/random/boot_id').read_text()[:8]}"


def _status(pid: int, field: str) -> list[str]:
    for line in Path(f"/proc/{pid}/status").read_bytes().split(b"\n"):
        if line.startswith(f"{field}:".encode()):
            return line.decode().split()[1:]
    return []


def process_of_thread(tid: int) -> int:
    return int(_status(tid, "Tgid")[0])


def inner_pid(pid: int) -> int:
    return int((_status(pid, "NSpid") or [str(pid)])[-1])


def caught_signals(pid: int) -> int:
    return int(_status(pid, "SigCgt")[0], 16)


def thread_names(pid: int) -> dict[int, str]:
    names = {}
    for tid in os.listdir(f"/proc/{pid}/task"):
        with contextlib.suppress(OSError):
            name = Path(f"/proc/{pid}/task/{tid}/comm").read_bytes()[:-1]
            names[int(tid)] = name.decode(errors="replace")
    return names


def gecko_library(pid: int) -> str | None:
    """The libxul.so whose code is mapped. The kernel appends " (deleted)" to a replaced one."""
    for line in Path(f"/proc/{pid}/maps").read_bytes().split(b"\n"):
        if b"/libxul.so" in line:
            _, permissions, _, _, _, path = os.fsdecode(line).split(maxsplit=5)
            if "x" in permissions and path.removesuffix(" (deleted)").endswith("/libxul.so"):
                return path
    return None


def root_folder(pid: int) -> Path:
    """The way into the process's view of the files."""
    if os.readlink(f"/proc/{pid}/ns/mnt") == os.readlink("/proc/self/ns/mnt"):
        return Path(os.readlink(f"/proc/{pid}/root"))
    return Path(f"/proc/{pid}/root")


def open_files(pid: int) -> list[str]:
    links = []
    for descriptor in os.listdir(f"/proc/{pid}/fd"):
        with contextlib.suppress(OSError):
            links.append(os.readlink(f"/proc/{pid}/fd/{descriptor}"))
    return links


def listening_sockets(pid: int) -> list[str]:
    """Paths as the process sees them. An abstract name begins with "@"."""
    held = set(open_files(pid))
    lines = os.fsdecode(Path(f"/proc/{pid}/net/unix").read_bytes()).split("\n")[1:]
    rows = [line.split(maxsplit=7) for line in lines]
    return [
        row[7]
        for row in rows
        if len(row) == 8 and row[3] == _LISTENING and f"socket:[{row[6]}]" in held
    ]
