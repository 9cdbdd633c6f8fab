"""Looks at each process for `watch`, and sends it a line for each alarm.

An empty line, now and then, says that no new alarm is on its way.
"""

import contextlib
import itertools
import socket
import time
from dataclasses import dataclass

import msgspec

from profctl.sampler.conditions import CONDITIONS, LAUNCH, Condition
from profctl.sampler.tracks import TrackedProcess, Tracks
from profctl.sampler.triggers import EXIT, Alarm, Trigger
from profctl.system import procfs
from profctl.system.gecko_children import is_orderly_exit

_DYING = 1_000_000_000  # until its exit status should have come
_CALM_EVERY = 5_000_000_000
_AWAY = 400_000_000  # without a look: the machine or the sampler stood still


@dataclass
class _Post:
    condition: Condition
    looked: int
    alarm: Alarm | None = None


class Sentry:
    def __init__(self, tracks: Tracks, line: socket.socket, triggers: list[Trigger]) -> None:
        self._tracks, self._line, self._numbers = tracks, line, itertools.count()
        self._awaits_exits = EXIT in triggers
        self._due = {each: 0 for each in triggers if each.kind != "exit"}
        self._posts: dict[Trigger, dict[TrackedProcess, _Post]] = {each: {} for each in self._due}
        self._sampled: set[TrackedProcess] = set()
        self._launched: set[TrackedProcess] = set(tracks.processes.values())
        self.due, self._calm_due = 0, time.monotonic_ns() + _CALM_EVERY
        line.setblocking(False)

    def look(self) -> None:
        now, tracks = time.monotonic_ns(), self._tracks
        if now < self.due:
            return
        watched = [each for each in tracks.processes.values() if self._is_watched(each, now)]
        for trigger, posts in self._posts.items():
            if now < self._due[trigger]:
                continue
            self._due[trigger] = now + trigger.period
            for process in posts.keys() - watched:
                if not posts[process].alarm or now - posts[process].looked > _DYING:
                    self._leave(posts, process)
            for process in watched:
                if process not in posts:
                    posts[process] = _Post(CONDITIONS[trigger.kind](process.pid, trigger), now)
                self._look_at(process, trigger, now)
        self.due = min(self._due.values(), default=now + _AWAY)
        if now >= self._calm_due and self._is_calm(now):
            self._calm_due = now + _CALM_EVERY
            self._send(None)
        # Firefox's own samples of a process are lost if it never answers again.
        stalls = (posts for trigger, posts in self._posts.items() if trigger.kind == "stall")
        wanted = {process for posts in stalls for process, post in posts.items() if post.alarm}
        if self._awaits_exits and tracks.job.engine == "perf":  # ptrace would stop them all day
            wanted.update(watched)
        for process in wanted | self._sampled:
            tracks.sample_main(process, process in wanted)
        self._sampled = wanted

    def ended(self, process: TrackedProcess) -> None:
        self._launched.discard(process)
        status, is_target = process.info.exit_status, process.pid == self._tracks.job.pid
        for posts in (each for each in self._posts.values() if process in each):
            # A Firefox child that ends in good order was writing out its profile.
            self._leave(posts, process, status == 0 and not is_target and self._tracks.job.gecko)
        # Any program's helpers may fail as a matter of course, but Firefox's do not.
        may_fail = not (is_target or (self._tracks.job.gecko and process.info.has_threads))
        if not is_orderly_exit(process.info.kind, status) and not (may_fail and (status or 0) >= 0):
            now = time.monotonic_ns()
            self._send(Alarm(next(self._numbers), EXIT, process.info.ids, now, now, status))

    def close(self) -> None:
        for posts in self._posts.values():
            for process in list(posts):
                self._leave(posts, process)
        self._line.close()

    def _is_calm(self, now: int) -> bool:
        posts = (post for each in self._posts.values() for post in each.values())
        return not any(post.condition.is_building_up(now) for post in posts if not post.alarm)

    def _is_watched(self, process: TrackedProcess, now: int) -> bool:
        main, tracks = process.main, self._tracks
        if not (main and main.recorded and main.info.end is None) or tracks.paused:
            return False
        if tracks.job.gecko and process not in self._launched:
            # A child's launch is no stall, and Firefox records it only from this thread's start.
            has_begun = any(each.os_name == "ProfilerChild" for each in process.threads.values())
            self._launched.update([process] * (has_begun or now - main.info.start > LAUNCH))
        return not tracks.job.gecko or (process in self._launched and process.info.has_threads)

    def _look_at(self, process: TrackedProcess, trigger: Trigger, now: int) -> None:
        post = self._posts[trigger][process]
        before = post.looked
        condition, is_stall = post.condition, trigger.kind == "stall"
        condition.look(before, now)
        if is_stall and (condition.since is not None or post.alarm):
            if procfs.is_exiting(process.pid) or not (
                stat := procfs.stat(process.pid, process.pid)
            ):
                return
            # It was suspended: by Ctrl-Z or SIGSTOP, or with the whole machine.
            if stat.state == "T" or (now - before > _AWAY and not post.alarm):
                condition.since = condition.since and now
        if post.alarm and post.alarm.start != condition.since:
            self._end(post, now)
        post.looked = now
        # A stall may have begun, and may yet end, between two looks.
        doubt, since = 3 * trigger.period // 2 * is_stall, condition.since
        if not post.alarm and since is not None and now - since + doubt >= trigger.lasts:
            post.alarm = Alarm(next(self._numbers), trigger, process.info.ids, since)
            post.alarm.value = condition.value
            self._send(post.alarm)

    def _leave(
        self, posts: dict[TrackedProcess, _Post], process: TrackedProcess, is_void: bool = False
    ) -> None:
        post = posts.pop(process)
        post.condition.close()
        if post.alarm and is_void and post.alarm.trigger.kind == "stall":
            post.looked = post.alarm.start
        self._end(post, post.looked)

    def _end(self, post: _Post, now: int) -> None:
        if post.alarm:
            post.alarm.end = (post.looked + now) // 2
            self._send(post.alarm)
        post.alarm = None

    def _send(self, alarm: Alarm | None) -> None:
        text = msgspec.json.encode(alarm) if alarm else b""
        with contextlib.suppress(OSError):  # the recording outlives a `watch` that was killed
            self._line.sendall(text + b"\n", socket.MSG_NOSIGNAL)
