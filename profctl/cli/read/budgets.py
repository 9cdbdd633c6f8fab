"""`report --budget`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

import typer

from profctl.errors import BadInput, BadInputs, ProfctlError
from profctl.remarks import Remarks

if TYPE_CHECKING:
    from profctl.analysis.budgets import BudgetCheck
    from profctl.settings.budgets import Budget


@dataclass
class BudgetFlags:
    texts: Annotated[
        list[str] | None,
        typer.Option(
            "--budget",
            metavar="NAME<=TIME",
            help="Exit 1 if a function, marker, thread or `stall` takes longer. Repeatable.",
        ),
    ] = None
    no_saved_budgets: Annotated[
        bool, typer.Option("--no-saved-budgets", help="Ignore the budgets in config files.")
    ] = False

    def in_force(self, remarks: Remarks) -> "list[Budget]":
        from profctl.settings.budgets import in_force

        return in_force(self.texts or (), not self.no_saved_budgets, remarks)


def enforce(checks: Sequence["BudgetCheck"]) -> None:
    """A broken budget decides the exit code, even beside a name that matches nothing."""
    from profctl.render.terminal.budgets import exact

    problems = []
    for each in (each for each in checks if each.status != "kept"):
        budget = f"The budget for '{each.name}' ({each.source})"
        if each.status == "broken":
            cause = f"{budget} is broken: {exact(each.actual_ms)} is over {exact(each.limit_ms)}."
            problems.append(BadInput(cause, "`profctl compare` finds what has changed."))
        else:
            how = "matches nothing" if each.status == "unmatched" else "cannot be checked"
            way_out = " --no-saved-budgets ignores it." * (each.source != "--budget")
            problems.append(BadInput(f"{budget} {how}.", f"{each.reason}{way_out}"))
    if problems:
        error = BadInputs(problems)
        if {each.status for each in checks} & {"broken", "unsure"}:
            error.exit_code = ProfctlError.exit_code
        raise error
