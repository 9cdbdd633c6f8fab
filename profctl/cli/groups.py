"""Sets of options that several commands take whole."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import asdict, dataclass, is_dataclass
from typing import TYPE_CHECKING, Annotated, Any

import typer

from profctl.cli import analysis_options, options

if TYPE_CHECKING:
    from profctl.recording.assembly import Saving
    from profctl.settings.layers import Layer


def expand_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Shows typer each field of a dataclass parameter as an option of its own."""
    parameters: list[inspect.Parameter] = []
    groups: dict[str, Any] = {}
    for parameter in inspect.signature(command).parameters.values():
        if is_dataclass(parameter.annotation):
            groups[parameter.name] = parameter.annotation
            parameters += inspect.signature(groups[parameter.name]).parameters.values()
        else:
            parameters.append(parameter)

    @functools.wraps(command)
    def expanded(**values: Any) -> None:
        for name, group in groups.items():
            values[name] = group(**{key: values.pop(key) for key in group.__dataclass_fields__})
        command(**values)

    named = [each.replace(kind=inspect.Parameter.KEYWORD_ONLY) for each in parameters]
    expanded.__signature__ = inspect.Signature(named)  # type: ignore[attr-defined]
    expanded.__annotations__ = {each.name: each.annotation for each in named}
    return expanded


@dataclass(frozen=True)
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
        str | None, typer.Option(metavar="TIME", help="Between samples. [default: 1ms]")
    ] = None
    buffer: Annotated[
        str | None,
        typer.Option(metavar="SIZE", help="When full, the oldest is dropped. [default: 512MiB]"),
    ] = None

    def layer(self) -> "Layer":
        from profctl.settings.layers import flag_layer

        return flag_layer(asdict(self))


@dataclass(frozen=True)
class LaunchFlags(FirefoxFlags):
    sampler: Annotated[
        str | None,
        typer.Option(metavar="ENGINE", help="auto, perf, ptrace, procfs or off. [default: auto]"),
    ] = None


@dataclass(frozen=True)
class SettingFlags(LaunchFlags):
    backend: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="auto, devtools, signal or sampler. [default: auto]"),
    ] = None


@dataclass(frozen=True)
class SaveFlags:
    output: options.Output = None
    force: options.Force = False
    no_symbols: analysis_options.NoSymbols = False
    symbol_dirs: analysis_options.SymbolDirs = None
    open_viewer: options.Open = False

    def saving(self) -> "Saving":
        from profctl.recording.assembly import Saving

        return Saving(self.output, self.force, not self.no_symbols, tuple(self.symbol_dirs or ()))
