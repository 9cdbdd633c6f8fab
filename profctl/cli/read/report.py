"""`profctl report`."""

from functools import partial
from typing import Annotated

import typer

from profctl.cli import options, output
from profctl.cli.read import analysis_options, budgets
from profctl.errors import BadInput

_ROWS_ON_SCREEN = 5
_ROWS_IN_JSON = 20


@options.expand_groups
def command(
    *,
    file: analysis_options.ProfileFile,
    threads: analysis_options.Threads = None,
    between: analysis_options.Between = None,
    during: analysis_options.During = None,
    tree: Annotated[bool, typer.Option("--tree", help="Show each thread's call tree.")] = False,
    inverted: Annotated[
        bool, typer.Option("--inverted", help="Show the tree from hot functions to their callers.")
    ] = False,
    function: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Show this function's callers, callees and lines."),
    ] = None,
    critical_path: Annotated[
        bool,
        typer.Option("--critical-path", help="Show what the time was spent waiting for."),
    ] = False,
    waits: analysis_options.Waits = False,
    limit: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            min=0,
            help=f"Rows in each list, or 0 for all. [default: {_ROWS_ON_SCREEN}; "
            f"{_ROWS_IN_JSON} in JSON]",
        ),
    ] = None,
    limits: budgets.BudgetFlags,
    symbol_dirs: options.SymbolDirs = None,
    no_symbols: options.NoSymbols = False,
    json: options.Json = False,
) -> None:
    """Show where the time went in a profile.

    One screen, which leads with what matters most in this recording: stalls, dropped frames,
    wake-ups and other findings, then threads and hot functions. `--limit` shows every part and
    every caveat.

    \b
    Examples:
      profctl report profile.json.gz
      profctl report profile.json.gz --threads glean --tree
      profctl report profile.json.gz --between 1.5s 3s --inverted
      profctl report profile.json.gz --function rebuildIndex
      profctl report launch.json.gz --critical-path --between start first-paint
      profctl report profile.json.gz --during "Reflow (sync)" --tree
      profctl report profile.json.gz --between "before click" "after click"
      profctl report profile.json.gz --budget "rebuildIndex<=1500ms" --budget "stall<=200ms"
    """
    import msgspec

    from profctl.analysis.report import TreeKind, build
    from profctl.analysis.time.function_detail import details
    from profctl.render.terminal import budgets as budget_table
    from profctl.render.terminal import critical_path as path_text
    from profctl.render.terminal import function_detail, overview
    from profctl.render.terminal import report as screen
    from profctl.render.terminal.parts import Invocation
    from profctl.workflows.budgets import BudgetResults

    if function is not None and (tree or inverted):
        raise BadInput("--function shows callers and callees, not a tree.", "Give one of them.")
    if critical_path and (function is not None or tree or inverted):
        raise BadInput(
            "--critical-path shows steps, not a function or a tree.", "Give one of them."
        )
    remarks = output.ShownRemarks()
    in_force = limits.in_force(remarks)
    profile = analysis_options.load_named(
        file, remarks, symbol_dirs, no_symbols, threads, between, waits, during
    )
    rows = (_ROWS_IN_JSON if json else _ROWS_ON_SCREEN) if limit is None else limit or None
    found = None if function is None else details(profile, function, rows)
    steps = None
    if critical_path:
        from profctl.analysis.critical_path.steps import find_path

        steps = find_path(profile)
    kind: TreeKind | None = "inverted" if inverted else "top-down" if tree else None
    if json:
        report = build(profile, rows, kind)
    else:
        # Only trees show a thread's own functions. They come without findings, if there are any.
        shown = partial(overview.threads_to_show, limit=rows if kind else 0)
        build_text = partial(build, profile, rows, kind, by_cpu=True, shown=shown)
        report = build_text(with_findings=not (kind or found or critical_path))
        if kind and not overview.trees(report, output.layout(), rows):
            report = build_text()
    report.function_details = found
    report.critical_path = steps
    results = BudgetResults(profile, in_force)
    checks = results.checks
    given = {"--threads": threads and [threads], "--between": between}
    given |= {"--during": during and [during], "--function": function and [function]}
    asked = Invocation(str(file), {flag: words for flag, words in given.items() if words})
    layout = output.layout()
    if json:
        result = msgspec.to_builtins(report) | {"budgets": msgspec.to_builtins(checks)}
        del result["by_cpu"]
        output.print_json({"file": file, **result, **remarks.as_json()})
    elif steps is not None:
        rows = path_text.ROWS if limit is None else rows
        body = path_text.lines(steps, layout, rows, str(file))
        output.print_lines(screen.framed(report, body, layout, asked, limit is None))
    elif found:
        body = (line for each in found for line in function_detail.lines(each, layout))
        output.print_lines(screen.framed(report, body, layout, asked, limit is None))
    else:
        output.print_lines(screen.lines(report, layout, rows, asked, limit is None))
    if checks and not json:
        output.print_lines(["", *budget_table.lines(checks, output.layout())])
    results.enforce()
