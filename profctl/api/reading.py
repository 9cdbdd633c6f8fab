"""`profctl.load`."""

import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from profctl.analysis import caveats, report
from profctl.analysis.critical_path.results import PathStep
from profctl.analysis.critical_path.steps import find_path
from profctl.analysis.findings import Cost, CounterCourse, DroppedFrames, Request, Stall, WakeUp
from profctl.analysis.glean.results import GleanLedger
from profctl.analysis.markers import search as marker_search
from profctl.analysis.markers.search import FoundMarker, MarkerTotal, Search
from profctl.analysis.results import FunctionDetail, Report
from profctl.analysis.time import function_detail
from profctl.analysis.web.results import Allocator, Interaction, PageLoad, PageTime
from profctl.errors import BadInput, ProfctlError
from profctl.profile.model import Caveat
from profctl.profile.view import ProfileView
from profctl.remarks import Remarks
from profctl.settings.budgets import parse as parse_budget
from profctl.symbols.folders import checked_folders
from profctl.transform.loading import load_named
from profctl.workflows.budgets import BudgetResults

StrPath = str | os.PathLike[str]
_ANY_LENGTH = Search().max_ms


class LoadedProfile:
    """The answers of `profctl report` and `profctl markers`, with every row."""

    def __init__(self, profile: ProfileView, remarks: Remarks) -> None:
        self._profile = profile
        self.notes: list[str] = remarks.notes
        self.warnings: list[str] = remarks.warnings

    @cached_property
    def report(self) -> Report:
        return report.build(self._profile, None)

    @property
    def caveats(self) -> list[Caveat]:
        return self.report.caveats

    @property
    def stalls(self) -> list[Stall]:
        """Raises `ProfctlError` if none was found, but time is missing from the profile."""
        if not self.report.stalls and (lost := caveats.losses(self._profile)):
            raise ProfctlError(
                f"No stall was found, but time is missing from this profile. {lost[0].text}",
                "Record it again, or use `report.stalls` for what was seen.",
            )
        return self.report.stalls

    @property
    def costs(self) -> list[Cost]:
        return self.report.costs

    @property
    def requests(self) -> list[Request]:
        return self.report.requests

    @property
    def counters(self) -> list[CounterCourse]:
        return self.report.counters

    @property
    def glean(self) -> GleanLedger | None:
        """None if none of Glean's threads was recorded and chosen."""
        return self.report.glean

    @property
    def page_loads(self) -> list[PageLoad]:
        return self.report.page_loads

    @property
    def interactions(self) -> list[Interaction]:
        return self.report.interactions

    @property
    def page_times(self) -> list[PageTime]:
        return self.report.page_times

    @property
    def allocations(self) -> list[Allocator]:
        return self.report.allocations

    @cached_property
    def critical_path(self) -> list[PathStep]:
        """What the chosen time was spent waiting for. Raises `BadInput` with `during`."""
        return find_path(self._profile)

    @property
    def wakeups(self) -> list[WakeUp]:
        return self.report.wakeups

    @property
    def frames(self) -> list[DroppedFrames]:
        return self.report.frames

    def check(self, *budgets: str) -> None:
        """Raises `ProfctlError` unless the profile shows that each budget is kept.

        They are written as for `profctl report --budget`, such as "stall<=200ms".
        """
        if not budgets:
            raise BadInput("check: there is no budget.", 'Give one, such as "stall<=200ms".')
        BudgetResults(self._profile, [parse_budget(text, "check") for text in budgets]).enforce()

    def function(self, name: str) -> FunctionDetail:
        """The hottest of that name. Raises `BadInput` if none ran, so a typo cannot pass a test."""
        return function_detail.details(self._profile, name, None)[0]

    def markers(
        self,
        text: str = "",
        *,
        name: str = "",
        category: str = "",
        min_ms: float = 0,
        max_ms: float = _ANY_LENGTH,
    ) -> list[FoundMarker]:
        """In order of time."""
        search = Search(text, name, category, min_ms, max_ms)
        return marker_search.single(self._profile, search, "time", None)[0]

    def marker_totals(
        self,
        text: str = "",
        *,
        name: str = "",
        category: str = "",
        min_ms: float = 0,
        max_ms: float = _ANY_LENGTH,
        by: str | None = None,
    ) -> list[MarkerTotal]:
        return marker_search.totals(self._profile, Search(text, name, category, min_ms, max_ms), by)


def load(
    path: StrPath,
    *,
    threads: str | Sequence[str] | None = None,
    between: tuple[str, str] | None = None,
    during: str | None = None,
    waits: bool = False,
    symbols: bool = True,
    symbol_dirs: StrPath | Sequence[StrPath] = (),
) -> LoadedProfile:
    """Read a profile in any format. The arguments are the flags of `profctl report`."""
    remarks = Remarks()
    listed = ",".join(map(str, threads)) if isinstance(threads, list | tuple | set) else threads
    if between is not None and (not isinstance(between, list | tuple) or len(between) != 2):
        raise BadInput(f"between: {between!r} is not two edges.", 'Give such as ("1s", "end").')
    folders = [symbol_dirs] if isinstance(symbol_dirs, str | os.PathLike) else symbol_dirs
    paths = checked_folders([*map(Path, folders)])
    profile = load_named(
        Path(path),
        remarks,
        paths if symbols else None,
        None if listed is None else str(listed),
        between and (str(between[0]), str(between[1])),
        during,
        waits,
    )
    return LoadedProfile(profile, remarks)
