"""`report --budget`."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

import typer

from profctl.remarks import Remarks

if TYPE_CHECKING:
    from profctl.settings.budgets import Budget


@dataclass
class BudgetFlags:
    texts: Annotated[
        list[str] | None,
        typer.Option(
            "--budget",
            metavar="NAME<=TIME",
            help="Exit 1 if a function, marker, thread, `stall` or such as `page:lcp` takes "
            "longer. Repeatable.",
        ),
    ] = None
    no_saved_budgets: Annotated[
        bool, typer.Option("--no-saved-budgets", help="Ignore the budgets in config files.")
    ] = False

    def in_force(self, remarks: Remarks) -> "list[Budget]":
        from profctl.settings.budgets import in_force

        return in_force(self.texts or (), not self.no_saved_budgets, remarks)
