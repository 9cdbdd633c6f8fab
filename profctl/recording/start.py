"""Beginning a recording of something that is already running.

`prepare` makes a plan and changes nothing. `start` then locks the target's folder, deals with any
earlier recording, saves the new state, and starts Firefox's backend and the sampler. The state is
saved before anything starts, so that `stop` can clean up after a `start` that was killed.
"""

import shutil
from dataclasses import dataclass, replace
from typing import Any

from profctl.android.apps import App
from profctl.errors import ProfctlError
from profctl.recording import adoption, unmatched
from profctl.recording.assembly import NothingRecorded, Saving
from profctl.recording.backends.base import Target
from profctl.recording.backends.devtools import STOP_OR_RESTART, Unreachable
from profctl.recording.backends.firefox import differences
from profctl.recording.backends.sampler import SamplerBackend
from profctl.recording.backends.startup import variables
from profctl.recording.backends.states import AppLaunch, SamplerState
from profctl.recording.facts import build_of, survey, survey_android
from profctl.recording.plan import Plan, make_plan
from profctl.recording.state import Claim, RecordingState, StoredRecording, exclusive, folder_for
from profctl.recording.stop import discard, finish
from profctl.recording.targets import require_running
from profctl.remarks import Remarks
from profctl.settings.layers import Layer
from profctl.settings.resolve import resolve
from profctl.system.launcher import Launcher


@dataclass(frozen=True)
class Started:
    plan: Plan
    claim: Claim
    configuration: dict[str, Any] | None  # read back from Firefox, where it can be


def prepare(
    target: Target,
    flags: Layer,
    remarks: Remarks,
    timeout: float,
    launch: AppLaunch | None = None,
    all_day: bool = False,
) -> Plan:
    """Changes nothing."""
    build, is_gecko = build_of(target, remarks, timeout)
    resolved = resolve(flags, build, remarks, is_gecko)
    if isinstance(target, App):
        facts = survey_android(target, build, bool(launch), timeout)
        plan = make_plan(resolved, facts)
        if plan.needs_sampler and "nostacksampling" not in plan.settings.features:
            return plan
        return make_plan(resolved, replace(facts, engines=facts.engines[1:]))  # spare the device
    facts = survey(target, build, flags, resolved.backend == "devtools")
    return make_plan(resolved, replace(facts, suggest_sudo=False) if all_day else facts)


def start(
    target: Target,
    flags: Layer,
    remarks: Remarks,
    timeout: float,
    strict: bool = False,
    restart: Saving | bool = False,  # a `Saving` says whether to scrub the earlier one
    launch: AppLaunch | None = None,
    all_day: bool = False,
    given_pid: int | None = None,  # the one that led to `target`
) -> Started:
    plan = prepare(target, flags, remarks, timeout, launch, all_day)
    plan.facts = replace(plan.facts, given_pid=given_pid)
    require_running(target)
    with exclusive(folder_for(target), timeout) as earlier:
        if restart:
            plan.announce(remarks, strict)  # a refusal must come before the old one is ended
        _end_earlier(earlier or adoption.adopt(target, timeout), restart, remarks, timeout)
        try:
            return _begin(target, plan, remarks, timeout, strict, launch, all_day)
        except Unreachable as error:
            if plan.resolved.backend != "auto" or plan.firefox != "devtools":
                raise
            obstacles = plan.facts.obstacles | {"devtools": error}
            plan = make_plan(plan.resolved, replace(plan.facts, obstacles=obstacles))
            return _begin(target, plan, remarks, timeout, strict, launch, all_day)


def _end_earlier(
    earlier: StoredRecording | None, restart: Saving | bool, remarks: Remarks, timeout: float
) -> None:
    if earlier is None:
        return
    # A `start` that was killed leaves a state, but may have begun nothing.
    never_began = earlier.state.phase == "starting" and not adoption.is_active(earlier, timeout)
    if earlier.state.phase == "saved" or never_began:
        discard(earlier, remarks, timeout)
        if earlier.folder.exists():
            raise ProfctlError("An earlier recording is not tidied up yet.", "Run `profctl stop`.")
        _end_earlier(adoption.adopt(earlier.state.target, timeout), restart, remarks, timeout)
    elif not restart:
        raise ProfctlError(f"{earlier.state.label} is already being recorded.", STOP_OR_RESTART)
    elif earlier.state.backend_states.startup.throwaway:
        raise ProfctlError(
            "This Firefox is on a throwaway profile, and closes when its recording ends.",
            "End that `profctl run`, and launch it again with the new settings.",
        )
    else:
        saving = Saving(scrub_keeps=restart.scrub_keeps if isinstance(restart, Saving) else None)
        saving.check()
        try:
            saved = finish(earlier, saving, remarks, timeout)
            remarks.note(f"The earlier recording is saved as {saved.path}.")
        except NothingRecorded as error:
            remarks.note(error.cause)


def new_recording(target: Target, plan: Plan) -> StoredRecording:
    facts = plan.facts
    state = RecordingState(
        target,
        facts.label,
        plan.backends,
        plan.settings.model_dump(mode="json"),
        list(plan.not_honoured),
        threads_typed=plan.resolved.threads_typed,
        product=facts.product,
        given_pid=facts.given_pid,
    )
    states = state.backend_states
    states.firefox.configuration = plan.configuration
    states.firefox.outer_ids = dict(facts.outer_ids)
    states.sampler = SamplerState(
        plan.engine, facts.is_gecko, bool(plan.firefox), facts.launching, facts.sudo
    )
    recording = StoredRecording.new(state)
    try:
        recording.save()
    except (OSError, ProfctlError):
        recording.remove()
        raise
    return recording


def _begin(
    target: Target,
    plan: Plan,
    remarks: Remarks,
    timeout: float,
    strict: bool,
    launch: AppLaunch | None,
    all_day: bool,
) -> Started:
    plan.announce(remarks, strict)
    # An app's binary cannot be asked for its table, so features go by name.
    assumed = replace(plan.facts.build, source="assumed")
    launch = launch and AppLaunch(launch.url, variables(plan.firefox_settings, assumed))
    recording = new_recording(target, plan)
    states = recording.state.backend_states
    states.adb.launch = launch
    states.sampler.mains_only = all_day and not plan.needs_sampler
    # A save would delay the quit, and `watch` has no use for it.
    states.devtools.saves_on_quit = plan.firefox == "devtools" and not all_day
    try:
        firefox = recording.backend(plan.firefox, remarks, timeout) if plan.firefox else None
        # The sampler is first, so that the kernel's record covers all of Firefox's samples.
        if plan.facts.sampler == SamplerBackend.name:
            start_sampler(recording, plan, remarks, timeout)
        if firefox:
            firefox.start(plan.settings)
        if plan.facts.sampler != SamplerBackend.name:  # on a device, Firefox's start launches it
            start_sampler(recording, plan, remarks, timeout)
        configuration = firefox.confirm().configuration if firefox else None
        if plan.configuration and configuration:
            plan.not_honoured += differences(plan.configuration, configuration)
        if strict and plan.not_honoured:  # what only starting could show
            for backend in recording.backends(remarks, timeout):
                backend.halt()
            states.firefox.start_sent = None
        plan.announce(remarks, strict)
    except (ProfctlError, OSError, KeyboardInterrupt):
        if not (states.firefox.start_sent and target.is_alive()):
            discard(recording, remarks, timeout)
        raise
    recording.state.phase, recording.state.not_honoured = "recording", plan.not_honoured
    recording.save()
    unmatched.remark_at_start(recording, remarks)
    return Started(plan, recording.claim, configuration)


def start_sampler(
    recording: StoredRecording,
    plan: Plan,
    remarks: Remarks,
    timeout: float,
    launcher: Launcher | None = None,
) -> None:
    """Its failure never costs Firefox's part. `auto` goes on to the next engine."""
    if not plan.engine:
        return
    sampler, state = recording.backend(plan.backends[-1], remarks, timeout), recording.state
    assert isinstance(sampler, SamplerBackend)
    is_ancestor = bool(launcher and launcher.has_ancestor)
    try:
        sampler.start(plan.settings, launcher)
    except (ProfctlError, OSError) as error:
        # A subclass, such as a timeout, is not the engine's fault, so the next would fail too.
        if type(error) is ProfctlError and plan.fall_back(error.cause, error.fix, is_ancestor):
            sampler.release()
            shutil.rmtree(sampler.spool)
            plan.announce(remarks, strict=False)
            state.backend_states.sampler.engine = plan.engine
            state.not_honoured = list(plan.not_honoured)
            recording.save()
            start_sampler(recording, plan, remarks, timeout)
            return
        if not plan.firefox:
            raise
        sampler.release()
        sentence = f"The sampler did not start, so only Firefox records. {error}"
        remarks.warn(sentence)
        plan.engine = state.backend_states.sampler.engine = None
        if plan.firefox == "devtools":  # which has yet to start, so its features can still change
            plan.go_without_sampler("")
            state.backend_states.firefox.configuration = plan.configuration
        plan.not_honoured.append(sentence)
        state.backends = plan.backends
        state.not_honoured.append(sentence)
