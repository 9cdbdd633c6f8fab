"""Sets of options that several commands take whole."""

from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Annotated

import typer

from profctl.cli import options
from profctl.errors import BadInput
from profctl.remarks import Remarks
from profctl.system.waiting import DEFAULT_TIMEOUT

if TYPE_CHECKING:
    from profctl.android.apps import App
    from profctl.recording.assembly import Saving
    from profctl.recording.backends.base import Target
    from profctl.settings.layers import Layer


@dataclass
class FirefoxFlags:
    """Kept as text, so that one place parses them and reports every problem together."""

    preset: Annotated[
        str | None, typer.Option(metavar="NAME", help="Begin from one of `profctl presets list`.")
    ] = None
    threads: Annotated[
        list[str] | None,
        typer.Option(metavar="LIST", help="Parts of thread names, * for all, or pid:N."),
    ] = None
    features: Annotated[
        list[str] | None,
        typer.Option(metavar="LIST", help="a,b replaces the default; +a,-b edits it."),
    ] = None
    interval: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="Between samples. [default: 1ms; watch: 10ms]"),
    ] = None
    buffer: Annotated[
        str | None,
        typer.Option(
            metavar="SIZE",
            help="When full, the oldest is dropped. [default: 512MiB; watch: 128MiB]",
        ),
    ] = None

    def layer(self) -> "Layer":
        from profctl.settings.layers import flag_layer

        return flag_layer(asdict(self))


@dataclass
class LaunchFlags(FirefoxFlags):
    sampler: Annotated[
        str | None,
        typer.Option(metavar="ENGINE", help="auto, perf, ptrace, procfs or off. [default: auto]"),
    ] = None
    sudo: options.Sudo = False


@dataclass
class SettingFlags(LaunchFlags):
    backend: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="auto, devtools, signal or sampler. [default: auto]"),
    ] = None


@dataclass
class ContentFlags:
    """What a saved profile holds."""

    no_symbols: options.NoSymbols = False
    symbol_dirs: options.SymbolDirs = None
    symbolicate: Annotated[
        bool | None,
        typer.Option(
            "--symbolicate/--no-symbolicate",
            show_default=False,
            help="Then ask servers for symbols and source maps. "
            "[default: the config's `symbolicate`]",
        ),
    ] = None
    symbol_servers: options.SymbolServers = None
    debuginfod: options.Debuginfod = None
    scrub: options.Scrub = False
    keep: options.Keep = None

    def saving(self, remarks: Remarks) -> "Saving":
        from profctl.recording.assembly import Saving
        from profctl.recording.symbolication import with_servers

        saving = Saving(symbols=not self.no_symbols, symbol_dirs=tuple(self.symbol_dirs or ()))
        saving = saving.scrubbing(self.scrub, self.keep or ())
        return with_servers(saving, self.symbolicate, self.symbol_servers, self.debuginfod, remarks)


@dataclass
class _FileFlags:
    output: options.Output = None
    force: options.Force = False


@dataclass
class SaveFlags(ContentFlags, _FileFlags):
    open_viewer: options.Open = False

    def saving(self, remarks: Remarks) -> "Saving":
        return replace(super().saving(remarks), output=self.output, force=self.force)


@dataclass
class AndroidFlags:
    android: Annotated[
        str | None, typer.Option(metavar="PACKAGE", help="An app on an Android device, over adb.")
    ] = None
    device: options.Device = None
    timeout: options.Timeout = DEFAULT_TIMEOUT

    def app(self, pid: int | None = None) -> "App | None":
        from profctl.recording.lookup import android_app

        if self.android is None:
            if self.device is not None:
                raise BadInput("--device names only the device.", "Add --android PACKAGE.")
            return None
        if pid is not None:
            raise BadInput("A PID and --android both name a target.", "Keep one of the two.")
        return android_app(self.android.strip(), self.device, self.timeout)


@dataclass
class TargetFlags(AndroidFlags):
    """Which process or app a command is about, and how long to wait for it."""

    pid: options.Pid = None

    def wanted(self) -> "App | int | None":
        return self.app(self.pid) or self.pid

    def target(self, remarks: Remarks, exact: bool) -> "Target":
        from profctl.recording.targets import find_target

        return self.app(self.pid) or find_target(self.pid, remarks, exact)
