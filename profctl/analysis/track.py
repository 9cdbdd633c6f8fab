"""A thread's samples, placed in time."""

from collections.abc import Iterator
from functools import cached_property
from itertools import chain, pairwise
from math import inf

from profctl.analysis.call_tree import Stacks
from profctl.analysis.window import Window, paused_ranges
from profctl.errors import BadInput
from profctl.formats.gecko import tables
from profctl.formats.gecko.clock import offset_ms
from profctl.formats.gecko.document import Profile, Thread, damaged, number
from profctl.formats.gecko.markers import Marker, thread_markers
from profctl.profile.libraries import AddressSpace, address_spaces
from profctl.remarks import Remarks
from profctl.settings.threads import ThreadFilter
from profctl.text import did_you_mean, split_list


class Track:
    """One thread, seen through a window."""

    def __init__(
        self,
        profile: Profile,
        process: Profile,
        space: AddressSpace,
        thread: Thread,
        window: Window,
    ) -> None:
        self.process, self.thread, self.window = process, thread, window
        self.offset = offset_ms(profile, process)
        self.interval = max(number(process.meta.get("interval")) or 1.0, 0.001)
        self._profile, self._space = profile, space

    @cached_property
    def stacks(self) -> Stacks:
        return Stacks(self.process, self._space, self.thread)

    @cached_property
    def pauses(self) -> list[tuple[float, float]]:
        return [
            (start + self.offset, end + self.offset) for start, end in paused_ranges(self.process)
        ]

    def stretches(self) -> Iterator[tuple[int, float, float]]:
        """Each sample's stack, and the start and end of the time that it stands for."""
        window, stacks, offset = self.window, self.stacks, self.offset
        from_sampler, pauses = self.thread.from_sampler, self.pauses
        beyond = tables.SampleRow(time=inf)
        rows = chain(tables.rows(self.thread, tables.SampleRow), [beyond])
        for row, following in pairwise(rows):
            if row.stack is None:
                continue
            if row.stack >= len(stacks):
                raise self.out_of_range()
            start, end = row.time + offset, following.time + offset
            if from_sampler and stacks.is_idle(row.stack):
                # The sampler marks both ends of a wait, and little between them.
                if following.stack != row.stack or following.cpu:
                    continue
            elif from_sampler or following is beyond:
                end = min(end, start + self.interval)
            for pause, _ in pauses:
                if start <= pause < end:
                    end = pause
            start, end = max(start, window.start), min(end, window.end)
            if start < end:
                yield row.stack, start, end

    def markers(self) -> Iterator[Marker]:
        found = thread_markers(self._profile, self.process, self.thread)
        if self.window.is_whole:
            return found
        return (m for m in found if m.end >= self.window.start and m.start <= self.window.end)

    def out_of_range(self) -> BadInput:
        return damaged(f"a sample of {self.thread} has a stack that is out of range")


def choose_threads(profile: Profile, text: str | None, remarks: Remarks) -> ThreadFilter:
    """The filter for `--threads TEXT`. A pattern that matches nothing is named."""
    if text is None:
        return ThreadFilter(["*"])
    patterns = split_list(text)
    threads = {(thread.name, thread.pid) for thread in profile.all_threads()}
    unmatched = [
        pattern
        for pattern in patterns
        if not any(ThreadFilter([pattern]).matches(*thread) for thread in threads)
    ]
    for pattern in unmatched or ([] if patterns else [text]):
        cause = f"--threads: no thread in this profile matches '{pattern}'."
        names = (name for name, _ in threads)
        fix = did_you_mean(pattern, names, "`profctl report FILE --limit 0` lists them all.")
        if len(unmatched) == len(patterns):
            raise BadInput(cause, fix)
        remarks.warn(f"{cause} {fix}")
    return ThreadFilter(patterns)


def tracks(profile: Profile, threads: ThreadFilter, window: Window) -> Iterator[Track]:
    """One at a time, so that only one thread's tables are unpacked."""
    for process, space in address_spaces(profile):
        for thread in process.threads:
            if threads.matches(thread.name, thread.pid):
                yield Track(profile, process, space, thread, window)
