"""`profctl compare`."""

import os
import re
import shlex
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from profctl.cli import options, output
from profctl.cli.groups import LaunchFlags, SaveFlags
from profctl.cli.read import analysis_options
from profctl.cli.record import run, series
from profctl.errors import BadInput, ProfctlError
from profctl.remarks import Remarks
from profctl.system.files import check_output
from profctl.system.waiting import DEFAULT_TIMEOUT
from profctl.text import plural

if TYPE_CHECKING:
    from profctl.profile.view import ProfileView
    from profctl.recording.assembly import Saving

_ROWS_ON_SCREEN = 5
_STDOUT = Path("-")
_QUOTED = re.compile(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*\"""")
_SHELL_SYNTAX = re.compile(r"^\s*\w+=|[;|<>`]|&&|\s&|\$[\w({]")


@dataclass
class _RecordingFlags(LaunchFlags):
    threads: Annotated[
        list[str] | None,
        typer.Option("--record-threads", metavar="LIST", help="What --threads is to `run`."),
    ] = None


@dataclass
class _RunFlags:
    runs: Annotated[
        int | None,
        typer.Option(
            min=1, max=1000, metavar="N", help="The two are commands: record each this often."
        ),
    ] = None
    folder: Annotated[
        str | None,
        typer.Option("--output", "-o", metavar="DIR", help="Where to keep those runs."),
    ] = None
    warmup: run.Warmup = None
    append: options.Append = False
    duration: options.Duration = None
    fresh_profile: run.FreshProfile = False
    prefs: run.Prefs = None
    timeout: options.Timeout = DEFAULT_TIMEOUT


@options.expand_groups
def command(
    *,
    before: Annotated[
        str, typer.Argument(metavar="BEFORE", help="A profile, a folder of runs, or a command.")
    ],
    after: Annotated[str, typer.Argument(metavar="AFTER", help="The same, with the change.")],
    chosen: analysis_options.Threads = None,
    between: analysis_options.Between = None,
    during: analysis_options.During = None,
    wall: Annotated[
        bool, typer.Option("--wall", help="Also count waits for a CPU, and blocked time.")
    ] = False,
    threshold: Annotated[
        str, typer.Option(metavar="N%|TIME", help="A smaller change does not matter.")
    ] = "5%",
    limit: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            min=0,
            help=f"Rows in each list, or 0 for all. [default: {_ROWS_ON_SCREEN}; all in JSON]",
        ),
    ] = None,
    markdown: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Also write Markdown for a pull request; - prints it."),
    ] = None,
    html: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Also write a page with a differential flame graph."),
    ] = None,
    force: options.Force = False,
    symbol_dirs: options.SymbolDirs = None,
    no_symbols: options.NoSymbols = False,
    launch: _RunFlags,
    settings: _RecordingFlags,
    as_json: options.Json = False,
) -> None:
    """Tell whether a change made things slower, and where.

    A verdict takes four runs on each side, and ten show smaller changes. It exits 1 for `slower`
    alone, and 2 for any error, or for runs that may hide time. With --fresh-profile, a page can end
    its run with window.close().

    \b
    Examples:
      profctl compare before after --during "load rows"
      profctl compare --runs 10 "./old/app input" "./new/app input"
      profctl compare --runs 10 --fresh-profile --duration 10s ./old/firefox ./new/firefox
      profctl compare before after --markdown comment.md --html comparison.html
    """
    import msgspec

    from profctl.analysis.comparison.reading import read_sides
    from profctl.analysis.comparison.rows import LISTS
    from profctl.analysis.comparison.verdicts import Threshold
    from profctl.formats.files import write_file
    from profctl.render import comparison as screen
    from profctl.render.markdown import comparison_lines
    from profctl.render.page.comparison import page

    def load(path: Path, own: Remarks) -> "ProfileView":
        return analysis_options.load_named(
            path, own, symbol_dirs, no_symbols, chosen, between, True, during
        )

    def check_part(path: Path) -> None:
        """Raises if the run lacks what is to be compared."""
        if chosen or between or during:
            analysis_options.load_named(path, Remarks(), None, True, chosen, between, True, during)

    remarks, allowed = output.ShownRemarks(), Threshold.parse(threshold)
    paths = Path(before), Path(after)
    if launch.runs:
        folder = series.folder(launch.folder, "compare")
        paths = folder / "before", folder / "after"
    _check_outputs(markdown, html, paths, force, as_json)
    where_saved = ""
    if launch.runs:
        saving = SaveFlags(no_symbols=no_symbols, symbol_dirs=symbol_dirs).saving(remarks)
        stdout_is_taken = as_json or markdown == _STDOUT
        _record(
            (before, after), paths, launch, settings, saving, stdout_is_taken, check_part, remarks
        )
        where_saved = f"The runs are saved. {_command_for(paths)} compares them again."
        remarks.note(where_saved)
    elif launch != _RunFlags() or settings != _RecordingFlags():
        raise BadInput(
            "-o, --duration and the other options for recording need --runs.",
            "Add --runs N to launch two commands. --markdown and --html write the result.",
        )
    sides = read_sides(*paths, wall, load, remarks)
    result = sides.compare(allowed, remarks)
    rows = _ROWS_ON_SCREEN if limit is None else limit or None
    caveats = [*remarks.warnings, *(note for note in remarks.notes if note != where_saved)]
    as_markdown = list(comparison_lines(result, caveats, rows))
    if markdown and markdown != _STDOUT:
        write_file(markdown, ["".join(f"{line}\n" for line in as_markdown).encode()], force)
    if html:
        write_file(html, [page(result, sides.tree, caveats)], force)
    if as_json:
        fields = msgspec.to_builtins(result)
        lists = {name: fields[name][: limit or None] for name in LISTS}
        output.print_json(fields | lists | remarks.as_json())
    else:
        on_screen = screen.lines(result, output.layout(), rows)
        output.print_lines(as_markdown if markdown == _STDOUT else on_screen)
    if result.verdict == "slower":
        raise typer.Exit(1)
    partial = [*result.before.partial, *result.after.partial]
    if partial and result.verdict == "inconclusive":
        raise ProfctlError(
            f"Time may be missing from {plural(len(partial), 'run')}, so a slowdown could hide.",
            "Record whole runs, or compare a part that all of them hold, with --between.",
        )
    left_out = [*result.before.left_out, *result.after.left_out]
    if left_out and result.verdict == "inconclusive":
        raise ProfctlError(
            f"With {plural(len(left_out), 'run')} left out, too few remain to rule out a slowdown.",
            "See why they failed, and record more with --append.",
        )
    if result.waits_grew:
        raise ProfctlError(
            "The program waits longer, and the runs do not tell whether it was blocked or idle.",
            "Record with --sudo, or compare a measure around the work, or the CPU time.",
        )


def _check_outputs(
    markdown: Path | None, html: Path | None, inputs: tuple[Path, Path], force: bool, as_json: bool
) -> None:
    from profctl.formats.archives import holding

    is_shared = html and markdown and os.path.realpath(html) == os.path.realpath(markdown)
    if html == _STDOUT or (markdown == _STDOUT and as_json) or is_shared:
        raise BadInput("Two results would go to the same place.", "Give each a file of its own.")
    for path in (each for each in (markdown, html) if each and each != _STDOUT):
        check_output(path, force)
        places = {os.path.realpath(each) for each in (path, path.parent)}
        if not places.isdisjoint(os.path.realpath(holding(each) or each) for each in inputs):
            raise BadInput(f"{path} is among the files to compare.", "Choose another name.")


def _record(
    commands: tuple[str, str],
    folders: tuple[Path, Path],
    launch: _RunFlags,
    settings: _RecordingFlags,
    saving: "Saving",
    stdout_is_taken: bool,
    check_part: Callable[[Path], None],
    remarks: Remarks,
) -> None:
    from profctl.recording.launch_plan import LaunchOptions
    from profctl.workflows.series import Series, SeriesRecorder

    how = LaunchOptions(
        launch.duration,
        launch.fresh_profile,
        prefs=run.parse_prefs(launch.prefs),
        stdout_is_taken=stdout_is_taken,
    )
    recorder = SeriesRecorder(
        settings.layer(),
        how,
        saving,
        remarks,
        launch.timeout,
        warmup=launch.warmup,
        check_first=check_part,
    )
    old, new = Series(_words(commands[0]), folders[0]), Series(_words(commands[1]), folders[1])
    was_interrupted = series.record(recorder, [old, new], launch.runs or 1, launch.append)
    if was_interrupted:
        raise ProfctlError(
            f"Interrupted, with {len(old.saved)} and {len(new.saved)} runs saved.",
            f"{_command_for(folders)} compares them.",
        )
    for side in (old, new):
        if not side.saved and not launch.append:
            raise ProfctlError(f"Every run in {side.folder} failed.", side.failures[-1].reason)


def _command_for(folders: tuple[Path, Path]) -> str:
    return f"`{shlex.join(['profctl', 'compare', *map(str, folders)])}`"


def _words(text: str) -> list[str]:
    """As a shell splits it, though none runs it. Windows has backslashes in its paths."""
    try:
        words = shlex.split(text.replace("\\", "\\\\") if os.name == "nt" else text)
    except ValueError as error:
        raise BadInput(f"Cannot read the command `{text}`: {error}.", "Correct it.") from None
    if found := _SHELL_SYNTAX.search(_QUOTED.sub("-", text)):
        raise BadInput(
            f"No shell runs the command `{text}`, so '{found[0].strip()}' would not work.",
            f"Quote that part, or put it all inside sh -c, as in `sh -c {shlex.quote(text)}`.",
        )
    if not words or (os.path.isdir(words[0]) and not shutil.which(words[0])):
        raise BadInput(f"'{text}' is not a command.", "Without --runs, saved runs are compared.")
    return words
