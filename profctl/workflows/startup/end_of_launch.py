"""Waits for Firefox to finish launching, without getting in its way.

A DevTools connection keeps the main thread busy, so none is made until the work is over.
"""

import json
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil

from profctl.errors import ProfctlError, TimedOut
from profctl.recording.launch import Launch
from profctl.settings.probes import END_OF_LAUNCH
from profctl.system.waiting import wait_for

_QUIET_SPELL, _QUIET_SHARE = 0.25, 0.15  # seconds, and of one CPU
_IDLE_TASKS = """async () => {
  try {
    const glue = ChromeUtils.importESModule("resource:///modules/BrowserGlue.sys.mjs");
    await glue.BrowserInitState.startupIdleTaskPromise;
  } catch {
    const browser = Services.wm.getMostRecentWindow("navigator:browser")?.gBrowserInit;
    await (browser?.idleTasksFinishedPromise ?? browser?.idleTasksFinished?.promise);
  }
}"""


class EndedEarly(Exception):
    """Firefox went before it was asked to."""


def await_end_of_launch(
    launched: Launch, began: float, linger: float, check: Callable[[], None]
) -> None:
    """`began` is a time before the launch. `check` raises if the user has had enough."""

    def until(condition: Callable[[], object], seconds: float) -> bool:
        def is_met() -> bool:
            check()
            if not launched.is_running():
                raise EndedEarly
            return bool(condition())

        return bool(wait_for(is_met, seconds))

    profile = launched.startup.throwaway_profile
    if not until(lambda: launched.firefox and has_restored(profile, began), launched.timeout):
        raise TimedOut(
            f"{launched.program} has not finished launching after {launched.timeout:g} s.",
            "Close any dialog that it shows, or try again with a longer --timeout.",
        )
    assert launched.firefox
    # What is put off takes less time than the launch did, but a page may never let Firefox rest.
    until(_quietness(launched.firefox.pid), time.time() - began)
    try:
        with launched.backend().connect() as console:
            console.call(_IDLE_TASKS)
    except TimedOut:
        launched.remarks.warn("Firefox had not finished its idle tasks when it was asked to quit.")
    except ProfctlError:
        until(lambda: False, 1)  # a Firefox on its way out is the better explanation
        raise
    until(lambda: False, linger)


def has_restored(profile: Path, began: float) -> bool:
    """Firefox notes its phases for crash detection. A copied profile has the last launch's."""
    file = profile / "sessionCheckpoints.json"
    with suppress(OSError, ValueError):
        return file.stat().st_mtime >= began and END_OF_LAUNCH in json.loads(file.read_bytes())
    return False


def _quietness(pid: int) -> Callable[[], bool]:
    """A condition that holds once the process has used little CPU for a spell."""
    since, used = 0.0, float("-inf")

    def is_quiet() -> bool:
        nonlocal since, used
        if (spell := time.monotonic() - since) < _QUIET_SPELL:
            return False
        with suppress(psutil.Error):
            since, before, used = time.monotonic(), used, sum(psutil.Process(pid).cpu_times()[:2])
            return used - before < spell * _QUIET_SHARE
        return False

    return is_quiet
