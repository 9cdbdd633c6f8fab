"""Applies a thread filter to a profile."""

from profctl.profile.model import Profile, Thread
from profctl.settings.settings import Settings
from profctl.settings.threads import MAIN_THREAD, records_all
from profctl.system.gecko_children import TERMINATED_KINDS


def keep_matching(profile: Profile, settings: Settings, keep_first_main: bool) -> None:
    """Leaves the threads that match, and the main thread of each process with a match.

    The viewer cannot open a profile without threads, so the first main thread is the least.
    """
    thread_filter = settings.thread_filter
    beside_firefox = any(thread.engine is None for thread in profile.threads)
    missing = profile.provenance.missing_processes if profile.provenance else []

    def matches(thread: Thread) -> bool:
        # The sampler calls every main thread GeckoMain, a crash helper's too.
        stands_in = thread.pid in missing or thread.process.kind in TERMINATED_KINDS
        is_helper = beside_firefox and thread.engine and not stands_in
        if is_helper and thread.name == MAIN_THREAD:
            return "unregisteredthreads" in settings.features or thread_filter.matches(
                "", thread.pid
            )
        if thread_filter.matches(thread.name, thread.pid):
            return True
        if thread.engine:  # which chose by the kernel's cut names
            return "unregisteredthreads" in settings.features or not thread.is_main
        return records_all(settings.features)

    nothing_matches = not any(map(matches, profile.threads))
    parent = profile.processes[0]
    for process in profile.processes:
        has_match = any(map(matches, process.threads))
        keeps_main = has_match or (process is parent and (keep_first_main or nothing_matches))
        process.threads = [t for t in process.threads if matches(t) or (keeps_main and t.is_main)]
    profile.processes = [each for each in profile.processes if each.threads or each is parent]
