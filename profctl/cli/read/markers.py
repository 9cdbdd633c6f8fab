"""`profctl markers`."""

from typing import Annotated

import typer

from profctl.cli import options, output
from profctl.cli.read import analysis_options
from profctl.errors import BadInput
from profctl.settings.units import parse_printed_ms
from profctl.text import did_you_mean

_TOTALS_ON_SCREEN, _MARKERS_ON_SCREEN, _MARKERS_IN_JSON = 20, 10, 1000


def command(
    file: analysis_options.ProfileFile,
    text: Annotated[
        str, typer.Argument(metavar="[TEXT]", help="Part of a name, a category or any field.")
    ] = "",
    name: Annotated[
        str, typer.Option(metavar="MARKER", help="Only these: as for --during, or part of a name.")
    ] = "",
    category: Annotated[str, typer.Option(metavar="TEXT", help="Only this category.")] = "",
    threads: analysis_options.Threads = None,
    between: analysis_options.Between = None,
    during: analysis_options.During = None,
    shortest: Annotated[
        str | None, typer.Option("--min", metavar="TIME", help="Only those this long or longer.")
    ] = None,
    longest: Annotated[
        str | None, typer.Option("--max", metavar="TIME", help="Only those this long or shorter.")
    ] = None,
    by: Annotated[
        str | None,
        typer.Option(
            metavar="FIELD", help="Split each name by a field, or by thread, process or detail."
        ),
    ] = None,
    is_list: Annotated[
        bool, typer.Option("--list", help="Show single markers, with their fields and stacks.")
    ] = False,
    sort: Annotated[
        str | None,
        typer.Option(metavar="length|time", help="The order of --list. [default: length]"),
    ] = None,
    limit: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            min=0,
            help=f"Rows, or 0 for all. [default: {_TOTALS_ON_SCREEN} names or "
            f"{_MARKERS_ON_SCREEN} markers; in JSON, all names or {_MARKERS_IN_JSON} markers]",
        ),
    ] = None,
    symbol_dirs: options.SymbolDirs = None,
    no_symbols: options.NoSymbols = False,
    json: options.Json = False,
) -> None:
    """Search a profile's markers, and sum them up or list them.

    \b
    Examples:
      profctl markers profile.json.gz
      profctl markers profile.json.gz --name DOMEvent --by eventType
      profctl markers profile.json.gz example.com --category Network --list
      profctl markers profile.json.gz --min 50ms --threads GeckoMain --list --sort time
    """
    import msgspec

    from profctl.analysis.markers import search as marker_search
    from profctl.profile import marker_text
    from profctl.render.terminal import markers as screen

    if sort not in (None, "length", "time"):
        raise BadInput(f"--sort: there is no order '{sort}'.", "Choose length or time.")
    if (is_list and by is not None) or (sort and not is_list):
        raise BadInput("--sort is for --list, and --by is for totals.", "Leave one of them out.")
    lengths = _ms(shortest, "--min", 0), _ms(longest, "--max", float("inf"))
    if lengths[0] > lengths[1]:
        raise BadInput("--min is more than --max.", "Swap them.")
    search, remarks = marker_search.Search(text, name, category, *lengths), output.ShownRemarks()
    profile = analysis_options.load_named(
        file,
        remarks,
        symbol_dirs,
        no_symbols or not is_list,
        threads,
        between,
        False,
        during,
        names_later=True,
    )
    if is_list:
        rows = (_MARKERS_IN_JSON if json else _MARKERS_ON_SCREEN) if limit is None else limit
        found, count = marker_search.single(
            profile, search, "time" if sort == "time" else "length", rows
        )
        result, hidden = {"markers": msgspec.to_builtins(found)}, count - len(found)
        lines = screen.single(found, output.layout())
    else:
        totals = marker_search.totals(profile, search, by)
        if limit is None and not json:
            limit = _TOTALS_ON_SCREEN
        shown = totals[:limit] if limit else totals
        count, hidden = sum(each.count for each in totals), len(totals) - len(shown)
        result = {"totals": msgspec.to_builtins(shown)}
        lines = screen.totals(shown, output.layout())
        if by is not None and count and all(each.value is None for each in totals):
            remarks.warn(
                f"--by: none of these markers has a field '{by}'. --list shows their fields."
            )
    if json:
        output.print_json({"file": file, "count": count, **result, **remarks.as_json()})
    elif count:
        output.print_lines(lines)
        if hidden:
            output.print_line(f"And {hidden:,} more; see --limit")
    else:
        known = marker_text.names(profile.threads) - {name or text}
        output.print_line(f"No marker matches. {did_you_mean(name or text, known, '')}".rstrip())


def _ms(text: str | None, flag: str, otherwise: float) -> float:
    return otherwise if text is None else parse_printed_ms(text, flag, "ms")
