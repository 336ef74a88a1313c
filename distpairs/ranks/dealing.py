"""Decides which rank counts which tiles. Plain code: its callers bring the clock and the mail."""

from collections import deque
from dataclasses import dataclass, field

from distpairs.ranks.runs import Costs, TileSet

QUEUED = 2  # runs that a rank holds, so that its device never waits for the next
FIRST_SECONDS = 0.02  # a run for a rank whose rate is still a guess
SHORTEST_SECONDS, LONGEST_SECONDS = 0.005, 0.4
SECONDS_A_REQUEST = 0.0004  # of rank 0's time; with many ranks, runs grow so that it keeps up
GRACE_SECONDS, FIRST_GRACE_SECONDS = 0.1, 1.0  # before a rank counts as late
MEMORY_SECONDS = 1.0  # over which a rate is averaged


@dataclass
class Hand:
    """What the dealer knows of one rank."""

    rate: float  # cost a second
    measured_seconds: float = 0.0
    queued: deque[range] = field(default_factory=deque)  # the first is being counted
    started: float = 0.0  # when the first was begun
    finished: list[range] = field(default_factory=list)  # but not yet reported
    late: bool = False  # its runs have been put back for others


class Dealer:
    def __init__(self, costs: Costs, missing: TileSet, rates: dict[int, float]) -> None:
        """`missing` is the ledger's, and shrinks as it does. `rates` are first guesses."""
        self._costs, self._missing = costs, missing
        self._free = TileSet(missing)
        self._total = self._left = costs.of(missing)  # _left is the cost of what is not finished
        self.hands = {rank: Hand(rate) for rank, rate in rates.items()}
        self._rate = sum(rates.values())
        self._wanting = dict.fromkeys(rates)  # ranks with room for a run, in order of asking

    def deal(self, now: float) -> list[tuple[int, range]]:
        """Runs for the ranks that have room. Call it after every event, and now and then."""
        if not self._free:
            self._reclaim_late(now)
        dealt = []
        for held in range(QUEUED):
            for rank in list(self._wanting) if self._free else []:
                hand = self.hands[rank]
                if len(hand.queued) == held and (run := self._next_run(hand)):
                    self._free.remove(run)
                    hand.started = hand.started if hand.queued else now
                    hand.queued.append(run)
                    dealt.append((rank, run))
                    if len(hand.queued) == QUEUED:
                        del self._wanting[rank]
        if self._free and not dealt:
            self._reclaim_late(now)
        return dealt

    def finish(self, rank: int, seconds: float, now: float) -> None:
        """The rank has counted its oldest run, in this many seconds."""
        hand = self.hands[rank]
        run = hand.queued.popleft()
        cost = self._costs.of([run])
        self._left -= cost
        remembered = min(hand.measured_seconds, max(MEMORY_SECONDS - seconds, 0))
        self._set_rate(hand, (hand.rate * remembered + cost) / (remembered + seconds + 1e-6))
        hand.measured_seconds += seconds
        hand.finished.append(run)
        hand.started = now
        self._wanting[rank] = None

    def settle(self, rank: int) -> None:
        """The ledger has entered or dropped the rank's report of all that it has finished."""
        hand = self.hands[rank]
        for run in hand.finished:
            self._free.remove(run)
        self._put_back(hand.finished)
        hand.finished = []
        hand.late &= bool(hand.queued)

    def retire(self, rank: int) -> None:
        """The rank's device has failed."""
        hand = self.hands.pop(rank)
        self._wanting.pop(rank, None)
        self._rate = sum(other.rate for other in self.hands.values())
        self._put_back([*hand.finished, *hand.queued])

    def _next_run(self, hand: Hand) -> range | None:
        if not self._free or hand.late:
            return None
        ranks = len(self.hands)
        horizon = max(self._left, self._costs.of(self._free)) / self._rate
        shortest = max(SHORTEST_SECONDS, ranks * SECONDS_A_REQUEST / 4)
        longest = max(LONGEST_SECONDS, ranks * SECONDS_A_REQUEST * 4)
        # Runs shrink towards the end, so that all ranks finish together. They grow from the
        # start, as the rate comes to be trusted.
        seconds = longest if ranks == 1 else min(max(horizon / (2 * QUEUED), shortest), longest)
        seconds = min(seconds, max(FIRST_SECONDS, shortest, 8 * hand.measured_seconds))
        cost = seconds * hand.rate
        if ranks > 1 and not hand.measured_seconds:
            cost = min(cost, self._total / (2 * QUEUED * ranks))
        run = self._costs.head(next(iter(self._free)), cost)

        # One tile can take a slow rank longer than the others need for all that is left.
        if hand.measured_seconds or hand.queued:
            needed = self._costs.of([*hand.queued, run]) / hand.rate
            if needed > 2 * max(horizon, shortest) and self._has_faster(hand):
                return None
        return run

    def _has_faster(self, hand: Hand) -> bool:
        return any(other.rate > hand.rate and not other.late for other in self.hands.values())

    def _reclaim_late(self, now: float) -> None:
        """Put back the runs of a rank if the idle ones would be done with them sooner."""
        idle_rate = sum(hand.rate for hand in self.hands.values() if not hand.queued)
        for hand in self.hands.values():
            if not idle_rate or hand.late or not hand.queued:
                continue
            busy = now - hand.started
            if busy < (GRACE_SECONDS if hand.measured_seconds else FIRST_GRACE_SECONDS):
                continue
            # A rank that is overdue may well take as long again.
            to_go = abs(self._costs.of(hand.queued) / hand.rate - busy)
            held = [*hand.finished, *hand.queued]
            if to_go > GRACE_SECONDS + self._costs.of(held) / idle_rate:
                hand.late = True
                self._set_rate(hand, min(hand.rate, self._costs.of([hand.queued[0]]) / busy))
                self._put_back(held)

    def _put_back(self, runs: list[range]) -> None:
        """Free those of the tiles that are neither in the ledger nor in good hands."""
        parts = TileSet(part for run in runs for part in self._missing.within(run))
        for hand in self.hands.values() if parts else []:
            for run in [] if hand.late else hand.queued:
                parts.remove(run)
        for part in parts:
            self._free.add(part)

    def _set_rate(self, hand: Hand, rate: float) -> None:
        self._rate = max(self._rate + rate - hand.rate, rate)
        hand.rate = rate
