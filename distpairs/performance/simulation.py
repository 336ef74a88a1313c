"""A cluster that is not there, dealt to by the real dealer. Only the time is made up."""

import heapq
import random
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import count

import numpy as np

from distpairs.counting.crew import SHORTEST_NAP
from distpairs.pairs.numbering import LARGEST_BLOCK
from distpairs.performance.overheads import Overheads
from distpairs.ranks import pace
from distpairs.ranks.dealing import Dealer
from distpairs.ranks.runs import Costs, TileSet

TILE_PAIRS = LARGEST_BLOCK**2
JITTER = 0.03  # of the time that a run takes

# The seconds that a rank takes over so many pairs, if it starts at that time.
Duration = Callable[[int, float, float], float]


@dataclass
class _Rank:
    inbox: deque[range] = field(default_factory=deque)  # the first is being counted
    unreported: list[range] = field(default_factory=list)
    report_due: float = 0.0


class Simulation:
    """The counting of evenly costly tiles. A rank behaves as counting/worker.py does."""

    def __init__(
        self,
        rates: Sequence[float],
        pairs: float,
        overheads: Overheads,
        duration: Duration | None = None,
        clock: Callable[[], float] = time.thread_time,
    ) -> None:
        """The time that the dealer itself takes, by `clock`, is added to rank 0's."""
        self._overheads, self._clock, self._random = overheads, clock, random.Random(0)
        self._duration = duration or (lambda rank, pairs, start: pairs / rates[rank])
        tiles = max(round(pairs / TILE_PAIRS), 1)
        self._costs = Costs(np.array([0, tiles]), np.array([pairs]))
        self._missing = TileSet([range(tiles)])
        self._dealer = Dealer(self._costs, self._missing, len(rates))
        for rank, rate in enumerate(rates):  # guessed within a factor of two
            self._dealer.join(rank, rate * 2 ** self._random.uniform(-1, 1))
        self._report_seconds = partial(pace.report_seconds, len(rates), overheads.report_bytes)
        self._ranks = [_Rank(report_due=self._report_seconds(0.0)) for _ in rates]
        self._events: list[tuple[float, int, Callable[..., None], tuple]] = []
        self._tickets = count()
        self._mail: deque[tuple[int, float, list[range]]] = deque()
        self._now = 0.0  # rank 0's

    def run(self) -> float:
        """The seconds from the first run dealt to the last report entered."""
        while self._missing:
            while self._events and self._events[0][0] <= self._now:
                when, _, happen, arguments = heapq.heappop(self._events)
                happen(when, *arguments)
            began, idle = self._clock(), not self._mail
            if idle:
                self._dealer.review(self._now)
            else:
                self._answer(*self._mail.popleft())
            for rank, run in self._dealer.deal(self._now):
                self._now += self._overheads.request_seconds / 4
                self._at(self._now + self._overheads.latency_seconds, self._receive, rank, run)
            self._now += self._clock() - began
            if idle:
                self._now += max(self._dealer.nap, SHORTEST_NAP)
        return self._now

    def _answer(self, rank: int, seconds: float, report: list[range]) -> None:
        self._now += self._overheads.request_seconds * 3 / 4
        self._dealer.finish(rank, seconds, self._now)
        if report:
            self._now += self._overheads.report_seconds
            entered = self._dealer.welcomes_report(rank) and self._missing.take(report)
            self._dealer.settle(rank, entered)

    def _at(self, when: float, happen: Callable[..., None], *arguments: object) -> None:
        heapq.heappush(self._events, (when, next(self._tickets), happen, arguments))

    def _receive(self, now: float, rank: int, run: range) -> None:
        self._ranks[rank].inbox.append(run)
        if len(self._ranks[rank].inbox) == 1:
            self._start(now, rank)

    def _start(self, now: float, rank: int) -> None:
        seconds = self._duration(rank, self._costs.of([self._ranks[rank].inbox[0]]), now)
        seconds = seconds * self._random.lognormvariate(0, JITTER) + self._overheads.launch_seconds
        self._at(now + seconds, self._finish, rank, seconds)

    def _finish(self, now: float, rank: int, seconds: float) -> None:
        state, report = self._ranks[rank], []
        state.unreported.append(state.inbox.popleft())
        if not state.inbox or now >= state.report_due:
            report, state.unreported = state.unreported, []
            state.report_due = now + self._report_seconds(now)
        self._at(now + self._overheads.latency_seconds, self._arrive, rank, seconds, report)
        if state.inbox:
            self._start(now, rank)

    def _arrive(self, now: float, rank: int, seconds: float, report: list[range]) -> None:
        self._mail.append((rank, seconds, report))
