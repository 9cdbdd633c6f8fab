"""What `process` asks of `procfs` on Linux, for macOS and Windows."""

import contextlib
import ctypes
import struct
import sys
from collections.abc import Iterator
from pathlib import Path

import psutil

# From macOS's <sys/sysctl.h>, <sys/proc.h> and <sys/proc_info.h>, on 64 bits.
_CTL_KERN, _KERN_PROC, _KERN_PROC_PID = 1, 14, 1
_KINFO_PROC_SIZE, _P_PID_OFFSET, _P_SIGCATCH_OFFSET = 648, 40, 236
_PROC_PIDTHREADINFO, _PROC_PIDLISTTHREADS = 5, 6
_THREAD_INFO_SIZE, _THREAD_NAME_OFFSET = 112, 48
_IS_MACOS = sys.platform.startswith("darwin")


@contextlib.contextmanager
def _inspecting(pid: int) -> Iterator[psutil.Process]:
    try:
        yield psutil.Process(pid)
    except psutil.AccessDenied as error:
        raise PermissionError(str(error)) from error
    except psutil.Error as error:
        raise ProcessLookupError(str(error)) from error


def start_token(pid: int) -> str:
    with _inspecting(pid) as process:
        return f"{process.create_time():.3f}"


def process_of_thread(tid: int) -> int:
    return tid


def inner_pid(pid: int) -> int:
    return pid


def caught_signals(pid: int) -> int:
    """None count as caught unless the kernel's answer has the layout that is expected."""
    if not _IS_MACOS:
        return 0
    name = (ctypes.c_int * 4)(_CTL_KERN, _KERN_PROC, _KERN_PROC_PID, pid)
    answer, size = ctypes.create_string_buffer(_KINFO_PROC_SIZE), ctypes.c_size_t(_KINFO_PROC_SIZE)
    failed = ctypes.CDLL(None).sysctl(name, 4, answer, ctypes.byref(size), None, ctypes.c_size_t())
    if failed or size.value != _KINFO_PROC_SIZE:
        return 0
    if struct.unpack_from("i", answer, _P_PID_OFFSET)[0] != pid:
        return 0
    return int(struct.unpack_from("I", answer, _P_SIGCATCH_OFFSET)[0])


def thread_names(pid: int) -> dict[int, str]:
    if not _IS_MACOS:
        return {}
    ask = ctypes.CDLL(None).proc_pidinfo
    handles, info = (ctypes.c_uint64 * 4096)(), ctypes.create_string_buffer(_THREAD_INFO_SIZE)
    size = ask(pid, _PROC_PIDLISTTHREADS, ctypes.c_uint64(), handles, ctypes.sizeof(handles))
    return {
        handle: info.raw[_THREAD_NAME_OFFSET:].partition(b"\0")[0].decode(errors="replace")
        for handle in handles[: max(size, 0) // 8]
        if ask(pid, _PROC_PIDTHREADINFO, ctypes.c_uint64(handle), info, len(info)) == len(info)
    }


def gecko_library(pid: int) -> str | None:
    with _inspecting(pid) as process:
        try:
            program = Path(process.exe())
        except OSError:  # as under Wine
            program = Path("".join(process.cmdline()[:1]))
        library = program.parent / "xul.dll"
        if not library.is_file():
            return _library_of_bundle(program)
        # Firefox's launcher process and its helper programs are beside it, and never load it.
        loaded = (Path(each.path).name.lower() for each in process.memory_maps())
        return str(library) if library.name in loaded else None


def _library_of_bundle(program: Path) -> str | None:
    """macOS does not list another process's mappings, so this goes by where the program is."""
    if (program.parent / "XUL").is_file():
        is_browser = program.name.removesuffix("-bin") in ("firefox", _bundle_program(program))
        return str(program.parent / "XUL") if is_browser else None
    # A child is in a bundle of its own: MacOS/plugin-container.app/Contents/MacOS.
    outer = [folder / "XUL" for folder in program.parents[3:4]]
    return next((str(library) for library in outer if library.is_file()), None)


def _bundle_program(program: Path) -> object:
    import plistlib
    from xml.parsers.expat import ExpatError

    try:
        info = plistlib.loads((program.parent.parent / "Info.plist").read_bytes())
    except (OSError, ValueError, ExpatError):
        return None
    return info.get("CFBundleExecutable")


def root_folder(pid: int) -> str:
    return "/"


def open_files(pid: int) -> list[str]:
    with _inspecting(pid) as process:
        return [file.path for file in process.open_files()]


def listening_sockets(pid: int) -> list[str]:
    """Unix sockets' paths on macOS, and loopback ports on Windows."""
    with _inspecting(pid) as process:
        if _IS_MACOS:
            return [str(each.laddr) for each in process.net_connections("unix") if each.laddr]
        listening = [each.laddr for each in process.net_connections("tcp4") if not each.raddr]
        return [str(address[1]) for address in listening if address and address[0] == "127.0.0.1"]
