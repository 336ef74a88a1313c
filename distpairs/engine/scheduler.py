"""Decides which rank counts which units. Plain code: its callers bring the clock and messages.

Every missing unit is either free or held by just one rank, and counts only for its holder. A rank
works along a stretch of neighbouring units, so that it touches few rows of sums, and few shards.
"""

import math
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from distpairs.engine.units import Costs, UnitSet

QUEUED = 2  # ranges that a rank holds, so that its device never waits for the next
FIRST_SECONDS = 0.02  # a range for a rank whose rate is still a guess
GROWTH = 8  # a range is at most this many times what its rank has counted so far
MEMORY_SECONDS = 1.0  # over which a rate is averaged
GRACE_SECONDS, FIRST_GRACE_SECONDS = 0.1, 1.0  # before a rank can count as late
OVERHEADS_A_RANGE = 4  # a range lasts at least so many times what even the shortest would

SECONDS_A_REQUEST = 0.00025  # of rank 0's time; with many ranks, ranges grow so that it keeps up

# Each look at messages takes 30 to 150 µs from the threads that count.
LOOKS_A_RANGE, LONGEST_WAIT = 8, 0.05


def shortest_seconds(ranks: int) -> float:
    return max(0.005, ranks * SECONDS_A_REQUEST)


def longest_seconds(ranks: int) -> float:
    return max(0.4, 8 * ranks * SECONDS_A_REQUEST)


def wait_seconds(range_seconds: float) -> float:
    """How long messages may go unread, while a device has a range of this length to get on with."""
    return min(range_seconds / LOOKS_A_RANGE, LONGEST_WAIT)


@dataclass
class Holding:
    """One rank, and the units that it has been dealt."""

    rate: float  # cost a second
    guessed: bool
    units: UnitSet = field(default_factory=UnitSet)  # counted or not, and not yet in the ledger
    # With their costs. The first is being counted.
    queued: deque[tuple[range, float]] = field(default_factory=deque)
    started: float = 0.0  # when that was begun
    overhead: float = math.inf  # the least seconds in which it has taken a range's sums
    late: bool = False  # it is dealt nothing until it has answered, and its queue is empty
    recalled: bool = False  # it owes an answer
    failed: bool = False
    patience: float = 1.0  # doubles whenever it is late, so that some attempt is seen through
    _measured_seconds: float = 0.0
    _measured_cost: float = 0.0

    @property
    def finished(self) -> UnitSet:
        finished = UnitSet(self.units)
        for units, _ in self.queued:
            finished.remove(units)
        return finished

    @property
    def queued_cost(self) -> float:
        return sum(cost for _, cost in self.queued)

    @property
    def reserve_seconds(self) -> float:
        """The work that it will have left when it next asks for more."""
        return (self.queued_cost - self.queued[0][1]) / self.rate if self.queued else 0.0

    def grace_seconds(self, ranks: int) -> float:
        """Allows for dealing its ranges again, too, which takes a round of short ranges."""
        grace = FIRST_GRACE_SECONDS if self.guessed else GRACE_SECONDS
        return self.patience * (grace + self._shortest_seconds(ranks))

    def finish(self, seconds: float, taking: float, now: float) -> None:
        _, cost = self.queued.popleft()
        self.overhead = min(self.overhead, taking)
        seconds += taking - self.overhead
        remembered = min(self._measured_seconds, max(MEMORY_SECONDS - seconds, 0))
        self.rate = (self.rate * remembered + cost) / (remembered + seconds + 1e-6)
        self._measured_seconds += seconds
        self._measured_cost += cost
        self.started, self.guessed = now, False

    def next_cost(self, seconds: float, ranks: int) -> float:
        """The work for about that long. One lucky range must not earn a huge one."""
        shortest = self._shortest_seconds(ranks)
        most = GROWTH * self._measured_cost or max(FIRST_SECONDS, shortest) * self.rate
        return min(max(min(seconds, longest_seconds(ranks)), shortest) * self.rate, most)

    def overdue_seconds(self, now: float) -> float:
        return now - self.started - self.queued[0][1] / self.rate if self.queued else 0.0

    def seconds_to_go(self, now: float) -> float:
        """Until its queue is empty. What is overdue may well take twice as long again."""
        expected = self.queued_cost / self.rate - (now - self.started)
        return max(expected, 2 * self.overdue_seconds(now), 0.0)

    def fall_behind(self, now: float) -> None:
        self.rate = min(self.rate, self.queued[0][1] / (now - self.started))
        self.guessed = False

    def _shortest_seconds(self, ranks: int) -> float:
        overhead = self.overhead if self._measured_cost else 0.0
        return max(shortest_seconds(ranks), OVERHEADS_A_RANGE * overhead)


class Stretches:
    """The free units. Each rank has a stretch of them ahead of it, and the rest are spare."""

    def __init__(self, costs: Costs, free: UnitSet, ranks: int, homes: Sequence[int]) -> None:
        self._costs, self._spare = costs, UnitSet(free)
        self.cost, self._units = costs.of(free), sum(map(len, free))
        self._ahead, self._ahead_costs = [range(0)] * ranks, np.zeros(ranks)
        for rank in sorted(range(len(homes)), key=homes.__getitem__, reverse=True):
            self._claim(rank, self._spare.range_from(homes[rank]))
        self._is_shared_out = bool(homes)

    def __bool__(self) -> bool:
        return self._units > 0

    def ahead_of(self, rank: int, wanted: float, rates: np.ndarray) -> range:
        """At the end of its stretch, a rank takes a spare one, or the far end of another's."""
        if not self._is_shared_out:
            self._share_out(rates)
        if not self._ahead[rank] and self._spare:
            self._claim(rank, next(iter(self._spare)))
        elif not self._ahead[rank]:
            shares = self._ahead_costs * rates[rank] / (rates + rates[rank])
            # Ranks with near numbers add their sums together early, so they should share rows.
            nearness = (1 + np.abs(np.arange(len(rates)) - rank)) ** -0.5
            other = int(np.argmax(shares * nearness))
            theirs, left = self._ahead[other], self._ahead_costs[other] - max(shares[other], wanted)
            kept = len(self._costs.head(theirs, left)) % len(theirs) if left > 0 else 0
            self._set(other, theirs[:kept])
            self._set(rank, theirs[kept:])
        return self._ahead[rank]

    def take(self, rank: int, units: range) -> float:
        """The start of its stretch. Returns their cost."""
        cost = self._costs.of([units])
        self._set(rank, self._ahead[rank][len(units) :])
        self.cost, self._units = max(self.cost - cost, 0.0), self._units - len(units)
        return cost

    def put_back(self, ranges: Iterable[range]) -> None:
        for units in ranges:
            self._spare.add(units)
            self.cost, self._units = self.cost + self._costs.of([units]), self._units + len(units)

    def _share_out(self, rates: np.ndarray) -> None:
        self._is_shared_out, left, later = True, self.cost, np.cumsum(rates[::-1])[::-1]
        for rank in np.flatnonzero(rates).tolist():
            if first := next(iter(self._spare), None):
                self._claim(rank, self._costs.head(first, left * rates[rank] / later[rank]))
                left -= self._ahead_costs[rank]

    def _claim(self, rank: int, units: range) -> None:
        self._spare.remove(units)
        self._set(rank, units)

    def _set(self, rank: int, units: range) -> None:
        self._ahead[rank] = units
        self._ahead_costs[rank] = self._costs.of([units]) + 1e-9 * len(units)  # none are free


class Scheduler:
    def __init__(
        self, costs: Costs, missing: UnitSet, ranks: int, homes: Sequence[int] = ()
    ) -> None:
        """A rank starts at its home, if the work has any."""
        self._costs, self._free = costs, Stretches(costs, missing, ranks, homes)
        self._opening_cost = self._free.cost / (2 * QUEUED * ranks)
        self.holdings: dict[int, Holding] = {}
        self.recalls: deque[int] = deque()  # the ranks to be told so
        self._rates = np.zeros(ranks)  # of the ranks that take ranges
        self._asking: dict[int, None] = {}  # ranks with room for a range, in order of asking
        self._counting: set[int] = set()  # those that are not late, and have a queue
        self._next_review = self._least_reserve = 0.0

    @property
    def wait(self) -> float:
        """The seconds for which requests may go unread, with no device left idle."""
        return wait_seconds(self._least_reserve if self._free else 0.0)

    @property
    def is_counted(self) -> bool:
        """All that is missing lies in the ranks' sums."""
        return not (self._free or self._counting)

    @property
    def free_share(self) -> float:
        return self._free.cost / (self._costs.total or 1)

    @property
    def done(self) -> float:
        """The share of the work that is counted."""
        queued = sum(self.holdings[rank].queued_cost for rank in self._counting)
        return max(1 - (self._free.cost + queued) / (self._costs.total or 1), 0.0)

    def join(self, rank: int, rate: float, guessed: bool = True) -> None:
        self.holdings[rank] = Holding(rate, guessed)
        self._ask(rank)

    def deal(self, now: float) -> Iterator[tuple[int, range]]:
        """Ranges for the ranks that have asked. Call it after every other method."""
        while self._free and self._asking:
            rank = next(iter(self._asking))
            del self._asking[rank]
            holding = self.holdings[rank]
            if holding.late or not (units := self._next_range(rank, now)):
                continue
            holding.started = holding.started if holding.queued else now
            holding.queued.append((units, self._free.take(rank, units)))
            holding.units.add(units)
            self._ask(rank)
            yield rank, units

    def finish(self, rank: int, seconds: float, taking: float, now: float) -> None:
        """The rank has counted its oldest range in these seconds, and then taken the sums."""
        self.holdings[rank].finish(seconds, taking, now)
        self._ask(rank)

    def settle(self, ranges: Mapping[int, list[range]]) -> bool:
        """Whether a partial of these ranks' ranges is for the ledger. If any has been taken from
        its rank, the whole is lost."""
        welcome = all(self.holdings[rank].units.holds(own) for rank, own in ranges.items())
        for rank, own in ranges.items():
            if welcome:
                self.holdings[rank].units.take(own)
            else:
                self.write_off(rank, own)
        return welcome

    def write_off(self, rank: int, ranges: Iterable[range]) -> None:
        """Those of these units that the rank still holds are free again."""
        held = self.holdings[rank].units
        for units in list(ranges):
            self._free.put_back(held.within(units))
            held.remove(units)

    def recall(self, rank: int, failed: bool = False) -> None:
        """The rank is to hand in its sums at once, and loses the ranges that are not in them."""
        holding = self.holdings[rank]
        if not holding.recalled:
            self.recalls.append(rank)
            holding.patience *= 2
        holding.late = holding.recalled = True
        holding.failed |= failed
        self._ask(rank)

    def answered(self, rank: int) -> None:
        """A recalled rank's partial has been settled."""
        holding = self.holdings[rank]
        holding.recalled = False
        self.write_off(rank, (units for units, _ in holding.queued))
        self._ask(rank)

    def review(self, now: float) -> None:
        """Look for late ranks. Call it when no message waits, or a punctual rank may seem late."""
        if now < self._next_review:
            return
        self._next_review = now + shortest_seconds(len(self._rates)) / 2
        taking = {rank: holding for rank, holding in self.holdings.items() if not holding.late}
        self._least_reserve = min(
            (holding.reserve_seconds for holding in taking.values()), default=0.0
        )
        to_go = {rank: holding.seconds_to_go(now) for rank, holding in taking.items()}
        left = {r: min(to_go[r] * h.rate, h.queued_cost) for r, h in taking.items()}
        work, rate = self._free.cost + sum(left.values()), float(self._rates.sum())
        fastest = float(self._rates.max())
        for rank, holding in taking.items():
            self._ask(rank)  # again, if it was turned away
            grace = holding.grace_seconds(len(self._rates))
            if min(to_go[rank], now - holding.started) < grace:
                continue
            # It is late if the others would finish everything, its ranges too, well before it.
            # They cannot share out one unit.
            theirs, spare = work - left[rank] + holding.queued_cost, to_go[rank] - grace
            unit = max(cost / len(units) for units, cost in holding.queued)
            if spare * (rate - holding.rate) > 1.5 * theirs and spare * fastest > 1.5 * unit:
                holding.fall_behind(now)
                self.recall(rank)
                rate = float(self._rates.sum())

    def _next_range(self, rank: int, now: float) -> range | None:
        holding, ranks, rate = self.holdings[rank], len(self._rates), float(self._rates.sum())
        # Where units are long, the others may be done with all that is free before it could begin.
        busy = holding.seconds_to_go(now) - 2 * shortest_seconds(ranks) if holding.queued else 0.0
        if busy * (rate - holding.rate) > self._free.cost:
            return None
        # Ranges shrink towards the end, so that all ranks finish together. A rank that does most
        # of the work has less need of that, since the end is when it finishes.
        seconds = self._free.cost / rate / (3 - 2 * holding.rate / rate)
        cost = holding.next_cost(seconds, ranks)
        if holding.guessed and ranks > 1:
            cost = min(cost, self._opening_cost)  # leaves some for every device
        units = self._costs.head(self._free.ahead_of(rank, cost, self._rates), cost)
        if holding.guessed and not holding.queued:
            return units
        # One unit can take a slow rank longer than the faster ones need for all that is free.
        faster = self._rates[self._rates > 2 * holding.rate].sum()
        seconds = (holding.queued_cost + self._costs.of([units])) / holding.rate
        return None if seconds * faster > 2 * self._free.cost else units

    def _ask(self, rank: int) -> None:
        holding = self.holdings[rank]
        holding.late &= holding.recalled or holding.failed or bool(holding.queued)
        self._rates[rank] = 0 if holding.late else holding.rate
        is_counting = holding.queued and not holding.late
        (self._counting.add if is_counting else self._counting.discard)(rank)
        if len(holding.queued) < QUEUED:
            self._asking[rank] = None
