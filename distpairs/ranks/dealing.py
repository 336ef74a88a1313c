"""Decides which rank counts which tiles. Plain code: its callers bring the clock and the mail.

Every missing tile is either free or held by just one rank that is not late.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from distpairs.ranks.pace import Hand, nap_seconds, shortest_seconds
from distpairs.ranks.runs import Costs, TileSet

QUEUED = 2  # runs that a rank holds, so that its device never waits for the next


class Dealer:
    def __init__(self, costs: Costs, missing: TileSet, ranks: int) -> None:
        """`missing` is the ledger's, and shrinks as it does."""
        self._costs, self._missing = costs, missing
        self._free = TileSet(missing)
        self._free_cost = costs.of(missing)
        self._opening_cost = self._free_cost / (2 * QUEUED * ranks)
        self.hands: dict[int, Hand] = {}
        self._rates = np.zeros(ranks)  # of the ranks that take runs
        self._asking: dict[int, None] = {}  # ranks with room for a run, in order of asking
        self._next_review = self._least_reserve = 0.0

    @property
    def nap(self) -> float:
        """The seconds for which requests may go unread, with no device left idle."""
        return nap_seconds(self._least_reserve if self._free else 0.0)

    def join(self, rank: int, rate: float, guessed: bool = True) -> None:
        self.hands[rank] = Hand(rate, guessed)
        self._ask(rank)

    def deal(self, now: float) -> Iterator[tuple[int, range]]:
        """Runs for the ranks that have asked. Call it after every other method."""
        while self._free and self._asking:
            rank = next(iter(self._asking))
            del self._asking[rank]
            hand = self.hands[rank]
            if hand.late or not (run := self._next_run(hand)):
                continue
            hand.started = hand.started if hand.queued else now
            hand.queued[run] = self._costs.of([run])
            self._free.remove(run)
            self._free_cost = max(self._free_cost - hand.queued[run], 0.0)
            self._ask(rank)
            yield rank, run

    def finish(self, rank: int, seconds: float, now: float) -> None:
        """The rank has counted its oldest run, in this many seconds."""
        self.hands[rank].finish(seconds, now)
        self._ask(rank)

    def welcomes_report(self, rank: int) -> bool:
        """A late rank's report spoils those of its stand-ins, which may hold far more."""
        hand = self.hands[rank]
        spoiled = sum(sum(self.hands[other].held.values()) for other in self._stand_ins(hand))
        return spoiled <= 2 * sum(hand.held.values())

    def settle(self, rank: int, entered: bool) -> None:
        """The ledger has entered, or dropped, the rank's report of all that it has finished."""
        hand = self.hands[rank]
        stand_ins = self._stand_ins(hand) if entered else []
        reported, hand.finished = hand.finished, {}
        if hand.late and entered:
            for run in reported:
                self._free.remove(run)
            self._free_cost = self._costs.of(self._free)
        elif not (hand.late or entered):
            self._put_back(reported)
        for other in stand_ins:
            self._give_up_on(other)
        hand.late &= bool(hand.queued)
        self._ask(rank)

    def retire(self, rank: int) -> None:
        """The rank's device has failed."""
        self._give_up_on(rank)
        del self.hands[rank]
        self._asking.pop(rank, None)

    def review(self, now: float) -> None:
        """Look for late ranks. Call it when no message waits, or a punctual rank may seem late."""
        if now < self._next_review:
            return
        self._next_review = now + shortest_seconds(len(self._rates)) / 2
        taking = {rank: hand for rank, hand in self.hands.items() if not hand.late}
        self._least_reserve = min((hand.reserve_seconds for hand in taking.values()), default=0.0)
        to_go = {rank: hand.seconds_to_go(now) for rank, hand in taking.items()}
        left = {r: min(to_go[r] * h.rate, sum(h.queued.values())) for r, h in taking.items()}
        work, rate = self._free_cost + sum(left.values()), float(self._rates.sum())
        for rank, hand in taking.items():
            self._ask(rank)  # again, if it was turned away
            grace = hand.grace_seconds(len(self._rates))
            if min(to_go[rank], now - hand.started) < grace:
                continue
            # It is late if the others would finish everything, its runs too, well before it.
            theirs = work - left[rank] + sum(hand.held.values())
            if (to_go[rank] - grace) * (rate - hand.rate) > 1.5 * theirs:
                hand.fall_behind(now)
                self._give_up_on(rank)
                rate = float(self._rates.sum())

    def _next_run(self, hand: Hand) -> range | None:
        ranks, rate = len(self._rates), float(self._rates.sum())
        # Runs shrink towards the end, so that all ranks finish together. A rank that does most
        # of the work has less need of that, since the end is when it finishes.
        seconds = self._free_cost / rate / (3 - 2 * hand.rate / rate)
        cost = hand.next_cost(seconds, ranks)
        if hand.guessed and ranks > 1:
            cost = min(cost, self._opening_cost)  # leaves some for every device
        run = self._costs.head(next(iter(self._free)), cost)
        if hand.guessed and not hand.queued:
            return run
        # One tile can take a slow rank longer than the faster ones need for all that is free.
        faster = self._rates[self._rates > 2 * hand.rate].sum()
        seconds = (sum(hand.queued.values()) + self._costs.of([run])) / hand.rate
        return None if seconds * faster > 2 * self._free_cost else run

    def _ask(self, rank: int) -> None:
        hand = self.hands[rank]
        self._rates[rank] = 0 if hand.late else hand.rate
        if len(hand.queued) < QUEUED:
            self._asking[rank] = None

    def _stand_ins(self, hand: Hand) -> list[int]:
        """The ranks that have been dealt some of what a late one has finished."""
        if not hand.late:
            return []
        tiles = TileSet(hand.finished)
        taking = ((rank, other) for rank, other in self.hands.items() if not other.late)
        return [rank for rank, other in taking if any(map(tiles.within, other.held))]

    def _give_up_on(self, rank: int) -> None:
        hand = self.hands[rank]
        if not hand.late:
            hand.late, self._rates[rank] = True, 0
            self._put_back(hand.held)

    def _put_back(self, runs: Iterable[range]) -> None:
        for run in runs:
            for part in self._missing.within(run):
                self._free.add(part)
        self._free_cost = self._costs.of(self._free)
