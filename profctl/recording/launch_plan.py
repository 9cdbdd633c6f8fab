"""Everything about a launch that can be decided, or refused, beforehand."""

import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from profctl.errors import BadInput, ProfctlError
from profctl.firefox.prefs import PrefValue, unset_devtools_prefs
from profctl.firefox.profiles import names_a_profile, profile_for_launch, user_of
from profctl.firefox.program import Program, identify
from profctl.firefox.shared_folder import check_shared_dir
from profctl.recording.backends import startup
from profctl.recording.backends.signal import safety as signal_safety
from profctl.recording.facts import Facts, could_add_sudo
from profctl.recording.plan import Plan, make_plan
from profctl.remarks import Remarks
from profctl.sampler.control import check_access, needs_ancestor, uses_sudo
from profctl.settings.builds import installed_build, named_build, unknown_build
from profctl.settings.catalogue import Build, major_of
from profctl.settings.layers import Layer
from profctl.settings.resolve import DEFAULT, resolve
from profctl.system.owner import read_small_file


@dataclass(frozen=True)
class LaunchOptions:
    duration: float | None = None
    fresh_profile: bool = False
    template: Path | None = None  # a profile that the fresh one begins as a copy of
    prefs: Mapping[str, PrefValue] = field(default_factory=dict)  # for the fresh profile
    firefox: str | None = None  # the build behind a wrapper that cannot be read
    shared_dir: Path | None = None  # one that a sandboxed Firefox can see
    prefix: Sequence[str] = ()  # a tracer, say, that the command runs under
    stdout_is_taken: bool = False  # by a result that is parsed, so the program's goes to stderr
    tracks_orphans: bool = False  # for `Launch.left_behind`
    hidden_from_firefox: Sequence[str] = ()  # names of environment variables


@dataclass(frozen=True)
class LaunchPlan:
    plan: Plan
    variables: dict[str, str]
    has_server: bool


def identify_program(command: list[str], options: LaunchOptions) -> Program:
    program = identify(command, options.fresh_profile or options.firefox is not None)
    if options.prefs and not options.fresh_profile:
        raise BadInput("--pref would change your own Firefox profile.", "Add --fresh-profile.")
    if options.fresh_profile and names_a_profile(command[1:]):
        raise BadInput("--fresh-profile and Firefox's own flag both choose a profile.", "Keep one.")
    if options.shared_dir:
        check_shared_dir(options.shared_dir)
    return program


def has_ancestor(flags: Layer) -> bool:
    """Whether the sampler must be an ancestor of the program, to be allowed to read it."""
    return not uses_sudo(flags.sudo) and needs_ancestor()


def plan_launch(
    program: Program, flags: Layer, options: LaunchOptions, waiting_pid: int, remarks: Remarks
) -> LaunchPlan:
    build = _build(program, options, remarks)
    asked = resolve(flags, build, remarks, program.is_firefox)
    resolved = replace(asked, backend="auto", origins=asked.origins | {"backend": DEFAULT})
    obstacles: dict[str, ProfctlError | None] = {"startup": None} if program.is_firefox else {}
    sudo = uses_sudo(flags.sudo)
    engines = check_access(waiting_pid, sudo, has_ancestor(flags))
    facts = Facts(str(program), build, program.is_firefox, obstacles, engines, launching=True)
    facts = replace(facts, sudo=sudo, suggest_sudo=could_add_sudo(flags))
    plan = make_plan(resolved, facts)
    if asked.backend != "auto" and [asked.backend] != plan.backends:
        source = asked.origins["backend"]
        plan.not_honoured.append(f"A launch cannot use the {asked.backend} backend ({source}).")
    if not program.is_firefox:
        return LaunchPlan(plan, {}, has_server=False)
    variables = startup.variables(plan.firefox_settings, build)
    has_server = options.fresh_profile or _own_profile_has_server(program)
    if not has_server and (why := _why_no_signal(program)):
        fix = "Add --fresh-profile, or see `profctl setup`."
        if options.duration:
            raise ProfctlError(f"--duration could not save this recording. {why}", fix)
        remarks.warn(f"Only quitting Firefox saves its part; Ctrl-C cannot. {why} {fix}")
    return LaunchPlan(plan, variables, has_server)


def _build(program: Program, options: LaunchOptions, remarks: Remarks) -> Build:
    if options.firefox is not None:
        return named_build(options.firefox, None, remarks)
    if program.install:
        return installed_build(program.install, remarks)
    if program.is_firefox:
        remarks.note(
            f"The version of Firefox behind `{program}` is not known, so features are passed by "
            "name; see --firefox."
        )
    return unknown_build()


def _own_profile_has_server(program: Program) -> bool:
    folder = profile_for_launch(program.command[1:], program.install, program.package)
    if folder and program.takes_flags and (gecko := user_of(folder)):
        raise handed_over(f"{gecko} (PID {gecko.process.pid}) already has that profile open")
    return bool(program.takes_flags and folder and not unset_devtools_prefs(folder, None, False))


def handed_over(evidence: str, doubt: str = "") -> ProfctlError:
    return ProfctlError(
        f"{evidence}, so the launch {doubt}only hands over to the running Firefox.",
        "Quit that one first, add --fresh-profile, or record it with `profctl start`.",
    )


def _why_no_signal(program: Program) -> str | None:
    version = program.install.version if program.install else ""
    if sys.platform == "win32" or 0 < major_of(version) < signal_safety.FIRST_VERSION:
        return f"{program} has no signal to save, and its profile allows no DevTools server."
    environment = dict(os.environ)
    try:
        user_dirs = read_small_file(signal_safety.user_dirs_file(environment))
        folder = signal_safety.download_folder(environment, user_dirs, version)
        signal_safety.check_writable(folder, None)
    except ProfctlError as error:
        return str(error)
    return None
