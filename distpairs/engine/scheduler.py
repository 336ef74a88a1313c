"""Decides which rank counts which units. Plain code: its callers bring the clock and messages.

Every missing unit is either free or held by just one rank that is not late.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from distpairs.engine.units import Costs, UnitSet

QUEUED = 2  # ranges that a rank holds, so that its device never waits for the next
FIRST_SECONDS = 0.02  # a range for a rank whose rate is still a guess
GROWTH = 8  # a range is at most this many times what its rank has counted so far
MEMORY_SECONDS = 1.0  # over which a rate is averaged
GRACE_SECONDS, FIRST_GRACE_SECONDS = 0.1, 1.0  # before a rank can count as late

SECONDS_A_REQUEST = 0.00025  # of rank 0's time; with many ranks, ranges grow so that it keeps up
PARTIAL_BYTES_A_SECOND = 50e6  # what rank 0 is asked to add up
PARTIALS_A_SECOND = 8  # from all ranks together, while that is one in UNHURRIED_SECONDS from each
UNHURRIED_SECONDS, LONGEST_UNSENT_SECONDS = 2.0, 10.0

# Each look at messages takes 30 to 150 µs from the threads that count.
LOOKS_A_RANGE, LONGEST_WAIT = 8, 0.05


def shortest_seconds(ranks: int) -> float:
    return max(0.005, ranks * SECONDS_A_REQUEST)


def longest_seconds(ranks: int) -> float:
    return max(0.4, 8 * ranks * SECONDS_A_REQUEST)


def partial_seconds(ranks: int, partial_bytes: int, elapsed: float) -> float:
    """The least time to the next partial of a rank that has more to do. The first come sooner."""
    unhurried = min((ranks - 1) / PARTIALS_A_SECOND, UNHURRIED_SECONDS, elapsed)
    adding = partial_bytes * ranks / PARTIAL_BYTES_A_SECOND
    return min(max(unhurried, adding), LONGEST_UNSENT_SECONDS)


def wait_seconds(range_seconds: float) -> float:
    """How long messages may go unread, while a device has a range of this length to get on with."""
    return min(range_seconds / LOOKS_A_RANGE, LONGEST_WAIT)


@dataclass
class Holding:
    """One rank, and the ranges that it holds, with their costs."""

    rate: float  # cost a second
    guessed: bool
    queued: dict[range, float] = field(default_factory=dict)  # the first is being counted
    finished: dict[range, float] = field(default_factory=dict)  # but not yet sent
    place: int | None = None  # where it should go on, if it counts neighbouring units faster
    started: float = 0.0  # when the first of the queued ranges was begun
    late: bool = False  # its ranges have been put back for others
    patience: float = 1.0  # doubles whenever it is late, so that some attempt is seen through
    _measured_seconds: float = 0.0
    _measured_cost: float = 0.0

    @property
    def held(self) -> dict[range, float]:
        return self.finished | self.queued

    @property
    def reserve_seconds(self) -> float:
        """The work that it will have left when it next asks for more."""
        return sum(list(self.queued.values())[1:]) / self.rate

    def grace_seconds(self, ranks: int) -> float:
        """Allows for dealing its ranges again, too, which takes a round of short ranges."""
        grace = FIRST_GRACE_SECONDS if self.guessed else GRACE_SECONDS
        return self.patience * (grace + shortest_seconds(ranks))

    def finish(self, seconds: float, now: float) -> None:
        units = next(iter(self.queued))
        cost = self.finished[units] = self.queued.pop(units)
        remembered = min(self._measured_seconds, max(MEMORY_SECONDS - seconds, 0))
        self.rate = (self.rate * remembered + cost) / (remembered + seconds + 1e-6)
        self._measured_seconds += seconds
        self._measured_cost += cost
        self.started, self.guessed = now, False

    def next_cost(self, seconds: float, ranks: int) -> float:
        """The work for about that long. One lucky range must not earn a huge one."""
        shortest = shortest_seconds(ranks)
        most = GROWTH * self._measured_cost or max(FIRST_SECONDS, shortest) * self.rate
        return min(min(max(seconds, shortest), longest_seconds(ranks)) * self.rate, most)

    def seconds_to_go(self, now: float) -> float:
        """Until its queue is empty. What is overdue may well take twice as long again."""
        costs, busy = list(self.queued.values()) or [0.0], now - self.started
        overdue = busy - costs[0] / self.rate if self.queued else 0.0
        return max(sum(costs) / self.rate - busy, 2 * overdue, 0.0)

    def fall_behind(self, now: float) -> None:
        self.patience *= 2
        self.rate = min(self.rate, next(iter(self.queued.values())) / (now - self.started))
        self.guessed = False


class Scheduler:
    def __init__(
        self, costs: Costs, missing: UnitSet, ranks: int, homes: Sequence[int] = ()
    ) -> None:
        """`missing` is the ledger's, and shrinks as it does. A rank starts at any home it has."""
        self._costs, self._missing, self._homes = costs, missing, homes
        self._free = UnitSet(missing)
        self._free_cost = costs.of(missing)
        self._opening_cost = self._free_cost / (2 * QUEUED * ranks)
        self.holdings: dict[int, Holding] = {}
        self._rates = np.zeros(ranks)  # of the ranks that take ranges
        self._asking: dict[int, None] = {}  # ranks with room for a range, in order of asking
        self._next_review = self._least_reserve = 0.0

    @property
    def wait(self) -> float:
        """The seconds for which requests may go unread, with no device left idle."""
        return wait_seconds(self._least_reserve if self._free else 0.0)

    @property
    def done(self) -> float:
        """The share of the work that is in the ledger."""
        return self._costs.share_done(self._missing)

    def join(self, rank: int, rate: float, guessed: bool = True) -> None:
        self.holdings[rank] = Holding(
            rate, guessed, place=self._homes[rank] if self._homes else None
        )
        self._ask(rank)

    def deal(self, now: float) -> Iterator[tuple[int, range]]:
        """Ranges for the ranks that have asked. Call it after every other method."""
        while self._free and self._asking:
            rank = next(iter(self._asking))
            del self._asking[rank]
            holding = self.holdings[rank]
            if holding.late or not (units := self._next_range(holding)):
                continue
            holding.started = holding.started if holding.queued else now
            holding.queued[units] = self._costs.of([units])
            holding.place = units.stop if self._homes else None
            self._free.remove(units)
            self._free_cost = max(self._free_cost - holding.queued[units], 0.0)
            self._ask(rank)
            yield rank, units

    def finish(self, rank: int, seconds: float, now: float) -> None:
        """The rank has counted its oldest range, in this many seconds."""
        self.holdings[rank].finish(seconds, now)
        self._ask(rank)

    def welcomes_partial(self, rank: int) -> bool:
        """A late rank's partial spoils those of its stand-ins, which may hold far more."""
        holding = self.holdings[rank]
        spoiled = sum(sum(self.holdings[other].held.values()) for other in self._stand_ins(holding))
        return spoiled <= 2 * sum(holding.held.values())

    def settle(self, rank: int, entered: bool) -> None:
        """The ledger has entered, or dropped, the rank's partial of all that it has finished."""
        holding = self.holdings[rank]
        stand_ins = self._stand_ins(holding) if entered else []
        sent, holding.finished = holding.finished, {}
        if holding.late and entered:
            for units in sent:
                self._free.remove(units)
            self._free_cost = self._costs.of(self._free)
        elif not (holding.late or entered):
            self._put_back(sent)
        for other in stand_ins:
            self._give_up_on(other)
        holding.late &= bool(holding.queued)
        self._ask(rank)

    def retire(self, rank: int) -> None:
        """The rank's device has failed."""
        self._give_up_on(rank)
        del self.holdings[rank]
        self._asking.pop(rank, None)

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
        left = {r: min(to_go[r] * h.rate, sum(h.queued.values())) for r, h in taking.items()}
        work, rate = self._free_cost + sum(left.values()), float(self._rates.sum())
        for rank, holding in taking.items():
            self._ask(rank)  # again, if it was turned away
            grace = holding.grace_seconds(len(self._rates))
            if min(to_go[rank], now - holding.started) < grace:
                continue
            # It is late if the others would finish everything, its ranges too, well before it.
            theirs = work - left[rank] + sum(holding.held.values())
            if (to_go[rank] - grace) * (rate - holding.rate) > 1.5 * theirs:
                holding.fall_behind(now)
                self._give_up_on(rank)
                rate = float(self._rates.sum())

    def _next_range(self, holding: Holding) -> range | None:
        ranks, rate = len(self._rates), float(self._rates.sum())
        # Ranges shrink towards the end, so that all ranks finish together. A rank that does most
        # of the work has less need of that, since the end is when it finishes.
        seconds = self._free_cost / rate / (3 - 2 * holding.rate / rate)
        cost = holding.next_cost(seconds, ranks)
        if holding.guessed and ranks > 1:
            cost = min(cost, self._opening_cost)  # leaves some for every device
        units = self._costs.head(self._free_for(holding), cost)
        if holding.guessed and not holding.queued:
            return units
        # One unit can take a slow rank longer than the faster ones need for all that is free.
        faster = self._rates[self._rates > 2 * holding.rate].sum()
        seconds = (sum(holding.queued.values()) + self._costs.of([units])) / holding.rate
        return None if seconds * faster > 2 * self._free_cost else units

    def _free_for(self, holding: Holding) -> range:
        """A rank goes on from where it is, or else takes its part of the longest range left."""
        if holding.place is None:
            return next(iter(self._free))
        if ahead := self._free.range_from(holding.place):
            return ahead
        most = max(self._free, key=lambda units: self._costs.of([units]))
        rivals = sum(h.rate for h in self.holdings.values() if h.place == most.start and not h.late)
        theirs = self._costs.head(most, self._costs.of([most]) * rivals / (rivals + holding.rate))
        return (rivals and most[len(theirs) :]) or most

    def _ask(self, rank: int) -> None:
        holding = self.holdings[rank]
        self._rates[rank] = 0 if holding.late else holding.rate
        if len(holding.queued) < QUEUED:
            self._asking[rank] = None

    def _stand_ins(self, holding: Holding) -> list[int]:
        """The ranks that have been dealt some of what a late one has finished."""
        if not holding.late:
            return []
        units = UnitSet(holding.finished)
        taking = ((rank, other) for rank, other in self.holdings.items() if not other.late)
        return [rank for rank, other in taking if any(map(units.within, other.held))]

    def _give_up_on(self, rank: int) -> None:
        holding = self.holdings[rank]
        if not holding.late:
            holding.late, self._rates[rank] = True, 0
            self._put_back(holding.held)

    def _put_back(self, ranges: Iterable[range]) -> None:
        for units in ranges:
            for part in self._missing.within(units):
                self._free.add(part)
        self._free_cost = self._costs.of(self._free)
