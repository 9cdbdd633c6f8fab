"""Finds the command, runs it, and turns what it raises into a message and an exit code."""

import importlib
import io
import os
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from profctl import __version__
from profctl.cli import output
from profctl.cli.help import page as help_page
from profctl.errors import BadInput, BadInputs, ProfctlError
from profctl.text import did_you_mean

_BY_TASK = {
    "Record": ("start", "stop", "record", "run", "status", "pause", "resume", "capture", "mark"),
    "Catch a hang": ("watch",),
    "Read a profile": ("report", "markers", "compare", "open", "symbolicate"),
    "Share a profile": ("export", "scrub"),
    "Choose what to record": ("ps", "threads", "features", "presets"),
    "Time a launch": ("startup", "probes", "vtune", "etw"),
    "Set up": ("doctor", "setup", "env", "completion"),
}
COMMANDS = tuple(name for names in _BY_TASK.values() for name in names)
# Each command's module, which is imported only when the command is used. It has a Typer `app`, a
# function `command`, or, where several commands share it, a function with the command's name.
_MODULES = {
    "start": "record.start",
    "record": "record.start",
    "stop": "record.control",
    "status": "record.control",
    "pause": "record.control",
    "resume": "record.control",
    "capture": "record.control",
    "mark": "record.control",
    "run": "record.run",
    "watch": "record.watch",
    "startup": "record.startup",
    "vtune": "record.vtune",
    "etw": "record.etw",
    "report": "read.report",
    "markers": "read.markers",
    "compare": "read.compare",
    "open": "read.open",
    "symbolicate": "read.symbolicate",
    "export": "read.export",
    "scrub": "read.scrub",
    "ps": "setup.ps",
    "threads": "setup.threads",
    "features": "setup.features",
    "presets": "setup.presets",
    "probes": "setup.probes",
    "doctor": "setup.doctor",
    "setup": "setup.prefs",
    "env": "setup.env",
    "completion": "setup.completion",
}
_STYLE: dict[str, Any] = {"add_completion": False, "rich_markup_mode": None}


def _be_verbose(context: typer.Context, wanted: bool) -> None:
    if wanted:
        from profctl.cli.verbose import debug_lines

        context.find_root().with_resource(debug_lines())


def _complete(command: Any, verbose: Any) -> None:
    """Gives a command, and all below it, the `verbose` option and profctl's form of help."""
    children = getattr(command, "commands", {})

    def format_help(context: Any, formatter: Any) -> None:
        listed = {"Commands": list(children)} if children else {}
        formatter.write(help_page(command, context, formatter.width, listed))

    command.params.append(verbose)
    command.format_help = format_help
    for child in children.values():
        _complete(child, verbose)


class _LazyGroup(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        return list(COMMANDS)

    def format_help(self, ctx: Any, formatter: Any) -> None:
        formatter.write(help_page(self, ctx, formatter.width, _BY_TASK))

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name not in COMMANDS:
            raise BadInput(
                f"There is no command '{cmd_name}'.",
                did_you_mean(cmd_name, COMMANDS, "`profctl --help` lists the commands."),
            )
        module = importlib.import_module(f"profctl.cli.{_MODULES[cmd_name]}")
        holder = typer.Typer(**_STYLE)
        if hasattr(module, "app"):
            holder.add_typer(module.app, name=cmd_name)
        else:
            function = module.command if hasattr(module, "command") else getattr(module, cmd_name)
            settings = getattr(module, "CONTEXT_SETTINGS", None)
            holder.command(cmd_name, context_settings=settings)(function)
        command = typer.main.get_group(holder).commands[cmd_name]
        if "SUDO_UID" in os.environ:
            from profctl.cli.under_sudo import run_as_caller

            run_as_caller(cmd_name, command)
        _complete(command, next(each for each in self.params if each.name == "verbose"))
        return command


app = typer.Typer(
    cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]}, **_STYLE
)


@app.callback(invoke_without_command=True)
def _root(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
    verbose: Annotated[
        bool,
        typer.Option(
            "--verbose", "-v", callback=_be_verbose, expose_value=False, help="Print debug lines."
        ),
    ] = False,
) -> None:
    """Control Firefox's Gecko Profiler, and record the threads that it cannot see.

    \b
    Examples:
      profctl start --threads glean.dispatcher,glean.init
      profctl stop -o glean.json.gz
      profctl report glean.json.gz
      profctl run --preset startup --fresh-profile --duration 10s -- firefox
    """
    if version:
        print(f"profctl {__version__}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        print(context.get_help())


def run(arguments: list[str]) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    # As with diff, 1 is an answer from `compare`, so its failures are all 2.
    name = next((word for word in arguments if not word.startswith("-")), None)
    failure = 2 if name == "compare" else 1
    try:
        command = typer.main.get_command(app)
        with command.make_context("profctl", arguments) as context:
            command.invoke(context)
    except typer.Exit as done:
        return done.exit_code
    except (Exception, KeyboardInterrupt) as raised:
        if os.environ.get("PROFCTL_DEBUG"):
            raise
        error = _explained(raised)
        for problem in error.problems if isinstance(error, BadInputs) else [error]:
            output.remark(f"error: {problem.cause}")
            output.remark(f"  {problem.fix}")
        return max(error.exit_code, failure)
    finally:
        output.clear_progress()
    return 0


def _explained(error: BaseException) -> ProfctlError:
    if isinstance(error, ProfctlError):
        return error
    if isinstance(error, KeyboardInterrupt | typer.Abort):
        return ProfctlError("Interrupted.", "`profctl status` shows any recording that is left.")
    if hasattr(error, "format_message"):  # typer's usage errors share no public base class
        command = getattr(getattr(error, "ctx", None), "command_path", "profctl")
        return BadInput(error.format_message(), f"See `{command} --help`.")
    if isinstance(error, OSError):
        place = f"{error.filename}: " if error.filename else ""
        return ProfctlError(f"{place}{error.strerror or error}.", "Fix that, and try again.")
    return ProfctlError(
        f"profctl has a bug: {type(error).__name__}: {error}",
        "Run it again with PROFCTL_DEBUG=1, and report what it prints.",
    )
