"""The settings of a recording that goes on all day."""

from dataclasses import replace

from profctl.errors import BadInput, ProfctlError
from profctl.recording.backends.firefox import with_main_threads
from profctl.recording.plan import Plan
from profctl.recording.start import prepare
from profctl.remarks import Remarks
from profctl.sampler.triggers import Trigger
from profctl.settings.layers import Layer
from profctl.settings.resolve import DEFAULT
from profctl.system.process import OsProcess

# Firefox's main thread stands still while it saves its buffer, so that is the smallest there is.
_DEFAULTS = {"interval": "10ms", "buffer": "128MiB"}


def settings_for(target: OsProcess, flags: Layer, remarks: Remarks, timeout: float) -> Layer:
    plan = prepare(target, flags, remarks, timeout)
    if plan.settings.sampler == "off":
        raise BadInput("The sampler is off, and it is what watches.", "Choose --sampler auto.")
    require_sampler(plan)
    values = dict(flags.values)
    if plan.firefox != "signal":  # which has no say in them
        values |= {k: v for k, v in _DEFAULTS.items() if plan.resolved.origins[k] == DEFAULT}
    threads = list(plan.settings.threads)
    if plan.facts.is_gecko and with_main_threads(threads) != threads:
        values["threads"] = with_main_threads(threads)
    elif not plan.facts.is_gecko and "*" not in threads:
        values["threads"] = [*threads, target.thread_names().get(target.pid, "*")]
    return replace(flags, values=values)


def require_sampler(plan: Plan) -> None:
    if not plan.engine:
        raise ProfctlError("Watching needs profctl's sampler.", "See `profctl doctor`.")


def blind_spot(plan: Plan, triggers: list[Trigger]) -> str:
    """Reading another process's stack takes the same right as ptrace."""
    may_read = any(each.allowed for each in plan.facts.engines if each.engine == "ptrace")
    if may_read or all(each.kind != "stall" for each in triggers):
        return ""
    return (
        "profctl may not read the target's stacks, so it may miss a blocked thread, and a hang "
        "that never ends may get no stack. Add --sudo."
    )
