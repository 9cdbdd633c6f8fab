"""Applies a thread filter to a profile."""

from profctl.formats.gecko.document import Profile, Thread
from profctl.profile import provenance
from profctl.settings.settings import Settings
from profctl.settings.threads import MAIN_THREAD

_ALL_REGISTERED = {"samplingallthreads", "markersallthreads", "cpuallthreads"}


def is_main(thread: Thread) -> bool:
    return thread.name == MAIN_THREAD or thread.tid == thread.pid


def keep_matching(profile: Profile, settings: Settings, keep_first_main: bool) -> None:
    """Leaves the threads that match, and the main thread of each process with a match.

    The viewer cannot open a profile without threads, so the first main thread is the least.
    """
    thread_filter = settings.thread_filter
    beside_firefox = not all(thread.from_sampler for thread in profile.all_threads())
    missing = provenance.read(profile).missing_processes

    def matches(thread: Thread) -> bool:
        # The sampler calls every main thread GeckoMain, a crash helper's too.
        is_helper = beside_firefox and thread.from_sampler and thread.pid not in missing
        if is_helper and thread.name == MAIN_THREAD:
            return "unregisteredthreads" in settings.features or thread_filter.matches(
                "", thread.pid
            )
        if thread_filter.matches(thread.name, thread.pid):
            return True
        if thread.from_sampler:  # which chose by the kernel's cut names
            return "unregisteredthreads" in settings.features or not is_main(thread)
        return not _ALL_REGISTERED.isdisjoint(settings.features)

    nothing_matches = not any(map(matches, profile.all_threads()))
    for process in profile.walk():
        has_match = any(map(matches, process.threads))
        keeps_main = has_match or (process is profile and (keep_first_main or nothing_matches))
        process.threads = [t for t in process.threads if matches(t) or (keeps_main and is_main(t))]
    _drop_empty(profile)


def _drop_empty(process: Profile) -> None:
    for child in process.processes:
        _drop_empty(child)
    process.processes = [child for child in process.processes if child.threads or child.processes]
