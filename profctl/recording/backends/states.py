"""What each backend keeps between commands. It saves a step here before it takes the step."""

from pathlib import Path
from typing import Any, Literal

from msgspec import Struct, field

from profctl.system.owner import Owner


class FirefoxState(Struct):
    """Shared by the backends that drive Firefox's profiler, as one may fall back to another."""

    configuration: dict[str, Any] | None = None  # as it was asked for
    start_sent: float | None = None
    collected: bool = False  # nothing more is to be had from Firefox
    gap: str = ""  # a sentence on what its part lacks
    children: list[int] = []  # the processes that its part should hold
    thread_names: dict[int, str] = {}  # of the parent's threads when it was saved, by their ids
    outer_ids: dict[int, int] = {}  # in a sandbox: the user's ids, by those that Firefox knows
    restarted: bool = False  # after a capture, which has what came before
    emptied: bool = False  # by `watch`
    leaked_bytes: int = 0  # shared memory that Firefox's parent has kept from the captures


class DevToolsState(Struct):
    gathering: bool = False
    halted: bool = False
    saves_on_quit: bool = False  # Firefox is asked to, where it can reach the recording's folder


class SignalState(Struct):
    dump: str = ""  # the file that Firefox will write
    owner: Owner | None = None
    writes_once: bool = False
    sampler_thread: int | None = None  # Firefox's own, when it began
    stop_sent: Literal["maybe", "yes"] | None = None
    ending: int | None = None  # the thread whose end means that the dump is whole
    parent_only: bool = True
    damaged: list[str] = []  # the names of the dumps that are left for the user
    for_capture: bool = False  # the stop that was sent
    tidied: bool = False
    follows_capture: bool = False  # so a part that is there is from before Firefox began again


class StartupState(Struct):
    scratch: str = ""
    throwaway: bool = False
    has_server: bool = False
    variables_dropped: bool = False
    keep_scratch: bool = False

    @property
    def throwaway_profile(self) -> Path:
        return Path(self.scratch, "profile")

    @property
    def shutdown_file(self) -> Path:
        return Path(self.scratch, "shutdown.json")


class AppLaunch(Struct, frozen=True):
    """An Android app is launched anew, and records from its start."""

    url: str | None = None
    variables: dict[str, str] = {}


class AdbState(Struct):
    launch: AppLaunch | None = None
    pid: int | None = None
    changed: bool = False  # the device's config file and debug app are profctl's
    debug_app: list[str] | None = None  # the arguments for `am` that put the debug app back


class SamplerState(Struct):
    engine: str | None = None
    gecko: bool = False
    beside_firefox: bool = False
    launching: bool = False
    sudo: bool = False
    mains_only: bool = False


class SimpleperfState(Struct):
    options: list[str] = []
    threads: list[str] = []
    begun: int = 0  # how many runs
    stopped: int = 0
    collected: int = 0
    began: int = 0  # the first run that was collected, on the device's wall clock
    lost: int = 0  # samples
    hardening: str | None = None  # the device's setting, to put back
    limits: dict[str, str] = {}  # likewise
    gaps: list[str] = []  # a sentence for each run that is cut short or lost


class BackendStates(Struct):
    firefox: FirefoxState = field(default_factory=FirefoxState)
    devtools: DevToolsState = field(default_factory=DevToolsState)
    signal: SignalState = field(default_factory=SignalState)
    startup: StartupState = field(default_factory=StartupState)
    adb: AdbState = field(default_factory=AdbState)
    sampler: SamplerState = field(default_factory=SamplerState)
    simpleperf: SimpleperfState = field(default_factory=SimpleperfState)
    spare_folder: str = ""  # for large parts, where the recording's disk is short of room
