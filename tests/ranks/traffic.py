"""A count by region with a large table, on the launched ranks. Rank 0 prints what it cost."""

import json

import numpy as np
from mpi4py.MPI import COMM_WORLD
from queries import on_pool, query_of
from ranks import faults
from ranks.workloads import cloud

from distpairs.engine.pool import Pool
from distpairs.mpi.world import World
from distpairs.pairs.bins import Bins
from distpairs.pairs.points import point_set
from distpairs.pairs.query import Product, RowRule

if __name__ == "__main__":
    points = cloud(100_000) * [32, 4, 1]
    regions = points[:, 0].astype(int) * 4 + points[:, 1].astype(int)
    sets = [point_set(points, 1 + points[:, 2], regions, 128)]
    query = query_of(sets, [Product(0)], Bins(np.linspace(0, 0.7, 5001)), RowRule.BY_REGION)

    received = []
    World.note_received = lambda world, rank, nbytes: received.append(nbytes * (rank > 0))
    counted = faults.inject(setattr, lambda count, tiles: count(tiles))
    with Pool("cpu", 1, comm=COMM_WORLD) as pool:
        sums = pool.run(lambda coordinator: coordinator.count(query)["pairs"], share=False)
    tiles = COMM_WORLD.gather([tile for tiles in counted for tile in tiles])
    if COMM_WORLD.rank == 0:
        alone = on_pool(lambda coordinator: coordinator.count(query)["pairs"], "cpu")
        np.testing.assert_equal(sums, alone)
        times = np.bincount(np.concatenate(tiles).astype(int))
        cost = {"tables": sum(received) / (sums["count"].size * 24), "again": times.mean() - 1}
        print(json.dumps(cost | {"least": min(map(len, tiles)) / len(times)}))
