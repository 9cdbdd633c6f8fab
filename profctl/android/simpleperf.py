"""One session of the device's own simpleperf, in the background, with a folder of its own there.

No adb connection stays open, so the session survives an unplugged cable. Everything about it is
learnt by small shell scripts, from the files in its folder: `pid`, `log`, and `started`, to which
simpleperf writes when it begins to record.
"""

import re
import shlex
from dataclasses import dataclass, replace
from pathlib import Path

from profctl.android.adb import Device
from profctl.android.apps import launcher_activity
from profctl.errors import ProfctlError, TimedOut
from profctl.system.waiting import wait_for

# simpleperf sets these properties, and leaves them so. Setting the first applies the limits.
HARDENING = "security.perf_harden"
LIMITS = (
    "debug.perf_event_max_sample_rate",
    "debug.perf_cpu_time_max_percent",
    "debug.perf_event_mlock_kb",
)
_FIRST_SDK = 29  # Android 10, which brought profileable apps
_SLOWEST_SAVE = 600.0  # seconds; the device unwinds and converts every sample
_WAITING = "Waiting for process"
_PROFILEABLE = "Use a profileable or debuggable build, such as Firefox Release or Nightly."


class SimpleperfFailed(ProfctlError):
    """simpleperf's own failure, as opposed to adb's."""


def is_installed(device: Device) -> bool:
    answer = device.script("getprop ro.build.version.sdk; command -v simpleperf; true").split()
    return len(answer) == 2 and answer[0].isdigit() and int(answer[0]) >= _FIRST_SDK


def options(package: str, interval_ms: float, walks_stacks: bool, most_bytes: int) -> list[str]:
    """The clock also ticks in the kernel, where Glean's dispatcher does most of its work."""
    flags = ["--app", package, "-c", str(round(interval_ms * 1e6)), "-e", "cpu-clock"]
    flags += ["--trace-offcpu", "--clockid", "monotonic", "--size-limit", str(most_bytes)]
    if walks_stacks:
        flags.append("-g")
    return flags


@dataclass(frozen=True)
class Session:
    device: Device
    package: str
    name: str  # safe in a shell

    @property
    def _folder(self) -> str:
        return f"/data/local/tmp/profctl-{self.name}"

    @property
    def _is_ours(self) -> str:
        """A test for the shell. Its PID may be another process's by now."""
        words = f"cat /proc/$(cat {self._folder}/pid 2>/dev/null)/cmdline 2>/dev/null"
        return f"{words} | tr '\\0' ' ' | grep -qF {self._folder}/"  # old greps stop at a NUL

    def start(self, flags: list[str], awaits_app: bool) -> None:
        """With `awaits_app`, it begins as soon as the app does."""
        folder = self._folder
        record = f"simpleperf record {shlex.join(flags)} --start_profiling_fd 3 -o {folder}/data"
        self.device.script(
            f"mkdir -m 700 {folder} && cd {folder} && "
            f"{{ nohup {record} </dev/null >log 2>&1 3>started & echo $! >pid; }}"
        )
        signs = f"STARTED|{_WAITING}" if awaits_app else "STARTED"
        # Not `is_running`: a process has no command line in the middle of an exec.
        lives = f"grep -qs '^State:.[^ZX]' /proc/$(cat {folder}/pid)/status && echo yes; true"

        def has_begun() -> bool:
            if not self.device.script(lives):
                raise SimpleperfFailed(
                    f"simpleperf cannot record the app: {self.complaint()}", _PROFILEABLE
                )
            return bool(re.search(signs, self._output()))

        if not wait_for(has_begun, self.device.timeout):
            raise SimpleperfFailed(f"simpleperf has not begun after {self.device.timeout:g} s.", "")

    def is_running(self) -> bool:
        return bool(self.device.script(f"{self._is_ours} && echo yes; true"))

    def _output(self) -> str:
        return self.device.script(
            f"cat {self._folder}/started {self._folder}/log 2>/dev/null; true"
        )

    def lost_samples(self) -> int:
        """The trace counts only those that the kernel dropped."""
        found = re.search(r"Samples lost: ([\d,]+)", self._output())
        return int(found[1].replace(",", "")) if found else 0

    def complaint(self) -> str:
        """Its last error, or else its last line, without the place in its source."""
        lines = self.device.script(f"cat {self._folder}/log 2>/dev/null; true").strip().splitlines()
        errors = [line for line in lines if re.match(r"simpleperf [EF] ", line)]
        last = (errors or lines or ["it gave no reason"])[-1]
        message = last.rpartition("] ")[2]
        return message.rstrip(".") + "."

    def stop(self) -> bool:
        """False if it had ended already. It takes a while to write its file."""
        kill = f"kill $(cat {self._folder}/pid)"
        return bool(self.device.script(f"{self._is_ours} && {kill} && echo yes; true"))

    def began(self) -> int:
        """On the device's wall clock, in nanoseconds."""
        return int(self.device.shell("date", "-r", f"{self._folder}/started", "+%s%N"))

    def fetch(self, destination: Path) -> None:
        """Once it is stopped."""
        self.await_end()
        folder, patient = self._folder, replace(self.device, timeout=_SLOWEST_SAVE)
        # Newer versions drop samples unless told not to, and older ones lack the flag.
        has_flag = "--remove-gaps" in patient.script("simpleperf help report-sample 2>&1; true")
        flags = "--protobuf --show-callchain --remove-unknown-kernel-symbols"
        if has_flag:
            flags += " --remove-gaps 0"
        convert = f"simpleperf report-sample {flags}"
        script = f"cd {folder} && {convert} -i data -o trace 2>report-log && echo yes; true"
        if not patient.script(script):
            patient.script(f"cd {folder} && test -s data && cat report-log >>log; true")
            if "No space left" in patient.script(f"cat {folder}/report-log 2>/dev/null; true"):
                raise ProfctlError(
                    "The device is too full for simpleperf.", "Free some space there."
                )
            raise SimpleperfFailed(f"simpleperf left no readable recording: {self.complaint()}", "")
        patient.download(f"{folder}/trace", destination)

    def remove(self) -> None:
        self.stop()
        self.await_end()
        self.device.shell("rm", "-rf", self._folder)

    def await_end(self) -> None:
        said = self._output()
        if _WAITING in said and "STARTED" not in said and self.is_running():
            # It hears no signal until the app is there, and the shell may not kill it.
            self.device.shell("am", "start", "-n", launcher_activity(self.device, self.package))
        if not wait_for(lambda: not self.is_running(), max(self.device.timeout, _SLOWEST_SAVE)):
            raise TimedOut("simpleperf is still saving on the device.", "Try again.")
