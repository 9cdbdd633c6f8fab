"""From a blocked thread to what it waited for, and on to whatever held that up."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache
from itertools import islice
from math import inf

from profctl.analysis.findings import WaitingFor
from profctl.analysis.markers.index import MarkerIndex
from profctl.analysis.stalls import blame
from profctl.analysis.time.activity import busy_stretches
from profctl.profile.causes import FUTEXES, Cause, WaitKind
from profctl.profile.model import Marker, Thread
from profctl.profile.samples import ALL_TIME, Samples, State, Window, edges
from profctl.profile.stacks import UNSEEN_WAIT
from profctl.profile.view import ProfileView
from profctl.profile.waits import system_call
from profctl.settings.threads import MAIN_THREAD

_LEAST_SHARE = 0.25  # of the time, for a wait to be part of the reason
_BUSY_SHARE, _SOON_AFTER_MS = 0.8, 1000
_FRAMES_READ, _LONGEST_CHAIN = 100, 5
_MESSAGE = re.compile(r"P\w+::Msg_\w+")  # Firefox labels both the wait and the answer with it
# The thread that answers a protocol. It is in the GPU process if that has one, else in the parent.
_ANSWERS = {
    r"P(Content|Browser|WindowGlobal|Necko)::": MAIN_THREAD,
    r"P(Compositor(Bridge|Manager)|WebRenderBridge|UiCompositorController)::": "Compositor",
    r"P(WebGL|WebGPU|CanvasManager)::": "CanvasRenderer",
    r"PBackground\w*::": "IPDL Background",
}
# What the JSON calls a wait, by its cause; and without one, by the call at the top of its stack.
_KINDS_OF_CAUSES = {
    WaitKind.FILE_LOCK: "lock",
    WaitKind.MUTEX: "lock",
    WaitKind.MUTEX_OR_CONDITION: "lock",
    WaitKind.CONDITION: "lock",
    WaitKind.SEMAPHORE: "lock",
    WaitKind.JOIN: "lock",
    WaitKind.SLEEP: "sleep",
}
_KINDS_OF_CALLS = {"lock": "lock", "sleep": "sleep", "io": "file"}


class Blockers:
    """Also looks at the threads that the report leaves out."""

    def __init__(self, profile: ProfileView) -> None:
        self._profile, self._threads = profile, [*profile.threads, *profile.unchosen]
        self._samples, self._markers = cache(self._read_samples), cache(_read_markers)
        self._sent = cache(_read_sent_messages)
        self._names = cache(lambda thread: {each.function.name for each in thread.stacks.frames})

    def of(
        self, thread: Thread, samples: Samples, chain: tuple[Thread, ...] = ()
    ) -> WaitingFor | None:
        blocked = blame.by_stack(samples, State.BLOCKED)
        if not blocked or sum(blocked.values()) < _LEAST_SHARE * (samples.end[-1] - samples.start):
            return None
        stack = max(blocked, key=blocked.__getitem__)
        span = _longest_wait(samples, stack)
        if message := self._unanswered(thread, stack, span):
            span = Window(max(span.start, message.start), min(span.end, message.end))
            found = WaitingFor("ipc", message.name, self._waited(thread, samples, message.name))
            peer = self._answerer(thread, message.name, span)
        elif file := self._marked_file(thread, samples, stack, span):
            return file
        else:
            same = _kind_of_wait(thread, stack)
            found, peer = self._reason(thread, stack, span)
            found.ms = round(
                sum(ms for s, ms in blocked.items() if _kind_of_wait(thread, s) == same), 3
            )
        if peer is None:
            return found
        theirs = self._samples(peer).within(span)
        state = blame.usual_state(blame.by_state(theirs))
        blamed = None if state == "idle" else blame.blame(peer.stacks, theirs)
        goes_on = peer not in chain and len(chain) < _LONGEST_CHAIN
        return replace(
            found,
            thread=peer.name,
            pid=peer.pid,
            tid=peer.tid,
            process=peer.process.site or peer.process.label,
            function=blamed and blamed.function.name,
            origin=blamed and blamed.function.origin,
            state=state,
            waiting_for=self.of(peer, theirs, (*chain, thread)) if goes_on else None,
        )

    def _reason(self, thread: Thread, stack: int, span: Window) -> tuple[WaitingFor, Thread | None]:
        cause = thread.stacks.cause(stack)
        if cause.kind == WaitKind.FILE:
            return WaitingFor("file", cause.name, 0), None
        waker = self._waker(thread, span, cause)
        if cause.kind == WaitKind.UNSEEN:
            kind = _KINDS_OF_CALLS.get(system_call(thread.stacks, stack) or "", "other")
        else:
            kind = _KINDS_OF_CAUSES.get(cause.kind, "other")
        name = cause.waker.name if cause.waker else None
        found = WaitingFor("lock" if waker else kind, cause.name or None, 0, name)
        if cause.waker is None and cause.kind in FUTEXES:
            waker = self._only_worker(thread, span)
            found.inferred = waker is not None
        return found, waker

    def _only_worker(self, thread: Thread, span: Window) -> Thread | None:
        """Without privilege the waker is often unknown. But if just one other thread of the
        process worked all through the wait, and rested soon after, that is very likely it."""
        found, after = [], Window(span.end, span.end + _SOON_AFTER_MS)
        for other in self._threads:
            if other.pid == thread.pid and other is not thread:
                samples = self._samples(other).within(Window(span.start, after.end))
                stretches = busy_stretches(other, samples)
                worked = sum(map(span.overlap, stretches)) >= _BUSY_SHARE * span.duration
                went_on = sum(map(after.overlap, stretches)) >= _BUSY_SHARE * after.duration
                if worked and not went_on:
                    found.append(other)
        return found[0] if len(found) == 1 else None

    def _unanswered(self, thread: Thread, stack: int, span: Window) -> Marker | None:
        """The label is also there while a thread answers. Only the sender has the marker."""
        sent = self._sent(thread).covering(span)[::-1]
        if not _is_unseen(thread, stack):
            sent = [each for name in _messages(thread, stack) for each in sent if each.name == name]
        return next(iter(sent), None)

    def _waited(self, thread: Thread, samples: Samples, message: str) -> float:
        """All unseen waits share one stack, so only its markers tell which were for a message."""
        sent = (each for each in _during(self._sent(thread), samples) if each.name == message)
        unseen = (ms for s, ms in _blocked_under(sent, samples) if _is_unseen(thread, s))
        blocked = blame.by_stack(samples, State.BLOCKED)
        seen = (ms for s, ms in blocked.items() if message in _messages(thread, s))
        return round(sum(seen) + sum(unseen), 3)

    def _marked_file(
        self, thread: Thread, samples: Samples, stack: int, span: Window
    ) -> WaitingFor | None:
        """The file that held the thread up the most. Firefox's stacks do not tell files apart."""
        markers = self._markers(thread, "FileIO")
        if thread.stacks.cause(stack).kind == WaitKind.FILE or not any(
            each.payload.get("filename") for each in markers.covering(span)
        ):
            return None
        by_path = defaultdict(list)
        for each in _during(markers, samples):
            if path := each.payload.get("filename"):
                by_path[str(path)].append(each)
        totals = (
            (sum(ms for _, ms in _blocked_under(uses, samples)), path)
            for path, uses in by_path.items()
        )
        ms, path = max(totals, default=(0.0, ""))
        return WaitingFor("file", path, round(ms, 3)) if ms else None

    def _answerer(self, thread: Thread, message: str, span: Window) -> Thread | None:
        """By its own marker if IPC was recorded; else by its label; else by the protocol."""
        others = [each for each in self._threads if each is not thread and each.engine is None]
        until = span.end + self._profile.interval_ms
        for other in others if self._markers(thread, "IPC").all else ():
            during = self._markers(other, "IPC").begun_in(Window(span.start, until))
            if any(_is_reply(marker, message, thread.pid) for marker in during):
                return other
        for other in others:
            if message in self._names(other):
                busy = blame.by_stack(self._samples(other).within(span), State.RUNNING)
                has_label = any(message in _messages(other, stack) for stack in busy)
                if has_label and not self._markers(other, message).all:
                    return other
        name = next((name for text, name in _ANSWERS.items() if re.match(text, message)), None)
        kinds = ("default",) if name == MAIN_THREAD else ("gpu", "default")
        named = (t for kind in kinds for t in others if (t.name, t.process.kind) == (name, kind))
        return next(named, None)

    def _waker(self, thread: Thread, span: Window, cause: Cause) -> Thread | None:
        """If it was recorded. A file from 0.2.0 has only its name."""
        if cause.waker is None:
            return None
        others = [each for each in self._threads if each is not thread]
        if cause.waker.tid:
            found = [each for each in others if each.os_ids[:1] == [cause.waker.tid]]
        else:
            found = [t for t in others if t.pid == thread.pid and t.name == cause.waker.name]
        found = [each for each in found if span.touches(each.born or -inf, each.died or inf)]
        return found[0] if len(found) == 1 else None

    def _read_samples(self, thread: Thread) -> Samples:
        if thread in self._profile.unchosen:
            self._profile.name_frames(thread)
        return thread.samples(ALL_TIME)


def _read_markers(thread: Thread, name: str) -> MarkerIndex:
    return MarkerIndex(thread.markers(lambda each, _: each == name))


def _read_sent_messages(thread: Thread) -> MarkerIndex:
    return MarkerIndex(thread.markers(lambda name, _: bool(_MESSAGE.fullmatch(name))))


def _during(markers: MarkerIndex, samples: Samples) -> list[Marker]:
    return markers.overlapping(Window(samples.start, samples.end[-1]))


def _blocked_under(markers: Iterable[Marker], samples: Samples) -> Iterator[tuple[int, float]]:
    """Stacks, and the milliseconds that they were blocked under these markers."""
    times = edges((each.start, each.end) for each in markers)
    for span in map(Window, times[::2], times[1::2]):
        yield from blame.by_stack(samples.within(span), State.BLOCKED).items()


def _is_unseen(thread: Thread, stack: int) -> bool:
    return thread.stacks.top(stack).function == UNSEEN_WAIT


def _messages(thread: Thread, stack: int) -> Iterator[str]:
    names = (function.name for function in islice(thread.stacks.upward(stack), _FRAMES_READ))
    return filter(_MESSAGE.fullmatch, names)


def _kind_of_wait(thread: Thread, stack: int) -> tuple[object, ...]:
    """One wait may be reached through several stacks."""
    stacks = thread.stacks
    return system_call(stacks, stack), stacks.cause(stack), *_messages(thread, stack)


def _is_reply(marker: Marker, message: str, to_pid: int) -> bool:
    wanted = {"messageType": message.replace("::Msg_", "::Reply_"), "direction": "sending"}
    payload = marker.payload
    is_alike = all(payload.get(key) == value for key, value in wanted.items())
    return is_alike and str(payload.get("otherPid")) == str(to_pid)


def _longest_wait(samples: Samples, stack: int) -> Window:
    longest = latest = Window(samples.start, samples.start)
    for start, end, _, _, its_stack, _ in samples:
        if its_stack == stack:
            latest = Window(latest.start if start - latest.end < 1 else start, end)
            longest = max(longest, latest, key=lambda each: each.duration)
    return longest
