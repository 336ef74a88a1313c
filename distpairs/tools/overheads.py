"""What messages cost rank 0, which is what limits a large cluster."""

import time
from dataclasses import dataclass

import numpy as np

from distpairs.engine.ledger import Ledger, Partial
from distpairs.engine.messages import Counted
from distpairs.engine.ranges import TileSet
from distpairs.mpi.messages import Messenger
from distpairs.mpi.world import World
from distpairs.pairs.bins import Bins
from distpairs.pairs.channels import Sums
from distpairs.pairs.index import Index
from distpairs.pairs.points import point_set
from distpairs.pairs.query import Product, Query
from distpairs.pairs.tiles import number_tiles

BINS = 21_600
MESSAGES, RANGES_A_PARTIAL = 100, 3


@dataclass(frozen=True)
class Overheads:
    """The first two defaults were measured with MPICH on a two-core virtual machine."""

    request_seconds: float = 150e-6  # of rank 0's time, to take a request and send a range
    partial_seconds: float = 300e-6  # more, if the request brings a partial
    partial_bytes: int = 8 * BINS
    latency_seconds: float = 1e-3  # each way, with the receiver's wait
    launch_seconds: float = 0.5e-3  # that a device loses on every tiles


def measure_overheads(world: World) -> Overheads:
    """Collective. Rank 0 times its answers to the last rank, which may be on another node."""
    if world.size == 1:
        return Overheads()
    query = Query(Index([point_set(np.zeros((8192, 3)))]), [Product(0)], Bins(np.arange(BINS + 1)))
    tiling = number_tiles(query)
    missing = TileSet([range(tiling.tile_count)])
    ledger = Ledger(query, tiling, Sums(query.channels, (1, BINS)), missing)
    partials = []
    for first in range(0, MESSAGES * RANGES_A_PARTIAL, RANGES_A_PARTIAL):
        ranges = [range(tile, tile + 1) for tile in range(first, first + RANGES_A_PARTIAL)]
        partials.append(Partial(ranges, Sums(query.channels, (1, BINS))))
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
    messenger.is_sending()
    return time.thread_time() - began
