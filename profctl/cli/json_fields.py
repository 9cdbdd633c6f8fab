"""The JSON that commands put together themselves, around the results that they are given.

docs/json.md is made from these types and their comments, and a test compares them with what
commands print. No command imports this file, since it loads every result type.
"""

from pathlib import Path
from typing import Any, Literal, NotRequired, TypedDict

from profctl.analysis.budgets import BudgetCheck
from profctl.analysis.markers.search import FoundMarker, MarkerTotal
from profctl.recording.doctor import Check
from profctl.sampler.threads import OsThread
from profctl.settings.probes import Probe, Provider
from profctl.settings.settings import Settings
from profctl.transform.naming import LibraryShare
from profctl.workflows.startup.baseline import ProbeChange


class ReportFields(TypedDict):
    file: Path  # the profile that was read
    budgets: list[BudgetCheck]  # the budgets in force, and whether each was kept


class MarkersFields(TypedDict):
    file: Path  # the profile that was read
    count: int  # how many markers match, listed or not
    totals: NotRequired[list[MarkerTotal]]  # only without `--list`: the sums by name
    markers: NotRequired[list[FoundMarker]]  # only with `--list`: the markers themselves


class BaselineFields(TypedDict):
    comparison: list[ProbeChange] | None  # with `--baseline`: how each probe changed


class ProbesFields(TypedDict):
    providers: dict[str, Provider]  # the ETW providers
    probes: list[Probe]  # the probes that profctl knows


class CaptureFields(TypedDict):
    path: Path  # the saved profile
    time: str  # when the event began, in ISO 8601
    complete: bool  # whether the profile is whole
    warnings: list[str]  # what may be wrong with it


class PlanFields(TypedDict):
    pid: int | None  # the process that is recorded
    target: str  # that process, in words
    platform: str  # the platform that it runs on
    backends: list[str]  # what records it
    sampler: str | None  # the sampler's engine, if the sampler is used
    settings: Settings  # what is recorded
    origins: dict[str, str]  # where each setting came from
    configuration: dict[str, Any] | None  # Firefox's own settings, as in `meta.configuration`
    not_honoured: list[str]  # the settings that cannot be applied


class SavedFields(TypedDict):
    bytes: int  # the size of the file


class RunFields(TypedDict):
    pid: int | None  # the process that was launched
    exit_code: int | None  # its exit code; null if it still runs


class LeftOutRun(TypedDict):
    reason: str  # why the run was left out
    log: Path  # a file that holds the reason. What was recorded is beside it


class SeriesFields(TypedDict):
    folder: Path  # where the runs are saved
    runs: list[Path]  # each run's profile
    left_out: list[LeftOutRun]  # the runs that failed


class RecordingStatus(TypedDict):
    pid: int  # the process that is recorded
    target: str  # that process, in words
    # If it is "ended", "stopping" or "damaged", `profctl stop` saves what there is.
    state: Literal["starting", "recording", "paused", "ended", "stopping", "damaged"]
    started_by_profctl: bool  # false if something else started Firefox's profiler
    seconds: float | None  # the time since profctl started it
    backends: list[str]  # what records it
    active: dict[str, bool | None]  # whether each backend still records; null if that is unknown
    sampler: str | None  # the sampler's engine, if the sampler is used
    settings: dict[str, Any]  # what profctl was asked to record, as in `start`
    configuration: dict[str, Any] | None  # Firefox's own settings, as in `meta.configuration`
    not_honoured: list[str]  # the settings that could not be applied
    folder: Path | None  # where profctl keeps the recording's state and logs


class StatusFields(TypedDict):
    recordings: list[RecordingStatus]  # the recordings that are not saved yet


class StepFields(TypedDict):
    pid: int  # the process that is recorded
    target: str  # that process, in words
    paused: bool  # whether the recording is now paused
    text: NotRequired[str]  # the mark's text


class FoundFirefox(TypedDict):
    pid: int | None  # its parent process; null for an Android app that is not running
    name: str  # the program's name, or the app's package
    version: str  # its version
    recording: bool  # whether it is being recorded
    backends: list[str]  # what can record it
    binary: NotRequired[Path]  # not on Android: its executable
    profile: NotRequired[Path | None]  # not on Android: its profile folder
    device: NotRequired[str]  # only on Android: the device's serial number
    abi: NotRequired[str]  # only on Android: the app's ABI


class PsFields(TypedDict):
    processes: list[FoundFirefox]  # the Firefoxes that were found


class StackFrame(TypedDict):
    function: str  # the function's name
    library: str  # its library


class LiveThread(OsThread):
    cpu_percent: float  # its recent CPU use, in percent of one core
    stack: list[StackFrame]  # only with `--stacks`: its last native stack, the innermost first
    waits_for: str | None  # only with `--stacks`: what it waits for


class ThreadsFields(TypedDict):
    pid: int  # the process that was asked about
    threads: list[LiveThread]  # its threads, and those of its children


class ProfilerFeature(TypedDict):
    name: str  # the feature's name
    bit: int | None  # its bit in this Firefox
    available: bool  # whether this Firefox has it
    reason: str | None  # why it is not available
    selected: bool  # whether it is among the chosen features
    sampler: bool  # whether profctl's sampler has it too
    records_nothing: bool  # true if it works only in Nightly, and this is another build
    summary: str  # what it records
    cost: str  # how much it slows Firefox
    implies: list[str]  # the features that it turns on
    cancels: list[str]  # the features that it turns off


class FeaturesFields(TypedDict):
    platform: str  # the platform that the list is for
    firefox: str  # the version of Firefox that it is for
    # Where the list is from: Firefox's own file, profctl's catalogue, or another version's list.
    source: Literal["binary", "catalogue", "assumed"]
    selected: list[str]  # the chosen features
    bitset: int  # the chosen features, as Firefox's bits
    features: list[ProfilerFeature]  # every feature


class DoctorFields(TypedDict):
    pid: int | None  # the Firefox that was checked; null if only the machine was
    checks: list[Check]  # each check


class EnvFields(TypedDict):
    variables: dict[str, str]  # the environment variables, by name


class OpenFields(TypedDict):
    url: str  # the viewer, with the profile in it
    profile_url: str  # where the profile is served
    symbol_server_url: str  # where its symbols are served


class ExportFields(TypedDict):
    file: Path  # the file that was written
    format: str  # its format
    bytes: int  # its size


class ScrubFields(TypedDict):
    path: Path  # the scrubbed profile
    remains: list[str]  # the kinds of data that scrubbing leaves in


class SymbolicateFields(TypedDict):
    file: Path  # the profile with the names
    frames: int  # how many native frames it has
    named: int  # how many of them have names
    newly_named: int  # how many got their names now
    mapped_functions: int  # how many JavaScript functions were named from source maps
    libraries: list[LibraryShare]  # the same counts for each library


class ListedPreset(TypedDict):
    name: str  # the preset's name
    source: str  # where it is defined
    description: str  # what it is for


class PresetListFields(TypedDict):
    presets: list[ListedPreset]  # every preset


class PresetFields(TypedDict):
    settings: dict[str, Any]  # the settings that it has, with `interval_ms` and `buffer_bytes`


class PresetFileFields(TypedDict):
    name: str  # the preset's name
    path: Path  # its file


class SetupFields(TypedDict):
    profile: Path  # the Firefox profile's folder
    changed: bool  # whether profctl changed its prefs
    in_use: bool  # whether a Firefox is running with it
    steps: list[str]  # what is left to do by hand in about:config


class CompletionFields(TypedDict):
    shell: str  # the shell's name
    script: str  # its completion script


class EtwFields(TypedDict):
    mof: NotRequired[Path]  # from `etw manifest`: the file for mofcomp
    wprp: NotRequired[Path]  # from `etw manifest`: the file for wpr
    tracing: NotRequired[bool]  # from `etw start`: always true
    trace: NotRequired[Path]  # from `etw stop`: the trace
    dump: NotRequired[Path]  # from `etw stop`: the trace as text
    commands: NotRequired[list[list[str]]]  # with `--dry-run`: the commands that would run


class CollectorFields(TypedDict):
    command: str  # the step that VTune asked for, such as "start" or "stop"
    file: Path | None  # after "stop": the CSV for VTune
    profile: Path | None  # after "stop": the Gecko profile
