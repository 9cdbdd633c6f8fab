"""A process's counters."""

from collections.abc import Sequence

import msgspec

from profctl.formats.gecko.document import NANOSECONDS_PER_CPU_UNIT, GeckoProcess
from profctl.formats.gecko.tables import Time
from profctl.profile.counters import CounterSeries

_UNITS = {"Memory": "bytes", "Bandwidth": "bytes", "power": "pWh"}


class _CounterSamples(msgspec.Struct):
    schema: dict[str, int] = {}
    data: list[list[Time | None]] = []


class _SampleGroup(msgspec.Struct):
    samples: _CounterSamples = msgspec.field(default_factory=_CounterSamples)


class _Counter(_SampleGroup):
    name: str = ""
    category: str = ""
    sample_groups: list[_SampleGroup] | _SampleGroup = []  # before version 29


def read(process: GeckoProcess, offset: float) -> list[CounterSeries]:
    found = []
    for counter in process.optional("counters", list[_Counter]) or ():
        groups = counter.sample_groups
        if not isinstance(groups, list):
            groups = [groups]
        samples = groups[0].samples if groups else counter.samples
        time, count = (samples.schema.get(key, -1) for key in ("time", "count"))
        rows = [row for row in samples.data if 0 <= min(time, count) <= max(time, count) < len(row)]
        times = [(row[time] or 0) + offset for row in rows]
        changes = [row[count] or 0 for row in rows]
        found.append(series(counter.name, counter.category, times, changes, process))
    return found


def series(
    name: str, category: str, time: Sequence[float], change: Sequence[float], process: GeckoProcess
) -> CounterSeries:
    if category == "CPU" and (nanoseconds := NANOSECONDS_PER_CPU_UNIT.get(process.cpu_unit)):
        return CounterSeries(name, category, time, [n * nanoseconds / 1e6 for n in change], "ms")
    return CounterSeries(name, category, time, change, _UNITS.get(category, ""))
