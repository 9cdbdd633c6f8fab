"""Says which thread filters matched nothing, and what was probably meant."""

from collections.abc import Collection, Iterable

from profctl.host.process import Process
from profctl.model.settings import Settings
from profctl.model.threads import MAIN_THREAD, ThreadFilter, known_threads
from profctl.recording.plan import Plan
from profctl.remarks import Remarks
from profctl.text import nearest


def live_threads(target: Process, is_gecko: bool) -> set[tuple[str, int]]:
    """Each name as the kernel has it, with its process as that process knows itself."""
    return {
        (name, process.inner_pid())
        for process in (target, *target.descendants())
        for name in (*process.thread_names().values(), *[MAIN_THREAD] * is_gecko)
    }


def remark_on_live_threads(target: object, plan: Plan, remarks: Remarks) -> None:
    """At the start, while a typo costs nothing yet."""
    if plan.engine and isinstance(target, Process) and plan.resolved.threads_typed:
        threads = live_threads(target, plan.facts.is_gecko)
        remark_on_unmatched(plan.settings, threads, (), remarks, " yet")


def remark_on_unmatched(
    settings: Settings,
    threads: Collection[tuple[str, int]],
    other_names: Iterable[str],
    remarks: Remarks,
    when: str = "",
    typed: bool = True,
    launched: bool = False,
) -> None:
    unmatched = [
        pattern
        for pattern in settings.threads
        if not any(ThreadFilter([pattern]).matches_os_name(*thread) for thread in threads)
    ]
    if not typed and len(unmatched) < len(settings.threads):
        return  # a preset lists threads that may or may not turn up
    restore = ThreadFilter(()).full_name
    names = {restore(name) for name in (*other_names, *(name for name, _ in threads))}
    for pattern in unmatched:
        if pattern.lower() in known_threads().startup_only and not launched:
            remarks.note(
                f"{pattern} runs only during startup, and has already finished. To catch it: "
                f"profctl run --threads {pattern} -- firefox"
            )
            continue
        close = nearest(pattern, names, count=3, cutoff=0.5)
        hint = f"Nearest: {', '.join(close)}." if close else "`profctl threads` lists them."
        remarks.warn(f"No thread matches '{pattern}'{when}. {hint}")
