"""Who will record what: a pure function of the settings and the facts."""

import logging
from dataclasses import dataclass, field, replace
from typing import Any

from profctl.errors import ProfctlError
from profctl.recording.backends.firefox import configuration
from profctl.recording.backends.registry import BACKENDS
from profctl.recording.facts import Facts
from profctl.remarks import Remarks
from profctl.sampler import control
from profctl.settings.catalogue import catalogue
from profctl.settings.resolve import Resolved
from profctl.settings.settings import Settings
from profctl.settings.threads import UNREGISTERED_FEATURE, known_threads

_log = logging.getLogger(__name__)


@dataclass
class Plan:
    facts: Facts
    resolved: Resolved
    firefox: str | None = None  # the backend that drives Firefox's profiler
    engine: str | None = None  # the sampler's
    uses_markers: bool = False  # Firefox reports the unregistered threads, as no sampler can
    not_honoured: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def settings(self) -> Settings:
        return self.resolved.settings

    @property
    def firefox_settings(self) -> Settings:
        """What Firefox is given."""
        settings = self.settings
        if not self.uses_markers:
            return settings
        return settings.model_copy(update={"features": settings.features | {UNREGISTERED_FEATURE}})

    @property
    def backends(self) -> list[str]:
        return [name for name in (self.firefox, self.engine and self.facts.sampler) if name]

    @property
    def configuration(self) -> dict[str, Any] | None:
        """What the saved `meta.configuration` will be, where profctl decides it."""
        exact = self.firefox not in (None, "signal")
        return configuration(self.firefox_settings, self.facts.build) if exact else None

    @property
    def needs_sampler(self) -> bool:
        """Whether there may be threads that only it records."""
        only_default = set(self.settings.threads) <= set(known_threads().default)
        return (
            not (self.firefox and only_default) or "unregisteredthreads" in self.settings.features
        )

    def fall_back(self, cause: str, fix: str, was_ancestor: bool) -> bool:
        """The engine failed as it started. Returns whether `auto` has another."""
        lost = {self.engine, "ptrace"} if was_ancestor else {self.engine}  # no other can be one
        engines = [
            replace(each, allowed=False, cause=cause, fix=fix, needs_sudo=False)
            if each.engine in lost
            else each
            for each in self.facts.engines
        ]
        if self.settings.sampler != "auto" or not any(each.allowed for each in engines):
            return False
        self.facts, self.notes = replace(self.facts, engines=engines), []
        _choose_engine(self)
        return True

    def go_without_sampler(self, why: str) -> None:
        """Has Firefox report the CPU time of the threads that it does not record, if it can."""
        self.engine = None
        unseen = ", ".join(unregistered_wanted(self.settings))
        if not self.firefox or not (unseen or _names_unknown_thread(self.resolved)):
            return
        build = self.facts.build
        has_feature = UNREGISTERED_FEATURE in build.bits and not build.lacks(UNREGISTERED_FEATURE)
        is_possible = has_feature and UNREGISTERED_FEATURE not in self.resolved.refused_features
        if is_possible and self.firefox != "signal":
            self.uses_markers = True
            subject = unseen or "threads that it does not record"
            self.notes.append(
                f"Firefox reports the CPU time of {subject}, with no stacks, by the feature "
                f"{UNREGISTERED_FEATURE}. {why}".strip()
            )
        elif is_possible and unseen:
            obstacle = self.facts.obstacles.get("devtools")
            fix = obstacle.fix if obstacle else "Leave out --backend."
            self.not_honoured.append(
                f"A signal gives no track to {unseen}; DevTools would give their CPU time. {fix}"
            )
        elif unseen:
            self.not_honoured.append(f"Firefox gives no track to {unseen}. {why}".strip())

    def announce(self, remarks: Remarks, strict: bool) -> None:
        if any(self.notes):  # they are all about how it records
            remarks.note(" ".join(filter(None, self.notes)))
        if strict and self.not_honoured:
            raise ProfctlError(
                f"--strict: {' '.join(self.not_honoured)}",
                "Nothing is recording. Change the settings, or see `profctl doctor`.",
            )
        for sentence in self.not_honoured:
            remarks.warn(sentence)


def make_plan(resolved: Resolved, facts: Facts) -> Plan:
    plan = Plan(facts, resolved)
    _choose_firefox_backend(plan)
    _choose_engine(plan)
    for name, obstacle in facts.obstacles.items():
        _log.debug("The %s backend: %s", name, obstacle or "usable")
    for access in facts.engines:
        _log.debug("The %s engine: %s", access.engine, "usable" if access.allowed else access.cause)
    _log.debug("Chose backends %s and engine %s for %s", plan.backends, plan.engine, facts.label)
    if plan.firefox:
        plan.not_honoured[:0] = BACKENDS[plan.firefox].limits(plan.settings, facts.build)
    elif plan.engine:
        _drop_what_only_firefox_records(plan)
    else:
        causes = [each.cause for each in facts.obstacles.values() if each]
        devtools = facts.obstacles.get("devtools")
        why = "The sampler is off." if plan.settings.sampler == "off" else facts.engines[0].cause
        raise ProfctlError(
            " ".join([f"Nothing can record {facts.label}.", *causes, why]),
            f"{devtools.fix if devtools else ''} `profctl doctor` lists the fixes.".strip(),
        )
    if plan.settings.logs and not facts.launching:
        plan.not_honoured.append("Logs can be turned on only at launch, with `profctl run`.")
    return plan


def _choose_firefox_backend(plan: Plan) -> None:
    choice, obstacles = plan.resolved.backend, plan.facts.obstacles
    if choice == "sampler":
        return
    if choice != "auto" and (choice, *obstacles) != ("devtools", "adb"):
        if choice not in obstacles:
            raise ProfctlError(
                f"The {choice} backend cannot record {plan.facts.label}.", "Leave out --backend."
            )
        if obstacle := obstacles[choice]:
            raise obstacle
        plan.firefox = choice
        return
    plan.firefox = next((name for name, why in obstacles.items() if why is None), None)
    if plan.firefox == "signal":
        if BACKENDS["signal"].limits(plan.settings, plan.facts.build):  # else nothing is lost
            plan.notes.append(f"Using signals. {obstacles['devtools']}")
    elif plan.firefox is None and obstacles:
        reasons = " ".join(str(each) for each in reversed(obstacles.values()))
        plan.not_honoured.append(f"The sampler records alone. {reasons}")
    elif plan.firefox is None:
        plan.notes.append(f"{plan.facts.label} is not Firefox, so the sampler records alone.")


def _choose_engine(plan: Plan) -> None:
    settings, engines = plan.settings, plan.facts.engines
    wanted = [each for each in engines if settings.sampler in ("auto", each.engine)]
    chosen = next((each for each in wanted if each.allowed), None)
    if chosen is None:
        if settings.sampler not in ("auto", "off"):
            if wanted:
                raise ProfctlError(wanted[0].cause, wanted[0].fix)
            cause = f"The {settings.sampler} sampler cannot record {plan.facts.label}."
            raise ProfctlError(cause, "Leave out --sampler.")
        plan.go_without_sampler(wanted[0].cause if wanted else "The sampler is off.")
        return
    plan.engine = chosen.engine
    suggest_sudo = plan.facts.suggest_sudo
    said = []  # one note: which engine, why, what it lacks, and how to get that
    if chosen is not wanted[0]:
        fix = "" if suggest_sudo and wanted[0].needs_sudo else wanted[0].fix
        said += [f"The sampler uses {chosen.engine}.", wanted[0].cause, fix]
    takes_stacks = "nostacksampling" not in settings.features
    if plan.needs_sampler:
        machine = plan.facts.build.platform.architecture
        if plan.facts.sampler == "sampler":
            plan.not_honoured += control.limits(settings, chosen.engine, machine)
        if chosen.caveat and takes_stacks:
            plan.not_honoured.append(chosen.caveat)
        is_partial = chosen.lacks or (chosen.engine == "procfs" and chosen is not wanted[0])
        if is_partial and takes_stacks:
            said.append(chosen.lacks)
            if suggest_sudo:
                chose_polling = settings.sampler in ("ptrace", "procfs")
                flags = "--sampler perf --sudo" if chose_polling else "--sudo"
                said.append(f"For all stacks, record with `{flags}`.")
    if any(said):
        plan.notes.append(" ".join(filter(None, said)))


def unregistered_wanted(settings: Settings) -> list[str]:
    if "unregisteredthreads" in settings.features:
        return ["unregistered threads"]
    return list(filter(known_threads().is_unregistered, settings.threads))


def _names_unknown_thread(resolved: Resolved) -> bool:
    """Whether the user typed a filter that no thread is known to register under, such as `*`."""
    names = [name.lower() for name in known_threads().all]
    patterns = [each.lower() for each in resolved.settings.threads]
    is_unknown = [not any(each in name or name in each for name in names) for each in patterns]
    return resolved.threads_typed and any(is_unknown)


def _drop_what_only_firefox_records(plan: Plan) -> None:
    features, build = plan.settings.features, plan.facts.build
    kept = features & {name for name, feature in catalogue().items() if feature.sampler}
    lacking = features - kept
    if not plan.facts.is_gecko or plan.resolved.backend == "sampler":
        lacking -= build.default_features - plan.resolved.typed_features  # nobody expects those
    if lacking:
        plan.not_honoured.append(f"The sampler cannot record {', '.join(sorted(lacking))}.")
    settings = plan.settings.model_copy(update={"features": kept})
    plan.resolved = replace(plan.resolved, settings=settings)
