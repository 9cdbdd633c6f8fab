"""Decides whose each batch's cost is.

Most metrics only change a number in memory, and cost microseconds. A few make the dispatcher write
to a file on each call, and those cost nearly everything. So a batch with several metrics in it is
never divided by their numbers of calls. It is solved by elimination:

1. A metric that writes does so at least once for each call. One that was in batches with fewer
   writes than it had calls is cheap. The others are suspects.
2. A batch with one suspect is that suspect's, less the usual cost of the cheap calls in it. This
   also gives the suspect's cost for each call.
3. In a batch with several suspects, those with a known cost are charged that. If just one is left,
   the remainder is its own.
4. If several are left, the one with the most calls is charged for the writes that the others had
   too few calls to make.

Whatever these rules do not settle stays in a row of its own, with the reason.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from math import ceil
from statistics import median

from profctl.analysis.glean.batches import Batch, Usage
from profctl.analysis.glean.calls import Subject
from profctl.analysis.glean.results import Reason

# Of a suspect's batches, this share has enough writes. A count that was read late can land in the
# next batch, so one exception does not clear a metric that has many batches.
_LEAST_WRITING_SHARE = 0.75
_USUAL_ERROR = 0.1
_MOST_WRITES_OF_A_CALL = 10  # a metric rewrites the store once for each ping that it is sent in


@dataclass
class Charges:
    charged: dict[Subject, Usage] = field(default_factory=lambda: defaultdict(Usage))
    rest: dict[Reason, Usage] = field(default_factory=lambda: defaultdict(Usage))
    candidates: dict[Reason, Counter[Subject]] = field(default_factory=lambda: defaultdict(Counter))

    def leave(self, reason: Reason, usage: Usage, candidates: Counter[Subject]) -> None:
        self.rest[reason] += usage
        self.candidates[reason].update(candidates)


class Accountant:
    """It learns from all batches of the recording, and can then charge any of them."""

    def __init__(self, batches: Sequence[Batch], counts_bytes: bool, counts_writes: bool) -> None:
        self._counts_bytes, self._counts_writes = counts_bytes, counts_writes
        self._calls = Counter(call.subject for batch in batches for call in batch.calls)
        self._suspects = self._find_suspects(batches)
        usual = [batch for batch in batches if batch.calls and not batch.is_backlog]
        cheap = [batch for batch in usual if counts_bytes and not batch.usage.bytes]
        cheap_calls = sum(len(batch.calls) for batch in cheap)
        self._cheap_call_ms = sum(batch.usage.cpu_ms for batch in cheap) / max(1, cheap_calls)
        self._prices = self._find_prices(usual)
        sizes = (batch.usage.bytes / batch.write_calls for batch in batches if batch.write_calls)
        self._largest_write = max(sizes, default=0)

    def charge(self, batch: Batch, share: Usage, charges: Charges) -> None:
        """`share` has the part of each of its figures that is in the time that is looked at."""
        calls, suspects = _calls_in(batch), self._suspects_in(batch)
        if not calls:
            charges.leave("unmarked", batch.usage.part(share), calls)
        elif suspects:
            self._charge_suspects(batch, share, charges)
        elif batch.is_backlog:
            charges.leave("init", batch.usage.part(share), Counter())
        elif batch.usage.bytes:  # none of its calls can have written that
            charges.leave("unmarked", batch.usage.part(share), Counter())
        elif len(calls) == 1 and not batch.follows_unmarked:
            charges.charged[batch.calls[0].subject] += batch.usage.part(share)
        else:
            charges.leave("cheap", batch.usage.part(share), calls)

    def _charge_suspects(self, batch: Batch, share: Usage, charges: Charges) -> None:
        """Takes the cheap calls and the known costs out of the batch, and then settles the rest."""
        suspects = self._suspects_in(batch)
        cheap = self._cheap_part(batch)
        if cheap.cpu_ms:
            charges.leave("cheap", cheap.part(share), _calls_in(batch) - suspects)
        known, rest = self._take_known_costs(batch, batch.usage - cheap)
        for subject, usage in known.items():
            charges.charged[subject] += usage.part(share)

        unpriced = self._unpriced_suspects(batch, rest)
        candidates = unpriced or suspects
        [(most_called, _)] = candidates.most_common(1)
        if len(candidates) == 1 and self._is_sure(batch, most_called):  # rules 2 and 3
            charges.charged[most_called] += rest.part(share)
            return
        own = self._least_own_share(batch, rest, unpriced)  # rule 4
        if own:
            charges.charged[most_called] += rest.times(own).part(share)
        unsettled = rest.times(1 - own)
        if unsettled.cpu_ms or unsettled.bytes:
            reason: Reason = "init" if batch.is_backlog else "mixed"
            charges.leave(reason, unsettled.part(share), candidates)

    def _take_known_costs(self, batch: Batch, usage: Usage) -> tuple[dict[Subject, Usage], Usage]:
        """Rule 3: what the suspects with a known price take of `usage`, and what is left of it."""
        suspects = self._suspects_in(batch)
        if len(suspects) == 1 and not batch.is_backlog:  # rule 2 needs no price
            return {}, usage
        usual = {s: self._prices[s].times(n) for s, n in suspects.items() if s in self._prices}
        taken = {}
        # The smallest first, so that an error in a large cost cannot swallow a small one.
        for subject in sorted(usual, key=lambda each: usual[each].cpu_ms):
            taken[subject] = usual[subject].at_most(usage)
            usage -= taken[subject]
        return taken, usage

    def _unpriced_suspects(self, batch: Batch, rest: Usage) -> Counter[Subject]:
        """Those that `rest` must be from, with their calls."""
        if self._counts_bytes and rest.bytes < batch.usage.bytes * _USUAL_ERROR:
            return Counter()  # so little may be left only because the known costs vary
        suspects = self._suspects_in(batch)
        return Counter({each: n for each, n in suspects.items() if each not in self._prices})

    def _least_own_share(self, batch: Batch, rest: Usage, suspects: Counter[Subject]) -> float:
        """Rule 4: the share of `rest` that is surely the most called suspect's.

        Say there were 100 writes, for 40 calls of it and 3 of others. The others made at most 30,
        which leaves 70. All calls of one metric write equally often, so its calls wrote twice each.
        That is 80 writes, and the others have at most the bytes of 20 of the largest.
        """
        if len(suspects) < 2 or not self._counts_writes or not rest.bytes:
            return 0
        own_calls = max(suspects.values())
        other_calls = suspects.total() - own_calls
        writes = round(batch.write_calls * rest.bytes / batch.usage.bytes)
        least_own_writes = writes - other_calls * _MOST_WRITES_OF_A_CALL
        writes_per_call = min(ceil(least_own_writes / own_calls), writes // own_calls)
        if writes_per_call < 1:
            return 0
        most_other_bytes = (writes - writes_per_call * own_calls) * self._largest_write
        return max(0, 1 - most_other_bytes / rest.bytes)

    def _find_suspects(self, batches: Sequence[Batch]) -> set[Subject]:
        seen, could_write = Counter[Subject](), Counter[Subject]()
        for batch in batches:
            for subject, calls in _calls_in(batch).items():
                seen[subject] += 1
                if self._counts_writes:
                    could_write[subject] += batch.write_calls >= calls
                else:
                    could_write[subject] += batch.usage.bytes > 0 or not self._counts_bytes
        return {each for each in seen if could_write[each] >= _LEAST_WRITING_SHARE * seen[each]}

    def _find_prices(self, batches: Sequence[Batch]) -> dict[Subject, Usage]:
        """The usual cost of one call, from the batches in which it was the only suspect."""
        alone: dict[Subject, list[Usage]] = defaultdict(list)
        for batch in batches:
            if len(suspects := self._suspects_in(batch)) == 1:
                [(subject, calls)] = suspects.items()
                if self._is_sure(batch, subject):
                    alone[subject].append((batch.usage - self._cheap_part(batch)).times(1 / calls))
        return {
            subject: Usage(
                median(each.cpu_ms for each in usages),
                median(each.disk_ms for each in usages),
                median(each.bytes for each in usages),
            )
            for subject, usages in alone.items()
        }

    def _suspects_in(self, batch: Batch) -> Counter[Subject]:
        if self._counts_bytes and not batch.usage.bytes:
            return Counter()
        return Counter(call.subject for call in batch.calls if call.subject in self._suspects)

    def _cheap_part(self, batch: Batch) -> Usage:
        """A cheap call costs less among others than alone, where it also pays for the wake-up."""
        if batch.is_backlog:  # there they are too many for an estimate
            return Usage()
        calls = len(batch.calls) - self._suspects_in(batch).total()
        return Usage(min(calls * self._cheap_call_ms, batch.usage.cpu_ms / 4))

    def _is_sure(self, batch: Batch, subject: Subject) -> bool:
        """Some tasks have no marker. One call may have met one of those by chance, unless it was
        this call that woke the dispatcher."""
        if batch.is_backlog:  # many of Glean's own first tasks are in it
            return False
        woke_it = batch.calls[0].subject == subject and not batch.follows_unmarked
        return woke_it or subject.is_ping or self._calls[subject] > 1


def _calls_in(batch: Batch) -> Counter[Subject]:
    return Counter(call.subject for call in batch.calls)
