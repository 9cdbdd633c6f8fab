"""Says which thread filters matched nothing, and what was probably meant."""

import sys
from collections.abc import Collection, Iterable

from profctl.android.apps import App
from profctl.recording.state import RecordingState, StoredRecording
from profctl.remarks import Remarks
from profctl.settings.settings import Settings
from profctl.settings.threads import MAIN_THREAD, UNREGISTERED_FEATURE, ThreadFilter, known_threads
from profctl.system.process import OsProcess
from profctl.text import nearest

_STARTUP_SECONDS = 120  # Glean starts when the launch has gone quiet


def _is_checked_at_start(state: RecordingState) -> bool:
    is_launch = state.backend_states.sampler.launching
    is_local = isinstance(state.target, OsProcess) and "sampler" in state.backends
    return state.threads_typed and is_local and not is_launch


def remark_at_start(recording: StoredRecording, remarks: Remarks) -> None:
    """While a typo costs nothing yet."""
    state, target = recording.state, recording.state.target
    settings = recording.settings if state.threads_typed else None
    if settings and "sampler" in state.backends and isinstance(target, OsProcess):
        main = [MAIN_THREAD] if state.backend_states.sampler.gecko else []
        threads = {
            (name, process.pid)
            for process in (target, *target.descendants())
            for name in (*process.thread_names().values(), *main)
        }
        remark_on_unmatched(settings, threads, (), remarks, " yet", state)


def remark_on_unmatched(
    settings: Settings,
    threads: Collection[tuple[str, int]],
    other_names: Iterable[str],
    remarks: Remarks,
    when: str = "",
    state: RecordingState | None = None,
) -> None:
    """`threads` has each name, maybe cut by the kernel, with its PID."""
    patterns = settings.threads
    unmatched = [
        pattern
        for pattern in patterns
        if not any(ThreadFilter([pattern]).matches_os_name(*thread) for thread in threads)
    ]
    if state and not state.threads_typed and len(unmatched) < len(patterns):
        return  # a preset lists threads that may or may not turn up
    restore = ThreadFilter(()).full_name
    names = {restore(name) for name in (*other_names, *(name for name, _ in threads))}
    for pattern in unmatched:
        if state and not _sees_unregistered(state) and known_threads().is_unregistered(pattern):
            continue  # it may well have run, and the plan has said why it has no track
        if pattern.lower() in known_threads().startup_only:
            was_said = state and not when and _is_checked_at_start(state)
            say = remarks.repeat if was_said else remarks.note
            say(_about_startup_thread(pattern, state))
            continue
        close = nearest(pattern, names, count=3, cutoff=0.5)
        hint = "`profctl threads` lists them." if sys.platform == "linux" else ""
        if close:
            hint = f"Nearest: {', '.join(close)}."
        remarks.warn(f"No thread matches '{pattern}'{when}. {hint}".strip())


def _sees_unregistered(state: RecordingState) -> bool:
    features = (state.backend_states.firefox.configuration or {}).get("features", ())
    return bool(state.backend_states.sampler.engine) or UNREGISTERED_FEATURE in features


def _about_startup_thread(name: str, state: RecordingState | None) -> str:
    target = state.target if state else None
    if state and state.backend_states.sampler.launching and not state.backend_states.sampler.engine:
        return (
            f"Firefox did not see {name}. Glean may not have started yet, so record for longer. "
            "Firefox also misses a thread that it finds before the thread has named itself."
        )
    if state and state.backend_states.sampler.launching:
        return (
            f"{name} never came. Firefox starts Glean once its launch has gone quiet and the user "
            "has seen its terms of use, so record for longer, or accept those first."
        )
    is_young = (
        isinstance(target, OsProcess) and target.is_alive() and target.age() < _STARTUP_SECONDS
    )
    now = "is not running now: it may be yet to come" if is_young else "has already finished"
    launch = "--fresh-profile -- firefox"
    if isinstance(target, App):
        launch = f"--android {target.package}"
    return (
        f"{name} runs only during startup, and {now}. "
        f"To catch it: `profctl run --threads {name} {launch}`"
    )
