"""Errors that carry their cause, what to do about it, and the exit code."""

from collections.abc import Sequence


class ProfctlError(Exception):
    """The work failed."""

    exit_code = 1

    def __init__(self, cause: str, fix: str) -> None:
        super().__init__(cause, fix)
        self.cause = cause
        self.fix = fix

    def __str__(self) -> str:
        return f"{self.cause} {self.fix}"


class BadInput(ProfctlError):
    """What the user gave cannot work; nothing was touched."""

    exit_code = 2
    names_its_file = False  # whether `cause` says which file is at fault


class BadInputs(BadInput):
    """Several problems, reported together."""

    def __init__(self, problems: Sequence[BadInput]) -> None:
        self.problems = [
            single
            for problem in problems
            for single in (problem.problems if isinstance(problem, BadInputs) else [problem])
        ]
        super().__init__(
            " ".join(problem.cause for problem in self.problems),
            " ".join(problem.fix for problem in self.problems),
        )

    problems: list[BadInput]


class TimedOut(ProfctlError):
    """A wait ended without progress."""
