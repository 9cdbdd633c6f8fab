"""A trace's records, as events for each thread. Times are nanoseconds on the device's clock.

The file is what `simpleperf report-sample --protobuf` writes: records that each have a length and
one message. Messages have numbered fields, and the classes below name those that are read.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cache
from itertools import islice, pairwise
from statistics import median
from typing import NamedTuple

from profctl.formats import protobuf
from profctl.formats.damage import UnsupportedProfile, damaged, truncated
from profctl.formats.reading import SIMPLEPERF_MAGIC, Source

_VERSION = 1
_SAMPLE, _LOST, _FILE, _THREAD, _META, _SWITCH = range(1, 7)
_CLOCKS, _OFF_CPU = ("cpu-clock", "task-clock"), "sched:sched_switch"
_SHORTEST_INTERVAL = 1000
_LOST_COUNT = 2  # a field


class _SampleField(IntEnum):
    TIME = 1
    TID = 2
    CALL_CHAIN = 3
    EVENT_COUNT = 4
    EVENT_TYPE = 5


class _CallField(IntEnum):
    ADDRESS = 1
    FILE = 2
    SYMBOL = 3


class _FileField(IntEnum):
    ID = 1
    PATH = 2
    SYMBOLS = 3


class _ThreadField(IntEnum):
    TID = 1
    PID = 2
    NAME = 3


class _MetaField(IntEnum):
    EVENT_TYPES = 1
    APP = 2


class _SwitchField(IntEnum):
    IS_IN = 1
    TIME = 2
    TID = 3


class Site(NamedTuple):
    path: str | None
    address: int  # in that file; for a caller, within its call
    symbol: str | None


class Kind(IntEnum):
    """In the order in which they follow each other, should two have the same time."""

    SWITCH_IN = 0
    SAMPLE = 1
    WAIT = 2  # the stack with which it is about to leave the CPU
    SWITCH_OUT = 3


class Event(NamedTuple):
    time: int
    kind: Kind
    amount: int = 0  # the running time that a sample stands for
    chain: tuple[Site, ...] = ()  # top first


@dataclass
class Trace:
    events: dict[int, list[Event]] = field(default_factory=lambda: defaultdict(list))  # by tid
    threads: dict[int, tuple[int, str]] = field(default_factory=dict)  # with pid and name
    app: str = ""
    lost: int = 0
    has_clock: bool = True
    has_switches: bool = False  # from Android 13 on
    sees_waits: bool = False  # it says when a thread leaves the CPU, by a switch or by a sample
    interval: int = 1_000_000
    start: int = 0
    end: int = 0
    pauses: list[tuple[int, int]] = field(default_factory=list)

    def append(self, later: "Trace") -> None:
        """The next piece of the same recording."""
        self.pauses.append((self.end, later.start))
        for tid, events in later.events.items():
            self.events[tid] += events
        self.threads |= later.threads
        self.lost, self.end = self.lost + later.lost, max(self.end, later.end)
        self.has_switches |= later.has_switches
        self.sees_waits |= later.sees_waits


class _Message:
    def __init__(self, data: int | bytes, most: int = 100) -> None:
        """It stops after the `most` fields."""
        if isinstance(data, int):
            raise ValueError("a number stands for a message")
        self._fields: dict[int, list[int | bytes]] = defaultdict(list)
        self.size = 0
        for number, value in islice(protobuf.fields(data), most):
            self._fields[number].append(value)
            self.size += 1

    def number(self, key: int) -> int:
        return next((value for value in self._fields[key] if isinstance(value, int)), 0)

    def parts(self, key: int) -> list[bytes]:
        return [value for value in self._fields[key] if isinstance(value, bytes)]

    def texts(self, key: int) -> list[str]:
        return [part.decode(errors="replace") for part in self.parts(key)]

    def text(self, key: int) -> str:
        return next(iter(self.texts(key)), "")


def parse(source: Source, is_wanted: Callable[[str, int], bool] | None = None) -> Trace:
    """`is_wanted` is given each thread's name and PID. Skipping a thread is quick."""
    try:
        return _Parser(source).parse(is_wanted)
    except ValueError as error:
        raise damaged(f"a record cannot be read ({error})") from None


class _Parser:
    def __init__(self, source: Source) -> None:
        self._source, self._rows_left = source, source.most_rows
        self._records: dict[int, list[int | bytes]] = defaultdict(list)  # by kind
        for record in _records(source):
            for kind, value in protobuf.fields(record):
                self._spend(1)
                self._records[kind].append(value)
        self._files = {
            file.number(_FileField.ID): (file.text(_FileField.PATH), file.texts(_FileField.SYMBOLS))
            for file in self._all(_FILE)
        }

    def _spend(self, rows: int) -> None:
        self._rows_left -= rows
        if self._rows_left < 0:
            raise self._source.too_many_rows()

    def _message(self, data: int | bytes) -> _Message:
        message = _Message(data, self._rows_left + 1)
        self._spend(message.size)
        return message

    def _all(self, kind: int) -> Iterator[_Message]:
        return map(self._message, self._records[kind])

    def _site(self, data: bytes) -> Site:
        entry = _Message(data)
        path, symbols = self._files.get(entry.number(_CallField.FILE), (None, []))
        index = entry.number(_CallField.SYMBOL)  # -1, for none, reads as a huge number
        return Site(
            path, entry.number(_CallField.ADDRESS), symbols[index] if index < len(symbols) else None
        )

    def parse(self, is_wanted: Callable[[str, int], bool] | None) -> Trace:
        trace = Trace()
        types: list[str] = []
        for meta in self._all(_META):
            types = meta.texts(_MetaField.EVENT_TYPES)
            trace.app = meta.text(_MetaField.APP)
        trace.lost = sum(each.number(_LOST_COUNT) for each in self._all(_LOST))
        for thread in self._all(_THREAD):
            about = thread.number(_ThreadField.PID), thread.text(_ThreadField.NAME)
            trace.threads[thread.number(_ThreadField.TID)] = about
        wanted = None
        if is_wanted is not None:
            wanted = {tid for tid, (pid, name) in trace.threads.items() if is_wanted(name, pid)}
        kinds, trace.has_clock = _kinds_of_events(types)
        times = [*self._add_samples(trace, kinds, wanted), *self._add_switches(trace, wanted)]
        trace.has_switches = bool(self._records[_SWITCH])
        trace.sees_waits = trace.has_switches or Kind.WAIT in kinds.values()
        trace.start, trace.end = min(times, default=0), max(times, default=0)
        _sort_and_weigh(trace)
        return trace

    def _add_samples(
        self, trace: Trace, kinds: dict[int, Kind], wanted: set[int] | None
    ) -> list[int]:
        """Returns the times of all, wanted or not."""
        times = []
        site = cache(self._site)
        for data in self._records[_SAMPLE]:
            head = _Message(data, 2)  # its time and thread come first
            if wanted is not None and head.number(_SampleField.TID) not in wanted:
                times.append(head.number(_SampleField.TIME))
                continue
            sample = self._message(data)
            times.append(sample.number(_SampleField.TIME))
            kind = kinds.get(sample.number(_SampleField.EVENT_TYPE))
            if kind is not None:
                chain = tuple(map(site, sample.parts(_SampleField.CALL_CHAIN)))
                event = Event(times[-1], kind, sample.number(_SampleField.EVENT_COUNT), chain)
                trace.events[sample.number(_SampleField.TID)].append(event)
        return times

    def _add_switches(self, trace: Trace, wanted: set[int] | None) -> list[int]:
        """Returns the times of all, wanted or not."""
        times = []
        for switch in self._all(_SWITCH):
            times.append(switch.number(_SwitchField.TIME))
            tid = switch.number(_SwitchField.TID)
            if wanted is None or tid in wanted:
                kind = Kind.SWITCH_IN if switch.number(_SwitchField.IS_IN) else Kind.SWITCH_OUT
                trace.events[tid].append(Event(times[-1], kind))
        return times


def _kinds_of_events(types: list[str]) -> tuple[dict[int, Kind], bool]:
    """What the samples of each type of event are, and whether those that count are a clock's.

    Only one type counts as running time: the first clock, or else the first that is no wait.
    """
    kinds = {index: Kind.WAIT for index, name in enumerate(types) if name == _OFF_CPU}
    clocks = [index for index, name in enumerate(types) if name.startswith(_CLOCKS)]
    if clocks:
        kinds[clocks[0]] = Kind.SAMPLE
    else:
        kinds[1 if 0 in kinds else 0] = Kind.SAMPLE
    return kinds, bool(clocks)


def _sort_and_weigh(trace: Trace) -> None:
    """Sorts the events. Without a clock, a sample stands for the usual time between two."""
    steps: list[int] = []
    for events in trace.events.values():
        events.sort(key=lambda event: (event.time, event.kind))
        samples = [each for each in events if each.kind == Kind.SAMPLE]
        if trace.has_clock:
            steps += [each.amount for each in samples]
        else:
            steps += [after.time - before.time for before, after in pairwise(samples)]
    trace.interval = max(round(median(steps or [trace.interval])), _SHORTEST_INTERVAL)
    if not trace.has_clock:
        for events in trace.events.values():
            events[:] = [each._replace(amount=trace.interval) for each in events]
    amounts = (each.amount for events in trace.events.values() for each in events)
    if trace.end + sum(amounts) >= 1 << 62:
        raise ValueError("a time is out of range")


def _records(source: Source) -> Iterator[bytes]:
    data, position = source.data, len(SIMPLEPERF_MAGIC) + 2
    version = int.from_bytes(data[position - 2 : position], "little")
    if version != _VERSION and len(data) >= position:
        raise UnsupportedProfile(
            f"{source.path} is a simpleperf trace of version {version}; profctl reads {_VERSION}.",
            "Upgrade profctl. Until then, `profctl open` shows it.",
        )
    while position + 4 <= len(data):
        if not (size := int.from_bytes(data[position : position + 4], "little")):
            return
        position += 4 + size
        if position <= len(data):
            yield bytes(data[position - size : position])
    raise truncated(source.path, "its last record is missing")
