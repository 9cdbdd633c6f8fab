"""Drives xperf: a kernel session for file I/O beside a user session for Firefox's providers.

Windows has one kernel session, which other tools use too. A file in profctl's folder stands for
each session that profctl began, and no other is ever stopped.
"""

import logging
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from profctl.errors import BadInput, ProfctlError, TimedOut
from profctl.remarks import Remarks
from profctl.settings.probes import providers
from profctl.system.files import check_output
from profctl.system.folders import private_folder
from profctl.system.locking import locked
from profctl.system.waiting import wait_for
from profctl.workflows.etw.manifests import BUFFER_KIB, BUFFERS, KERNEL_FLAGS, VERBOSE_LEVEL

_SESSION = "profctl"
_STOPS = {"user": ["-stop", _SESSION], "kernel": ["-stop"]}
_TOOLKIT = r"%ProgramFiles(x86)%\Windows Kits\10\Windows Performance Toolkit"
_log = logging.getLogger(__name__)

# By error code, since Windows translates the text.
_NOT_RUNNING = 0x1069
_EXPLANATIONS = {
    0x5: (
        "Tracing needs administrator rights",
        'Run it again in a terminal opened with "Run as administrator".',
    ),
    0x3EC: (
        '"Invalid flags (0x3ec)" means that Windows does not know a provider or a kernel flag',
        "Register the provider: run `profctl etw manifest`, then mofcomp on its .mof as "
        "administrator. If it persists, update the Windows Performance Toolkit.",
    ),
    0xB7: (
        "Another tool, such as Process Monitor or WPR, is using that trace session",
        "Close that tool; `xperf -loggers` lists the sessions.",
    ),
}


class XperfFailed(ProfctlError):
    def __init__(self, arguments: Sequence[str], status: int, said: str) -> None:
        codes = re.findall(r"\(0x([0-9a-f]+)\)", said, re.IGNORECASE)
        self.code = int(codes[-1], 16) if codes else status
        if self.code >> 16 == 0x8007:  # the same code, as an HRESULT
            self.code &= 0xFFFF
        cause, fix = _EXPLANATIONS.get(
            self.code, (f"`xperf {arguments[0]}` failed", "Fix that, and try again.")
        )
        said = " ".join(said.split())[-200:].rstrip(".") or f"status {status}"
        super().__init__(f"{cause}. xperf said: {said}.", fix)


class Xperf:
    def __init__(self, program: str | None, remarks: Remarks, timeout: float) -> None:
        self._remarks, self._timeout = remarks, timeout
        self._found = shutil.which(program or "xperf")
        if not self._found and not program:
            self._found = shutil.which("xperf", path=os.path.expandvars(_TOOLKIT))
        self._named = program
        self.program = self._found or program or "xperf"
        self._folder = private_folder("state") / "etw-1"  # the number is this layout's version

    def start_commands(self, mask: int) -> dict[str, list[str]]:
        """Providers go by GUID: a name works only once it is registered, and has spaces."""
        enabled = "+".join(
            f"{each.guid}:{mask:#x}:{VERBOSE_LEVEL}" if each.keywords else each.guid
            for each in providers().values()
        )
        buffers = ["-BufferSize", str(BUFFER_KIB), "-MinBuffers", str(BUFFERS)]
        buffers += ["-MaxBuffers", str(BUFFERS * 4)]
        return {
            "kernel": ["-on", "+".join(KERNEL_FLAGS), *buffers, "-f", str(self._part("kernel"))],
            "user": ["-start", _SESSION, "-on", enabled, *buffers, "-f", str(self._part("user"))],
        }

    def stop_commands(self, trace: Path) -> list[list[str]]:
        parts = [str(self._part(session)) for session in _STOPS]
        merge = ["-merge", *parts, str(trace.absolute())]
        # Without -tle, xperf refuses a trace that lost any event.
        dump = ["-i", str(trace.absolute()), "-tle", "-o", str(dump_of(trace).absolute())]
        return [*_STOPS.values(), merge, dump]

    def start(self, mask: int, interrupted: Callable[[], bool]) -> None:
        with self._exclusive():
            if self._folder.exists():
                raise ProfctlError(
                    "A trace that profctl began is running, or is not saved yet.",
                    f"`profctl etw stop` saves it. Its files are in {self._folder}.",
                )
            self._folder.mkdir()
            try:
                for session, arguments in self.start_commands(mask).items():
                    self._running_file(session).touch()
                    try:
                        self._run(arguments)
                    except XperfFailed:  # it did not begin, and may be another tool's
                        self._running_file(session).unlink()
                        raise
                if interrupted():
                    raise ProfctlError("Interrupted.", "The trace was ended again.")
            except BaseException:
                try:
                    self._stop_sessions()
                    shutil.rmtree(self._folder)
                except ProfctlError as error:
                    self._remarks.warn(f"{error.cause} Run `profctl etw stop` to end the trace.")
                raise

    def stop(self, trace: Path, force: bool) -> None:
        """The sessions end first, whatever is wrong afterwards."""
        with self._exclusive():
            if not self._folder.exists():
                raise ProfctlError(
                    "profctl has no trace running.", "`profctl etw start` begins one."
                )
            try:
                self._stop_sessions()
                self._save(trace, force)
            except ProfctlError as error:
                kept = f"The trace is kept in {self._folder}, and `etw stop` can be run again."
                kind = BadInput if isinstance(error, BadInput) else ProfctlError
                raise kind(error.cause, f"{error.fix} {kept}") from error
            shutil.rmtree(self._folder)

    def _save(self, trace: Path, force: bool) -> None:
        outputs = (trace, dump_of(trace))
        if outputs[0] == outputs[1]:
            raise BadInput(f"{trace} would be both the trace and its dump.", "End it in .etl.")
        for path in outputs:
            check_output(path, force)
        # Under other names until both are whole, so that a failure replaces nothing.
        draft = trace.with_name(f".profctl-{os.getpid()}.etl")
        drafts = (draft, dump_of(draft))
        try:
            steps = zip(("Merging", "Dumping"), self.stop_commands(draft)[-2:], drafts, strict=True)
            for step, arguments, written in steps:
                self._remarks.progress(f"{step} the trace")
                self._run(arguments, written)
            for written, path in zip(drafts, outputs, strict=True):
                written.replace(path)
        finally:
            for written in drafts:
                written.unlink(missing_ok=True)

    def _stop_sessions(self) -> None:
        """Tries each, even if one fails or is interrupted."""
        failures: list[BaseException] = []
        for session, arguments in _STOPS.items():
            if self._running_file(session).exists():
                try:
                    self._run(arguments)
                except (ProfctlError, KeyboardInterrupt) as error:
                    if not (isinstance(error, XperfFailed) and error.code == _NOT_RUNNING):
                        failures.append(error)
                        continue
                self._running_file(session).unlink()
        if failures:
            raise failures[0]

    def _part(self, session: str) -> Path:
        return self._folder / f"{session}.etl"

    def _running_file(self, session: str) -> Path:
        return self._folder / f"{session}.running"

    @contextmanager
    def _exclusive(self) -> Iterator[None]:
        if not self._found:
            if self._named:
                raise BadInput(f"--xperf: '{self._named}' was not found.", "Give its full path.")
            if sys.platform != "win32":
                raise ProfctlError("ETW is part of Windows.", "--dry-run prints the commands.")
            raise ProfctlError(
                "xperf was not found.",
                "Install the Windows Performance Toolkit from the Windows ADK, or give --xperf.",
            )
        with locked(self._folder.with_suffix(".lock"), self._timeout):
            yield

    def _run(self, arguments: list[str], growing: Path | None = None) -> None:
        log = self._folder / "xperf.log"

        def size() -> int:
            with suppress(OSError):
                return (growing or log).stat().st_size
            return 0

        _log.debug("Running xperf with %s", arguments)
        with log.open("wb") as sink:
            child = subprocess.Popen(
                [self.program, *arguments], stdin=subprocess.DEVNULL, stdout=sink, stderr=sink
            )
        try:
            if not wait_for(lambda: child.poll() is not None, self._timeout, size):
                raise TimedOut(
                    f"`xperf {arguments[0]}` made no progress for {self._timeout:g} s.",
                    "Try again with a longer --timeout.",
                )
        finally:
            child.kill()
            child.wait()
        if child.returncode:
            said = log.read_text("oem" if sys.platform == "win32" else "utf-8", "replace")
            raise XperfFailed(arguments, child.returncode, said)


def dump_of(trace: Path) -> Path:
    return trace.parent / f"{trace.stem}.csv"
