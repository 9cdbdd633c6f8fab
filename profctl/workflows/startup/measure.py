"""Launches Firefox in a throwaway profile, lets it settle, quits it, and reads the probes."""

import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from profctl.errors import BadInput, ProfctlError
from profctl.firefox.prefs import PrefValue
from profctl.firefox.profiles import is_profile_folder, known_profiles, names_a_profile, user_of
from profctl.firefox.program import identify
from profctl.formats import files
from profctl.profile.model import Profile
from profctl.recording import stop
from profctl.recording.assembly import Saving
from profctl.recording.backends.states import StartupState
from profctl.recording.launch import Launch, dry_run, launch
from profctl.recording.launch_plan import LaunchOptions
from profctl.recording.lookup import NotRecording, opened
from profctl.remarks import Remarks
from profctl.settings.layers import flag_layer
from profctl.settings.probes import Probe
from profctl.system.waiting import DEFAULT_TIMEOUT, wait_for
from profctl.text import did_you_mean
from profctl.workflows.startup import strace
from profctl.workflows.startup.end_of_launch import EndedEarly, await_end_of_launch, has_restored
from profctl.workflows.startup.result import StartupResult, summarise
from profctl.workflows.startup.timeline import (
    IoSource,
    LaunchTimeline,
    from_profile,
    main_threads,
)

# Markers only, whatever the user's defaults are: results must be comparable, and little slowed.
_SETTINGS = {
    "features": "nostacksampling",
    "threads": "GeckoMain",
    "interval": "10ms",
    "buffer": "512MiB",
    "sampler": "off",
}
_WITH_MARKER_IO = _SETTINGS | {"features": "nostacksampling,fileioall,nomarkerstacks"}
_GRACE = 2.0  # seconds
PROFILE_FOLDER = "{profile}"  # stands for the throwaway one, whose name differs in each run


@dataclass(frozen=True)
class Experiment:
    command: list[str]
    runs: int = 1
    with_io: bool = False
    template: Path | None = None
    prefs: Mapping[str, PrefValue] = field(default_factory=dict)
    firefox: str | None = None
    linger: float = 0.0
    timeout: float = DEFAULT_TIMEOUT
    stdout_is_taken: bool = False  # see `LaunchOptions`

    def options(self) -> LaunchOptions:
        return LaunchOptions(
            fresh_profile=True,
            template=self.template,
            prefs=self.prefs,
            firefox=self.firefox,
            stdout_is_taken=self.stdout_is_taken,
        )


def find_template(name: str, remarks: Remarks) -> Path:
    """The folder of the profile to copy, from its path or its name in about:profiles."""
    known = {each.name: each.folder for each in known_profiles()}
    folder = Path(os.path.expanduser(name))
    folder = folder if folder.is_dir() else known.get(name, folder)
    if not name or not folder.is_dir():
        fix = did_you_mean(name, known, "Give its folder, or its name from about:profiles.")
        raise BadInput(f"--profile: there is no profile '{name}'.", fix)
    if not is_profile_folder(folder):
        raise BadInput(f"--profile: {folder} is not a Firefox profile.", "See about:profiles.")
    if user_of(folder):
        remarks.warn(f"A Firefox is using {folder}, so its copy may be inconsistent.")
    return folder.absolute()


def measure(
    experiment: Experiment,
    probes: Sequence[Probe],
    remarks: Remarks,
    interrupted: Callable[[], bool],
) -> tuple[StartupResult, Profile]:
    """Also gives the last run's profile."""

    def check() -> None:
        if interrupted():
            raise ProfctlError("Interrupted.", "Firefox was closed, and nothing is left behind.")

    if names_a_profile(experiment.command[1:]):
        raise BadInput(
            "Firefox's own profile flag would have the launches change that profile.",
            "Put `--profile DIR|NAME` before the `--`, and each launch gets a copy.",
        )
    program = identify(experiment.command)
    if not program.is_firefox and experiment.firefox is None:
        raise BadInput(f"{program} is not Firefox.", "If it launches one, name it with --firefox.")
    with tempfile.TemporaryDirectory(prefix="profctl-startup-") as folder:
        source = _io_source(experiment, Path(folder), remarks)
        timelines = []
        for number in range(1, experiment.runs + 1):
            check()
            remarks.announce(f"Launch {number} of {experiment.runs}")
            run = _TimedLaunch(experiment, source, Path(folder), remarks)
            profile = run.record(check)
            timelines.append(run.timeline(profile, probes, with_io=number == experiment.runs))
    result = summarise(str(program), timelines, probes)
    result.traced = source is not None
    return result, profile


def _io_source(experiment: Experiment, folder: Path, remarks: Remarks) -> IoSource | None:
    if not experiment.with_io:
        return None
    planned = dry_run(experiment.command, flag_layer(_SETTINGS), experiment.options(), remarks)
    if planned.plan.facts.build.is_nightly:
        remarks.note("Firefox marks its own I/O. That slows the run, and gives no byte counts.")
        return "markers"
    strace.require(folder / "trial", experiment.timeout)
    remarks.note(
        "I/O is traced with strace, which slows the run: compare only with other --io runs."
    )
    return "strace"


class _TimedLaunch:
    def __init__(
        self, experiment: Experiment, source: IoSource | None, folder: Path, remarks: Remarks
    ) -> None:
        self._experiment, self._source, self._remarks = experiment, source, remarks
        self._trace = folder / "strace.log"
        self._saved = folder / "profile.json"
        self._scratch = ""

    def record(self, check: Callable[[], None]) -> Profile:
        began = time.time()
        with self._launched() as launched:
            try:
                await_end_of_launch(launched, began, self._experiment.linger, check)
                launched.backend().quit()
            except EndedEarly:  # it may have quit by itself, and cleanly
                pass
            if launched.firefox and launched.firefox.is_alive():
                raise ProfctlError(
                    f"{launched.program} did not quit when asked, so it was killed.",
                    "Try again with a longer --timeout.",
                )
            wait_for(lambda: launched.child.poll() is not None, _GRACE)
            status = launched.child.poll()  # before profctl kills anything
            _end_family(launched)
            _require_success(launched, status, began)
            self._scratch = launched.startup.scratch
            launched.finish(Saving(self._saved, force=True, symbols=False))
        return files.load(self._saved, self._remarks)

    def timeline(self, profile: Profile, probes: Sequence[Probe], with_io: bool) -> LaunchTimeline:
        with_markers = with_io and self._source == "markers"
        timeline = from_profile(profile, probes, with_markers, self._remarks)
        if with_io and self._source == "strace":
            with self._trace.open(encoding="ascii", errors="backslashreplace") as lines:
                zero = profile.epoch_ms + timeline.zero_ms
                timeline.io = strace.parse(lines, zero, main_threads(profile))
            timeline.io_source = "strace"
        if with_io and self._source and not timeline.io:
            self._remarks.warn("No file I/O was recorded.")
        real = StartupState(os.path.realpath(self._scratch))
        # These are written because of profctl, or of how its caller redirected it.
        own = {str(real.shutdown_file), *map(os.path.realpath, ("/dev/stdout", "/dev/stderr"))}
        timeline.io = [event for event in timeline.io if event.file not in own]
        for event in timeline.io:
            event.file = event.file.replace(str(real.throwaway_profile), PROFILE_FOLDER)
        return timeline

    @contextmanager
    def _launched(self) -> Iterator[Launch]:
        """However it ends, no process, folder or recording is left."""
        experiment, remarks = self._experiment, Remarks()
        flags = flag_layer(_WITH_MARKER_IO if self._source == "markers" else _SETTINGS)
        prefix = strace.command(self._trace) if self._source == "strace" else ()
        options = replace(experiment.options(), prefix=prefix)
        launched = launch(experiment.command, flags, options, remarks, experiment.timeout)
        try:
            yield launched
        except BaseException:
            _end_family(launched)
            with (
                suppress(NotRecording),
                opened(launched.recording.claim, remarks, experiment.timeout) as recording,
            ):
                stop.discard(recording, remarks, experiment.timeout)
            shutil.rmtree(launched.startup.scratch, ignore_errors=True)
            raise
        finally:
            for note in remarks.notes:
                self._remarks.note(note)
            for warning in remarks.warnings:
                self._remarks.warn(warning)


def _require_success(launched: Launch, status: int | None, began: float) -> None:
    """A Firefox that fails to start still writes a profile, which has only the first probes."""
    if not launched.startup.shutdown_file.exists():
        problem = "and saved no profile"
    elif not has_restored(launched.startup.throwaway_profile, began):
        problem = "before it had opened a window"
    elif status:
        problem = "with a failure as it quit"
    else:
        return
    raise ProfctlError(
        f"{launched.program} ended (status {launched.child.returncode}) {problem}.",
        "Its own messages are above. Without a display, add --headless.",
    )


def _end_family(launched: Launch) -> None:
    """Whatever is left of the launch. A tracer goes last, and by itself, so its log is whole."""
    if not launched.startup.throwaway:
        return  # a wrapper opened another profile, which may be the user's own

    def is_over(spared: int | None) -> bool:
        launched.child.poll()
        family = launched.family()
        for process in family:
            if process.pid != spared:
                process.kill()
        return not family

    if launched.firefox:  # a wrapper such as xvfb-run then gets a moment to clean up
        launched.firefox.kill()
        wait_for(lambda: launched.child.poll() is not None, _GRACE)
    if not wait_for(lambda: is_over(launched.child.pid), _GRACE):
        wait_for(lambda: is_over(None), launched.timeout)
    launched.child.kill()
    launched.child.wait()
