"""Replays a profile's markers to an ITT collector, such as VTune's, at their true times.

`ittapi` offers no timestamps to Python. Its native module holds Intel's C library, though, whose
function pointers do, so they are called through ctypes. They are not documented, so a command
checks that they are there before it records.
"""

import ctypes
import importlib
import os
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from ctypes import c_char_p, c_int, c_uint64, c_void_p
from functools import cache
from itertools import count
from typing import Any

from profctl.errors import ProfctlError
from profctl.profile.model import Marker, Profile, Thread
from profctl.profile.probes import find_probes, marker_title, probe_title
from profctl.remarks import Remarks
from profctl.settings.probes import probe_table
from profctl.settings.threads import MAIN_THREAD
from profctl.text import plural, printable

DOMAIN = b"Firefox"
# A Firefox with ITT code that inherited these would send every marker a second time, and would load
# the collector into its sandboxes. Any other program that profctl launches does inherit them.
COLLECTOR_VARIABLES = ("INTEL_LIBITTNOTIFY64", "INTEL_LIBITTNOTIFY32", "INTEL_ITTNOTIFY_GROUPS")
_MAIN_THREAD_NAMES = {
    "default": "Main Process",
    "tab": "Content Process",
    "gpu": "GPU Process",
    "plugin": "Plugin Process",
    "gmplugin": "Plugin Process",
}
_USE_THE_CSV = "Use `profctl export --format vtune` instead."
_ALL_GROUPS, _TRACK_SCOPE = -1, 3


class _Id(ctypes.Structure):
    _fields_ = (("d1", c_uint64), ("d2", c_uint64), ("d3", c_uint64))


def _describe_clock(info: Any, _: object) -> None:
    info[0], info[1] = 1_000_000_000, time.monotonic_ns()  # the frequency, and the time now


_CLOCK = ctypes.CFUNCTYPE(None, ctypes.POINTER(c_uint64), c_void_p)(_describe_clock)


class _Collector:
    def __init__(self, library: ctypes.CDLL) -> None:
        self._library = library
        timed = (c_void_p, c_void_p, c_uint64, _Id)  # domain, clock, timestamp, id
        self._handle = cache(self._function("string_handle_create", c_void_p, c_char_p))
        self._set_name = self._function("thread_set_name", None, c_char_p)
        self._begin = self._function("task_begin_overlapped_ex", None, *timed, _Id, c_void_p)
        self._end = self._function("task_end_overlapped_ex", None, *timed)
        self._mark = None
        if self._address("marker_ex"):
            self._mark = self._function("marker_ex", None, *timed, c_void_p, c_int)
        # The clock is made before the recording, so that no timestamp is below its base.
        self._where = (
            self._function("domain_create", c_void_p, c_char_p)(DOMAIN),
            self._function("clock_domain_create", c_void_p, c_void_p, c_void_p)(_CLOCK, None),
        )
        if not all(self._where):
            raise ProfctlError("The ITT collector refused a clock of Firefox's.", _USE_THE_CSV)
        self._ids = count(1)

    def _address(self, name: str) -> int | None:
        return c_void_p.in_dll(self._library, f"__itt_{name}_ptr__3_0").value

    def _function(self, name: str, result: Any, *arguments: Any) -> Any:
        if not (address := self._address(name)):
            raise ProfctlError(f"The ITT collector lacks __itt_{name}.", _USE_THE_CSV)
        return ctypes.CFUNCTYPE(result, *arguments)(address)

    def replay(self, name: str, markers: Iterable[tuple[str, Marker]], zero_ns: int) -> int:
        """As the calling thread's own events, in order. Returns how many markers they were."""
        self._set_name(printable(name).encode())
        edges: list[tuple[int, int, str, str]] = []
        for title, marker in markers:
            number = next(self._ids)
            start = zero_ns + round(marker.start * 1e6)
            if marker.is_interval or not self._mark:
                end = max(start, zero_ns + round(marker.end * 1e6))
                edges += [(start, number, "begin", title), (end, number, "end", "")]
            else:
                edges.append((start, number, "instant", title))
        for moment, number, kind, title in sorted(edges):
            if kind == "end":
                self._end(*self._where, moment, _Id(number))
                continue
            handle = self._handle(printable(title).encode())
            if kind == "begin":
                self._begin(*self._where, moment, _Id(number), _Id(), handle)
            elif self._mark:
                self._mark(*self._where, moment, _Id(), handle, _TRACK_SCOPE)
        return sum(kind != "end" for _, _, kind, _ in edges)


@cache
def _collector() -> _Collector:
    try:
        library = ctypes.CDLL(importlib.import_module("ittapi.native").__file__)
    except ImportError:
        raise ProfctlError(
            "--itt needs Intel's ittapi, which is not installed.",
            "In a clone, `pip install '.[vtune]'` adds the extra profctl[vtune] (x86-64 only).",
        ) from None
    try:
        if library["__itt_init_ittlib"](None, _ALL_GROUPS):
            return _Collector(library)
    except (AttributeError, ValueError):
        raise ProfctlError("This build of ittapi cannot send timestamps.", _USE_THE_CSV) from None
    named = os.environ.get(COLLECTOR_VARIABLES[0])
    raise ProfctlError(
        f"--itt: the collector {named} could not be loaded."
        if named
        else "--itt: no ITT collector is listening, so the markers would go nowhere.",
        "Run it under VTune: `vtune -collect hotspots -- profctl run --itt -- firefox`.",
    )


def require_collector() -> None:
    """Call it before anything starts. The collector stays loaded in this process."""
    probe_table()  # a mistake in the config must not wait until after the recording
    _collector()


def send(profile: Profile, remarks: Remarks) -> int:
    """Returns how many markers were sent, the probes among them."""
    collector = _collector()
    zero_ns = profile.monotonic_ns
    if zero_ns is None:
        zero_ns = round(profile.epoch_ms * 1e6) - time.time_ns() + time.monotonic_ns()
    probes = find_probes(profile, probe_table())
    remarks.progress("Sending markers to the ITT collector")
    sent = cut = 0
    for thread in profile.threads:
        markers = list(thread.markers())
        titled = [(marker_title(marker), marker) for marker in markers if marker.is_whole]
        cut += len(markers) - len(titled)
        titled += [(probe_title(name), m) for name, m in probes.items() if m.thread is thread]
        # ITT speaks only for the calling thread, so each of Firefox's gets one here.
        with ThreadPoolExecutor(1) as proxy:
            sent += proxy.submit(collector.replay, _name(thread), titled, zero_ns).result()
    if cut:
        remarks.note(f"Not sent, for lack of a start or an end: {plural(cut, 'marker')}.")
    if not sent:
        remarks.warn("The recording has no markers, so the ITT collector got none.")
    return sent


def _name(thread: Thread) -> str:
    if thread.name != MAIN_THREAD:
        return thread.name
    kind = "" if thread.engine else thread.process.kind
    return _MAIN_THREAD_NAMES.get(kind, "Unknown Process")
