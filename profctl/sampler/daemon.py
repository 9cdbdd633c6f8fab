"""The background sampler, which `control.start` runs as a worker."""

import contextlib
import gc
import logging
import os
import resource
import select
import signal
import socket
import threading
import time
from pathlib import Path

import msgspec

from profctl.errors import ProfctlError
from profctl.formats.spool.records import Job
from profctl.sampler import channel, engine
from profctl.sampler.alarms import Alarms
from profctl.sampler.endings import Endings
from profctl.sampler.kernel import Kernel
from profctl.sampler.libraries import OpenLibraries
from profctl.sampler.recorder import Recorder
from profctl.sampler.tracks import Tracks
from profctl.sampler.triggers import Orders
from profctl.system.worker_process import JOB, report_ready, serve

_CHUNK = 500_000_000  # so a kill loses less than a second
_log = logging.getLogger(__name__)


class Daemon:
    def __init__(self, folder: Path, job: Job) -> None:
        self._folder = folder
        self._stopping = False
        # Made first, because `select` takes only low numbers and the engine may open thousands.
        self._signals, wakeup = os.pipe2(os.O_NONBLOCK)
        signal.set_wakeup_fd(wakeup, warn_on_full_buffer=False)
        signal.signal(signal.SIGTERM, lambda *_: setattr(self, "_stopping", True))
        signal.signal(signal.SIGCHLD, lambda *_: None)  # it only has to wake the loop
        self._listener = channel.listen(folder)
        self._tracks = Tracks(job, Kernel())
        self._recorder = Recorder(folder, self._tracks)
        self._libraries = OpenLibraries(folder, self._tracks)
        self._endings = Endings(self._tracks)
        self._alarms: Alarms | None = None
        self._engine = engine.create(self._recorder)
        if not self._tracks.threads:
            raise ProfctlError(f"Process {job.pid} has ended.", "`profctl ps` lists what runs.")
        self._write_chunk(thoroughly=True)

    def run(self) -> None:
        tracks, job = self._tracks, self._tracks.job
        chunk_due = time.monotonic_ns() + (job.duration or _CHUNK)
        while not self._stopping and not tracks.target_is_gone:
            self._wait(min(time.monotonic_ns() + self._engine.rest(), chunk_due))
            self._engine.advance()
            if time.monotonic_ns() >= chunk_due:
                self._write_chunk(thoroughly=False)
                chunk_due = time.monotonic_ns() + _CHUNK
                self._stopping |= bool(job.duration) or not (self._folder / JOB).exists()
        if tracks.target_is_gone:
            self._endings.await_target()
        self._write_chunk(thoroughly=True, last=True)
        if self._alarms:
            self._alarms.close()
        self._libraries.keep(is_final=not self._stopping and not job.launching)
        _log.debug("Ending, because %s", "it was told to" if self._stopping else "its target has")

    def _wait(self, until: int) -> None:
        """Or until something happens. Requests and `watch`'s checks are served meanwhile."""
        requests, endings = self._listener.fileno(), self._endings.descriptor
        sources = [requests, self._signals, endings, *self._engine.descriptors]
        while True:
            wake_at = min(until, self._alarms.due) if self._alarms else until
            ready = select.select(sources, (), (), max(wake_at - time.monotonic_ns(), 0) / 1e9)[0]
            if endings in ready:
                self._endings.collect()
                if self._tracks.job.mains_only:  # else a polling engine is late to notice
                    self._write_chunk(thoroughly=True)
            if self._signals in ready:
                os.read(self._signals, 4096)
                _reap_orphans()
            if requests in ready:
                self._answer()
            if self._alarms:
                self._alarms.check_all()
            if ready or time.monotonic_ns() >= until:
                return

    def _answer(self) -> None:
        with contextlib.suppress(OSError), self._listener.accept()[0] as line:
            line.settimeout(1)
            request, _, orders = line.recv(1 << 16).partition(b" ")
            _log.debug("Asked to %s", request.decode(errors="replace"))
            self._stopping |= request == b"stop"
            if request in (b"pause", b"resume"):
                self._set_paused(request == b"pause")
            elif request in (b"sample-mains", b"spare-mains"):
                for process in self._tracks.processes.values():
                    self._tracks.sample_main(process, request == b"sample-mains")
            elif request == b"watch" and not self._alarms:
                self._watch(line.dup(), msgspec.json.decode(orders, type=Orders))
            self._write_chunk(thoroughly=True)
            if request == b"flush":  # sampling goes on while a large library is copied
                answer = channel.NOT_WRITTEN if self._recorder.is_behind else channel.DONE
                threading.Thread(target=self._keep_and_answer, args=[line.dup(), answer]).start()
            else:
                line.send(channel.DONE, socket.MSG_NOSIGNAL)

    def _set_paused(self, paused: bool) -> None:
        if paused != self._tracks.paused:
            self._engine.set_paused(paused)
            now = self._write_chunk(thoroughly=True)
            self._tracks.paused = paused
            self._engine.restate(now)

    def _watch(self, line: socket.socket, orders: Orders) -> None:
        self._alarms = Alarms(self._tracks, line, orders.triggers)
        self._endings.on_ended, self._recorder.writer.keep = self._alarms.ended, orders.keep
        self._alarms.check_all()

    def _keep_and_answer(self, line: socket.socket, answer: bytes) -> None:
        with contextlib.suppress(OSError), line:
            self._libraries.keep(is_final=False)
            line.send(answer, socket.MSG_NOSIGNAL)

    def _write_chunk(self, thoroughly: bool, last: bool = False) -> int:
        """Returns the time at which it ends."""
        recorder, now = self._recorder, self._engine.end_chunk(thoroughly)
        recorder.flush(now, last)
        if recorder.writer.needs_new_file and (recorder.is_behind or not last):
            self._engine.restate(now)
            recorder.begin_file(now, last)
        self._libraries.hold_firefoxs()
        return now


def _reap_orphans() -> None:
    """A sampler that is its target's ancestor adopts them, and must collect them as init would."""
    with contextlib.suppress(ChildProcessError):
        while os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG):
            pass


def _work(folder: Path, job: Job) -> None:
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    with contextlib.suppress(OSError, ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    gc.freeze()
    try:
        daemon = Daemon(folder, job)
    except OSError as error:
        cause = f"The {job.engine} sampler could not start: {error.strerror or error}."
        raise ProfctlError(cause, "`profctl doctor` checks what it needs.") from error
    report_ready()
    daemon.run()
    os._exit(0)  # freeing the engine takes a while, and `stop` is waiting


if __name__ == "__main__":
    serve(Job, _work)
