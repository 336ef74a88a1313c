"""A cluster that is not there, under the real scheduler and reduction. Only the time is made up.

What limits a large cluster is what messages cost rank 0, so that is measured between real ranks.
"""

import heapq
import math
import random
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from distpairs.engine.ledger import Partial
from distpairs.engine.messages import Counted, Handed
from distpairs.engine.reduction import Collector, Keeper
from distpairs.engine.roster import SHORTEST_WAIT
from distpairs.engine.scheduler import Scheduler
from distpairs.engine.units import Costs, UnitSet
from distpairs.mpi.messages import Messenger
from distpairs.mpi.world import World
from distpairs.pairs.channels import COUNT, SparseSums, Sums
from distpairs.pairs.index import LARGEST_BLOCK

BINS = 21_600
LINK = 12.5e9  # bytes a second, of 100 Gbit/s
REQUESTS, PARTIALS, TIMED_SHAPE = 100, 5, (32, 1 << 16)

TILE_PAIRS = LARGEST_BLOCK**2
JITTER = 0.03  # of the time that a range takes

# The seconds that a rank takes over so many pairs, if it starts at that time.
Duration = Callable[[int, float, float], float]


@dataclass(frozen=True)
class Overheads:
    """The first two defaults were measured with MPICH on a two-core virtual machine."""

    request_seconds: float = 150e-6  # of rank 0's time, to take a request and send a range
    adding_rate: float = 1e9  # bytes of sums that a rank receives and adds in a second
    latency_seconds: float = 1e-3  # each way, with the receiver's wait
    launch_seconds: float = 0.5e-3  # that a device loses on every tile range


TYPICAL = Overheads()


def measure_overheads(world: World) -> Overheads:
    """Collective. Rank 0 times its answers to the last rank, which may be on another node."""
    if world.size == 1:
        return TYPICAL
    messenger, seconds, last = Messenger(world), [], world.size - 1
    sums = Sums((COUNT,), TIMED_SHAPE)
    sums.counts[:] = 1
    handed = Handed(last, 1, Partial(sums=sums.take_pages()), False)
    for message in [Counted(last, 1, 0.0)] * REQUESTS + [handed] * PARTIALS:
        if world.rank == 0:
            seconds.append(_answer(messenger))
        elif world.rank == last:
            messenger.send(0, message)
            while messenger.receive() is None:
                time.sleep(1e-4)
    world.idle_barrier()
    messenger.close()
    request, adding = map(np.median, np.split(world.bcast(np.array(seconds)), [REQUESTS]))
    return Overheads(float(request), sums.counts.nbytes / float(adding))


def _answer(messenger: Messenger) -> float:
    """The processor time for the next message, once it has begun to come."""
    began = time.thread_time()
    while (message := messenger.receive()) is None:
        time.sleep(1e-4)
        began = began if messenger.is_receiving else time.thread_time()
    if isinstance(message, Handed):
        Sums((COUNT,), TIMED_SHAPE).add(message.partial.sums)
    messenger.send(message.rank, range(1))
    messenger.is_busy()
    return time.thread_time() - began


class Units(NamedTuple):
    """What is to be dealt, and the pages of sums that a range touches."""

    costs: Costs
    homes: Sequence[int] = ()
    pages_of: Callable[[range], Iterable[int]] = lambda units: [0]
    page_bytes: int = 8 * BINS
    pages: int = 1

    @classmethod
    def tiles(cls, pairs: float) -> "Units":
        """Of even cost."""
        return cls(Costs(np.array([0, max(round(pairs / TILE_PAIRS), 1)]), np.array([pairs])))


class Simulation:
    """One count. A rank behaves as in engine/worker.py, and rank 0 as in engine/dealing.py."""

    def __init__(
        self,
        rates: Sequence[float],
        units: Units,
        overheads: Overheads,
        hosts: Sequence[int] = (),
        link: float = LINK,
        duration: Duration | None = None,
        clock: Callable[[], float] = time.thread_time,
    ) -> None:
        """The time that rank 0's own code takes, by `clock`, is added to that of its messages."""
        ranks, self._units, self._link = range(len(rates)), units, link
        self._overheads, self._clock, self._random = overheads, clock, random.Random(0)
        self._duration = duration or (lambda rank, pairs, start: pairs / rates[rank])
        self._hosts = hosts or [0] * len(rates)
        self._missing = UnitSet([range(units.costs.unit_count)])
        self._scheduler = Scheduler(units.costs, self._missing, len(rates), units.homes)
        self._collector = Collector(self._scheduler, self._hosts, units.pages * units.page_bytes, 1)
        for rank, rate in enumerate(rates):  # guessed within a factor of two
            self._scheduler.join(rank, rate * 2 ** self._random.uniform(-1, 1))
        # It takes no memory, and stands for every page, so that none are really added.
        self._page = np.broadcast_to(np.uint8(0), units.page_bytes)
        self._keepers = [Keeper(rank, 1, partial(self._send, rank)) for rank in ranks]
        self._inboxes: list[deque[tuple[range, int]]] = [deque() for _ in ranks]
        self._free_at = [0.0] * len(rates)  # when each rank will have taken in what is on its way
        self._events: list[tuple[float, int, Callable[..., None], tuple]] = []
        self._tickets = count()
        self._messages: deque[Counted | Handed] = deque()  # for rank 0
        self._now = 0.0  # of the event that is happening
        self.dealt: list[list[range]] = [[] for _ in ranks]
        self.network_bytes = self.bytes_to_rank_0 = 0
        self.counted_at = 0.0

    def run(self, checkpoint_seconds: float = math.inf) -> float:
        """The seconds from the first range dealt to the last partial added."""
        now, due, request = 0.0, checkpoint_seconds, self._overheads.request_seconds
        scheduler, collector = self._scheduler, self._collector
        while self._missing:
            while self._events and self._events[0][0] <= now:
                self._now, _, happen, arguments = heapq.heappop(self._events)
                happen(*arguments)
            began, idle = self._clock(), not self._messages
            self.counted_at = self.counted_at if scheduler.is_counted else now
            if now >= due:
                collector.collect(now)
                due = now + checkpoint_seconds
            if idle:
                scheduler.review(now)
                collector.review(now)
            else:
                self._answer(self._messages.popleft(), now := now + request * 3 / 4)
            for rank, order in [*scheduler.deal(now), *collector.orders(now)]:
                self._now = now = now + request / 4
                self._send(0, rank, order)
            now += self._clock() - began
            if idle:
                now += max(0.0 if collector.is_collecting else scheduler.wait, SHORTEST_WAIT)
        return now

    def _answer(self, message: Counted | Handed, now: float) -> None:
        if isinstance(message, Counted):
            self._scheduler.finish(message.rank, message.seconds, message.taking, now)
            if message.rank:
                return
            message = self._keepers[0].take()
        if self._collector.settle(message):
            for ranges in message.partial.ranges.values():
                self._missing.take(ranges)

    def _at(self, when: float, happen: Callable[..., None], *arguments: object) -> None:
        heapq.heappush(self._events, (when, next(self._tickets), happen, arguments))

    def _send(self, sender: int, rank: int, message: Any) -> None:
        arrival = self._now + self._overheads.latency_seconds
        if isinstance(message, Handed):
            nbytes, crosses = message.partial.sums.nbytes, self._hosts[sender] != self._hosts[rank]
            seconds = nbytes / self._overheads.adding_rate + crosses * nbytes / self._link
            arrival = self._free_at[rank] = max(arrival, self._free_at[rank]) + seconds
            self.network_bytes += crosses * nbytes
            self.bytes_to_rank_0 += nbytes * (rank == 0)
        self._at(arrival, self._receive, rank, message)

    def _receive(self, rank: int, message: Any) -> None:
        if isinstance(message, range):
            self.dealt[rank].append(message)
            self._inboxes[rank].append((message, self._keepers[rank].recalls))
            if len(self._inboxes[rank]) == 1:
                self._start(rank)
        elif rank == 0 and isinstance(message, Counted | Handed):
            self._messages.append(message)
        else:
            self._keepers[rank].attend(message)

    def _start(self, rank: int) -> None:
        units, overheads = self._inboxes[rank][0][0], self._overheads
        sums = SparseSums(pages=dict.fromkeys(self._units.pages_of(units), self._page))
        taking = len(sums.pages) * self._units.page_bytes / overheads.adding_rate
        seconds = self._duration(rank, self._units.costs.of([units]), self._now)
        seconds = seconds * self._random.lognormvariate(0, JITTER) + overheads.launch_seconds
        counted = Counted(rank, 1, seconds, taking)
        self._at(self._now + seconds + taking, self._finish, counted, sums)

    def _finish(self, counted: Counted, sums: SparseSums) -> None:
        rank = counted.rank
        units, recalls = self._inboxes[rank].popleft()
        self._keepers[rank].keep(units, sums, recalls)
        self._send(rank, 0, counted)
        if self._inboxes[rank]:
            self._start(rank)
