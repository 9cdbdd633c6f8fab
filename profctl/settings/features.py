"""From lists as people type them to a feature set that is valid for one build.

The lists come from several places, and features imply or cancel each other. So each chosen feature
remembers the list that chose it. When two choices conflict, one that the user typed wins over one
from a preset or the default, with a note. Two typed choices that conflict are an error.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from profctl.errors import BadInput, BadInputs
from profctl.remarks import Remarks
from profctl.settings.catalogue import Build
from profctl.text import did_you_mean

_NUMBER = re.compile(r"[0-9]{1,20}|0x[0-9a-f]{1,16}|0b[01]{1,64}")


@dataclass(frozen=True)
class FeatureList:
    """Bare names replace the set so far, and +name or -name edits it."""

    items: Sequence[str]
    origin: str
    typed: bool  # a flag must be honoured; a preset gives way with a note


def select_features(lists: Iterable[FeatureList], build: Build, remarks: Remarks) -> frozenset[str]:
    """The default with each list applied in turn. Raises all the problems together."""
    selection = _Selection(build)
    for each in lists:
        selection.apply(each)
    selection.drop_unavailable()
    selection.resolve_leaf()
    selection.resolve_conflicts()
    if selection.problems:
        raise BadInputs(selection.problems)
    for note in selection.notes:
        remarks.note(note)
    return frozenset(name for chosen in selection.chosen for name in selection.with_implied(chosen))


class _Selection:
    def __init__(self, build: Build) -> None:
        self.build = build
        self.features = build.features
        default = FeatureList((), "the default", typed=False)
        self.chosen = dict.fromkeys(sorted(build.default_features), default)
        self.removed: dict[str, FeatureList] = {}
        self.problems: list[BadInput] = []
        self.notes: list[str] = []

    def apply(self, source: FeatureList) -> None:
        named: dict[str, set[str]] = {"": set(), "+": set(), "-": set()}
        for item in source.items:
            word = item.strip().lower()
            sign = word[:1] if word[:1] in ("+", "-") else ""
            named[sign] |= self._names(word.removeprefix(sign).strip(), source)
            if not sign:
                self.chosen, self.removed = {}, {}
        added = named[""] | named["+"]
        for name in sorted(added & named["-"]):
            self._problem(source, f"{name} is both added and removed.", "Keep one of the two.")
        for name in sorted(added):
            self.chosen[name] = source
            self.removed.pop(name, None)
        for name in sorted(named["-"]):
            self.chosen.pop(name, None)
            self.removed[name] = source
            if name not in self.build.bits and self.features[name].gone:
                self.notes.append(f"-{name} changes nothing: it is {self.build.lacks(name)}.")

    def _names(self, word: str, source: FeatureList) -> set[str]:
        if word in self.features:
            return {word}
        if _NUMBER.fullmatch(word):
            return self._names_of_bitset(int(word, 10 if word.isdigit() else 0), source)
        fix = did_you_mean(word, self.features, "`profctl features` lists them.")
        if any(separator in word for separator in " ;"):
            fix = "Put commas between the names."
        self._problem(source, f"there is no feature '{word}'.", fix)
        return set()

    def _names_of_bitset(self, bitset: int, source: FeatureList) -> set[str]:
        names = {name for name, bit in self.build.bits.items() if bitset >> bit & 1}
        if self.build.source == "assumed":
            cause = "bits move between versions, and this build's table is not known."
            self._problem(source, cause, "Name the features, or give --firefox PATH.")
            return set()
        if bitset != self.build.bitset(names):
            cause = f"{bitset} has bits that Firefox {self.build.version} does not use."
            self._problem(source, cause, "Name the features: bits move between versions.")
        return names

    def drop_unavailable(self) -> None:
        for name, source in list(self.chosen.items()):
            if not (reason := self.build.lacks(name)):
                continue
            del self.chosen[name]
            if name == "cpu" and not source.typed:  # a build without the bit always records it
                continue
            walks = name == "stackwalk"
            if source.typed:
                fix = "Use leaf, which records the top native frame." if walks else "Leave it out."
                self._problem(source, f"{name} is unavailable ({reason}).", fix)
                continue
            outcome = "replaced by leaf" if walks else "left out"
            self.notes.append(f"{name}, from {source.origin}, is {outcome} ({reason}).")
            if walks:
                self.chosen.setdefault("leaf", source)

    def resolve_leaf(self) -> None:
        """Without a bit, leaf is the absence of stackwalk, so only one of them can stay."""
        if "leaf" in self.build.bits or not {"leaf", "stackwalk"} <= self.chosen.keys():
            return
        if self.chosen["leaf"].typed and not self.chosen["stackwalk"].typed:
            self._drop("stackwalk", "leaf")
        else:
            del self.chosen["leaf"]
            self.notes.append("leaf adds nothing to stackwalk, which records whole stacks.")

    def with_implied(self, name: str) -> set[str]:
        implied = [each for each in self.features[name].implies if not self.build.lacks(each)]
        return {name}.union(*map(self.with_implied, implied))

    def resolve_conflicts(self) -> None:
        for name in sorted(self.chosen, key=lambda each: not self.chosen[each].typed):
            if name not in self.chosen:
                continue
            brought = self.with_implied(name)
            for needed in sorted(brought & self.removed.keys()):
                self._resolve_removal(name, needed)
            cancelled = {other for each in brought for other in self.features[each].cancels}
            for other in sorted(cancelled):
                # tracing needs both js and nostacksampling
                needed_too = any(
                    other in self.with_implied(each) - {each} and self.with_implied(each) & brought
                    for each in self.chosen
                )
                if name in self.chosen and other in self.chosen and not needed_too:
                    self._resolve_pair(name, other)

    def _resolve_removal(self, name: str, needed: str) -> None:
        if name not in self.chosen:
            return
        if not self.chosen[name].typed:
            self._drop(name, f"-{needed}")
        elif self.removed[needed].typed:
            cause = f"{name} implies {needed}, which is removed."
            self._problem(self.chosen[name], cause, f"Leave out {name} or -{needed}.")

    def _resolve_pair(self, name: str, cancelled: str) -> None:
        if not self.chosen[cancelled].typed:
            self._drop(cancelled, name)
        elif not self.chosen[name].typed:
            self._drop(name, cancelled)
        else:
            self._problem(self.chosen[name], f"{name} cancels {cancelled}.", "Keep one of the two.")

    def _drop(self, loser: str, winner: str) -> None:
        source = self.chosen.pop(loser)
        if source is not self.chosen[winner]:  # a preset of Firefox's may list both, to no effect
            self.notes.append(f"{winner} cancels {loser}, from {source.origin}.")

    def _problem(self, source: FeatureList, cause: str, fix: str) -> None:
        self.problems.append(BadInput(f"{source.origin}: {cause}", fix))
