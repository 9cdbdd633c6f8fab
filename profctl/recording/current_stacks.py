"""Where each thread is right now: the last stacks of a very short recording by the sampler."""

import tempfile
from pathlib import Path
from typing import NamedTuple

from profctl.errors import ProfctlError
from profctl.formats.files import load
from profctl.profile.model import Thread
from profctl.profile.samples import ALL_TIME, ASLEEP
from profctl.profile.stacks import ROOT, STACKLESS, Function
from profctl.recording.start import prepare
from profctl.remarks import Remarks
from profctl.sampler import control
from profctl.settings.layers import flag_layer
from profctl.symbols.resolver import Resolver
from profctl.system.process import OsProcess
from profctl.system.waiting import wait_for
from profctl.transform.naming import name_frames

_SECONDS = 0.2


class CurrentStack(NamedTuple):
    stack: list[Function]  # from the top down; empty if none was seen
    waits_for: str


def current_stacks(
    target: OsProcess, threads: tuple[str, ...], sudo: bool, remarks: Remarks, timeout: float
) -> dict[int, CurrentStack]:
    """By thread id. It needs nothing of the target, and leaves any recording of it alone."""
    values = {"backend": "sampler", "threads": threads or "*", "interval": "10ms", "sudo": sudo}
    plan = prepare(target, flag_layer(values), Remarks(), timeout)
    access = next(each for each in plan.facts.engines if each.allowed)
    if access.engine == "procfs":
        raise ProfctlError(plan.facts.engines[1].cause, plan.facts.engines[1].fix)
    if access.caveat:
        remarks.warn(access.caveat)
    with tempfile.TemporaryDirectory(prefix="profctl-") as name:
        folder, features = Path(name), frozenset({"stackwalk"})
        settings = plan.settings.model_copy(update={"features": features})
        try:
            control.start(
                folder,
                target.pid,
                settings,
                engine=access.engine,
                gecko=plan.facts.is_gecko,
                beside_firefox=False,
                sudo=plan.facts.sudo,
                seconds=_SECONDS,
                timeout=timeout,
            )
            wait_for(lambda: not control.is_running(folder), timeout)
        finally:
            control.stop(folder, timeout)
        profile = load(folder, remarks, "spool")
    root = target.reach("/")
    roots = [] if root == Path("/") else [root]
    name_frames(profile, Resolver(remarks, (), roots))
    return {thread.os_ids[0]: _last_stack(thread) for thread in profile.threads}


def _last_stack(thread: Thread) -> CurrentStack:
    stacks = thread.stacks
    for *_, state, stack, _ in reversed(list(thread.samples(ALL_TIME))):
        if stacks.top(stack).function not in (ROOT, *STACKLESS):
            functions = [each for each in stacks.upward(stack) if each != ROOT]
            return CurrentStack(functions, stacks.cause(stack).name if state in ASLEEP else "")
    return CurrentStack([], "")
