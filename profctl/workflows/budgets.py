"""Holds a profile against several budgets, and turns each that is not kept into an error."""

from collections.abc import Iterable

from profctl.analysis.budgets import BudgetCheck, check
from profctl.errors import BadInput, BadInputs, ProfctlError
from profctl.profile.view import ProfileView
from profctl.render.terminal.budgets import exact
from profctl.settings.budgets import Budget


class BudgetResults:
    def __init__(self, profile: ProfileView, budgets: Iterable[Budget]) -> None:
        self._results = [(budget, each) for budget in budgets for each in check(profile, budget)]
        self.checks = [each for _, each in self._results]

    def enforce(self) -> None:
        """A broken budget decides the exit code, even beside a name that matches nothing."""
        problems = [_problem(*each) for each in self._results if each[1].status != "kept"]
        if problems:
            error = BadInputs(problems)
            if any(each.status in ("broken", "unsure") for each in self.checks):
                error.exit_code = ProfctlError.exit_code
            raise error


def _problem(budget: Budget, result: BudgetCheck) -> BadInput:
    subject = f"The budget for '{budget.subject}' ({result.source})"
    if result.status == "broken":
        cause = f"{subject} is broken: {exact(result.actual_ms)} is over {exact(result.limit_ms)}."
        return BadInput(cause, "`profctl compare` finds what has changed.")
    how = "matches nothing" if result.status == "unmatched" else "cannot be checked"
    way_out = " --no-saved-budgets ignores it." if budget.is_saved else ""
    return BadInput(f"{subject} {how}.", f"{result.reason}{way_out}")
