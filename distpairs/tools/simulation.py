"""A cluster that is not there, dealt to by the real scheduler. Only the time is made up.

What limits a large cluster is what messages cost rank 0, so that is measured between real ranks.
"""

import functools
import heapq
import random
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import count

import numpy as np

from distpairs.engine.ledger import Ledger, Partial
from distpairs.engine.messages import Counted
from distpairs.engine.roster import SHORTEST_WAIT
from distpairs.engine.scheduler import Scheduler, partial_seconds
from distpairs.engine.tiled import Tiled
from distpairs.engine.units import Costs, UnitSet
from distpairs.mpi.messages import Messenger
from distpairs.mpi.world import World
from distpairs.pairs.bins import Bins
from distpairs.pairs.index import LARGEST_BLOCK, Index
from distpairs.pairs.points import point_set
from distpairs.pairs.query import Product, Query
from distpairs.pairs.sorting import Sorter
from distpairs.pairs.tiles import tiling_of

BINS = 21_600
MESSAGES, RANGES_A_PARTIAL = 100, 3

TILE_PAIRS = LARGEST_BLOCK**2
JITTER = 0.03  # of the time that a range takes

# The seconds that a rank takes over so many pairs, if it starts at that time.
Duration = Callable[[int, float, float], float]


@dataclass(frozen=True)
class Overheads:
    """The first two defaults were measured with MPICH on a two-core virtual machine."""

    request_seconds: float = 150e-6  # of rank 0's time, to take a request and send a range
    partial_seconds: float = 300e-6  # more, if the request brings a partial
    partial_bytes: int = 8 * BINS
    latency_seconds: float = 1e-3  # each way, with the receiver's wait
    launch_seconds: float = 0.5e-3  # that a device loses on every tile range

    def with_partials_of(self, nbytes: int) -> "Overheads":
        seconds = self.partial_seconds * max(nbytes / self.partial_bytes, 0.5)
        return replace(self, partial_seconds=seconds, partial_bytes=nbytes)


def measure_overheads(world: World) -> Overheads:
    """Collective. Rank 0 times its answers to the last rank, which may be on another node."""
    if world.size == 1:
        return Overheads()
    query = Query(Index([point_set(np.zeros((8192, 3)))]), [Product(0)], Bins(np.arange(BINS + 1)))
    tiling = tiling_of(query, Sorter())
    missing = UnitSet([range(tiling.tile_count)])
    ledger = Ledger(Tiled(query, tiling, Sorter()), tiling.kernel.empty_sums(), missing)
    partials = []
    for first in range(0, MESSAGES * RANGES_A_PARTIAL, RANGES_A_PARTIAL):
        ranges = [range(tile, tile + 1) for tile in range(first, first + RANGES_A_PARTIAL)]
        partials.append(Partial(ranges, tiling.kernel.empty_sums()))
        partials[-1].sums.outside[0] = sum(map(tiling.pairs_in, ranges))

    messenger, seconds = Messenger(world), []
    for partial in [None] * MESSAGES + partials:
        if world.rank == 0:
            seconds.append(_answer(messenger, ledger))
        elif world.rank == world.size - 1:
            messenger.send(0, Counted(world.rank, 1, 0.0, partial))
            while messenger.receive() is None:
                time.sleep(1e-4)
    world.idle_barrier()
    messenger.close()
    request, with_partial = np.median(np.reshape(world.bcast(seconds), (2, -1)), axis=1).tolist()
    return Overheads(request, max(with_partial - request, 0))


def _answer(messenger: Messenger, ledger: Ledger) -> float:
    """The processor time for the next message, once it has come."""
    while True:
        began = time.thread_time()
        if (message := messenger.receive()) is not None:
            break
        time.sleep(1e-4)
    if message.partial:
        ledger.enter(message.partial)
    messenger.send(message.rank, range(1))
    messenger.is_busy()
    return time.thread_time() - began


@dataclass
class _Rank:
    inbox: deque[range] = field(default_factory=deque)  # the first is being counted
    unsent: list[range] = field(default_factory=list)
    partial_due: float = 0.0


class Simulation:
    """The counting of one query. A rank behaves as engine/worker.py does."""

    def __init__(
        self,
        rates: Sequence[float],
        pairs: float,
        overheads: Overheads,
        duration: Duration | None = None,
        clock: Callable[[], float] = time.thread_time,
        units: tuple[Costs, Sequence[int]] | None = None,
    ) -> None:
        """The time that the scheduler itself takes, by `clock`, is added to rank 0's.

        `units` are their costs and the ranks' homes. Without them, there are evenly costly tiles.
        """
        self._overheads, self._clock, self._random = overheads, clock, random.Random(0)
        self._duration = duration or (lambda rank, pairs, start: pairs / rates[rank])
        tiles = max(round(pairs / TILE_PAIRS), 1)
        self._costs, homes = units or (Costs(np.array([0, tiles]), np.array([pairs])), ())
        self._missing = UnitSet([range(self._costs.unit_count)])
        self._scheduler = Scheduler(self._costs, self._missing, len(rates), homes)
        self.dealt: list[list[range]] = [[] for _ in rates]
        self.partials = 0
        for rank, rate in enumerate(rates):  # guessed within a factor of two
            self._scheduler.join(rank, rate * 2 ** self._random.uniform(-1, 1))
        self._partial_seconds = functools.partial(
            partial_seconds, len(rates), overheads.partial_bytes
        )
        self._ranks = [_Rank(partial_due=self._partial_seconds(0.0)) for _ in rates]
        self._events: list[tuple[float, int, Callable[..., None], tuple]] = []
        self._tickets = count()
        self._messages: deque[tuple[int, float, list[range]]] = deque()
        self._now = 0.0  # rank 0's

    def run(self) -> float:
        """The seconds from the first range dealt to the last partial entered."""
        while self._missing:
            while self._events and self._events[0][0] <= self._now:
                when, _, happen, arguments = heapq.heappop(self._events)
                happen(when, *arguments)
            began, idle = self._clock(), not self._messages
            if idle:
                self._scheduler.review(self._now)
            else:
                self._answer(*self._messages.popleft())
            for rank, tiles in self._scheduler.deal(self._now):
                self._now += self._overheads.request_seconds / 4
                self._at(self._now + self._overheads.latency_seconds, self._receive, rank, tiles)
            self._now += self._clock() - began
            if idle:
                self._now += max(self._scheduler.wait, SHORTEST_WAIT)
        return self._now

    def _answer(self, rank: int, seconds: float, partial: list[range]) -> None:
        self._now += self._overheads.request_seconds * 3 / 4
        self._scheduler.finish(rank, seconds, self._now)
        if partial:
            self.partials += 1
            self._now += self._overheads.partial_seconds
            entered = self._scheduler.welcomes_partial(rank) and self._missing.take(partial)
            self._scheduler.settle(rank, entered)

    def _at(self, when: float, happen: Callable[..., None], *arguments: object) -> None:
        heapq.heappush(self._events, (when, next(self._tickets), happen, arguments))

    def _receive(self, now: float, rank: int, tiles: range) -> None:
        self.dealt[rank].append(tiles)
        self._ranks[rank].inbox.append(tiles)
        if len(self._ranks[rank].inbox) == 1:
            self._start(now, rank)

    def _start(self, now: float, rank: int) -> None:
        seconds = self._duration(rank, self._costs.of([self._ranks[rank].inbox[0]]), now)
        seconds = seconds * self._random.lognormvariate(0, JITTER) + self._overheads.launch_seconds
        self._at(now + seconds, self._finish, rank, seconds)

    def _finish(self, now: float, rank: int, seconds: float) -> None:
        state, partial = self._ranks[rank], []
        state.unsent.append(state.inbox.popleft())
        if not state.inbox or now >= state.partial_due:
            partial, state.unsent = state.unsent, []
            state.partial_due = now + self._partial_seconds(now)
        self._at(now + self._overheads.latency_seconds, self._arrive, rank, seconds, partial)
        if state.inbox:
            self._start(now, rank)

    def _arrive(self, now: float, rank: int, seconds: float, partial: list[range]) -> None:
        self._messages.append((rank, seconds, partial))
