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

    def charge(self, batch: Batch, share: float, charges: Charges) -> None:
        """`share` is the part of the batch that is in the time that is looked at."""
        calls, suspects = _calls_in(batch), self._suspects_in(batch)
        if not calls:
            charges.leave("unmarked", batch.usage.times(share), calls)
        elif suspects:
            self._charge_suspects(batch, share, charges)
        elif batch.is_backlog:
            charges.leave("init", batch.usage.times(share), Counter())
        elif batch.usage.bytes:  # none of its calls can have written that
            charges.leave("unmarked", batch.usage.times(share), Counter())
        elif len(calls) == 1 and not batch.follows_unmarked:
            charges.charged[batch.calls[0].subject] += batch.usage.times(share)
        else:
            charges.leave("cheap", batch.usage.times(share), calls)

    def _charge_suspects(self, batch: Batch, share: float, charges: Charges) -> None:
        suspects = self._suspects_in(batch)
        cheap = self._cheap_part(batch)
        if cheap.cpu_ms:
            charges.leave("cheap", cheap.times(share), _calls_in(batch) - suspects)
        left = batch.usage - cheap
        unknown = Counter({each: n for each, n in suspects.items() if each not in self._prices})
        if len(suspects) > 1 or batch.is_backlog:
            # The smallest first, so that an error in a large cost cannot swallow a small one.
            known = {s: self._prices[s].times(n) for s, n in suspects.items() if s not in unknown}
            for subject, usual in sorted(known.items(), key=lambda each: each[1].cpu_ms):
                taken = usual.at_most(left)
                charges.charged[subject] += taken.times(share)
                left -= taken
        # A little may be left only because the known costs vary, and then it can be anyone's.
        if self._counts_bytes and left.bytes < batch.usage.bytes * _USUAL_ERROR:
            unknown = Counter()
        remaining = unknown or suspects
        [(subject, calls)] = remaining.most_common(1)
        if len(remaining) == 1 and self._is_sure(batch, subject):
            charges.charged[subject] += left.times(share)
            return
        if unknown and (own := self._least_own_share(batch, left, calls, unknown.total() - calls)):
            charges.charged[subject] += left.times(share * own)
            left = left.times(1 - own)
        if left.cpu_ms or left.bytes:
            charges.leave("init" if batch.is_backlog else "mixed", left.times(share), remaining)

    def _least_own_share(self, batch: Batch, left: Usage, calls: int, other_calls: int) -> float:
        """Of `left`, by rule 4. All calls of one metric make the same number of writes."""
        if not (self._counts_writes and left.bytes and other_calls):
            return 0
        writes = round(batch.write_calls * left.bytes / batch.usage.bytes)
        for_each_call = ceil((writes - other_calls * _MOST_WRITES_OF_A_CALL) / calls)
        for_each_call = min(for_each_call, writes // calls)
        if for_each_call < 1:
            return 0
        others_bytes = (writes - for_each_call * calls) * self._largest_write
        return max(0, 1 - others_bytes / left.bytes)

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
