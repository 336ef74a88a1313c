"""The scheduler and the ledger, driven through any order of events with no device and no MPI."""

import random
from collections import deque

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ranks.workloads import cloud, one_set

from distpairs.base.errors import DeviceError
from distpairs.engine.ledger import Ledger, Partial
from distpairs.engine.scheduler import QUEUED, Scheduler
from distpairs.engine.tiled import Tiled
from distpairs.engine.units import Costs, UnitSet
from distpairs.pairs.sorting import Sorter
from distpairs.pairs.tiles import tiling_of

POINTS = cloud(2900)
TILES = tiling_of(one_set(POINTS), Sorter()).tile_count
QUERY = one_set(POINTS, np.arange(TILES + 1))
TILING = tiling_of(QUERY, Sorter())
TILE_PAIRS = np.array([TILING.pairs_in(range(k, k + 1)) for k in range(TILES)])

ranges = st.builds(range, st.integers(0, 40), st.integers(0, 40))


def partial_of(ranges):
    """Tile k puts all its pairs in bin k, so the sums show how often each was entered."""
    sums = TILING.kernel.empty_sums()
    for tiles in ranges:
        sums.counts[0, tiles] += TILE_PAIRS[tiles]
    return Partial(list(ranges), sums)


def new_ledger():
    return Ledger(Tiled(QUERY, TILING, Sorter()), partial_of([]).sums, UnitSet([range(TILES)]))


class Cluster:
    """Ranks that do whatever they are told next, on any clock."""

    def __init__(self, rng, ranks):
        self.ledger, self.now = new_ledger(), 0.0
        self.ledger.enter(partial_of([range(k, k + 1) for k in rng.sample(range(TILES), 5)]))
        strips = TILING.strips["first_tile"]
        costs = Costs(strips, [10 ** rng.uniform(3, 7) for _ in strips[1:]])
        self.scheduler = Scheduler(costs, self.ledger.missing, ranks)
        self.inboxes, self.unsent = {}, {}

    def join(self, rank, rate):
        self.inboxes[rank], self.unsent[rank] = deque(), []
        self.scheduler.join(rank, rate, guessed=bool(rank % 2))

    def wait(self, seconds):
        self.now += seconds
        self.scheduler.review(self.now)

    def finish(self, rank, seconds, sending):
        self.unsent[rank].append(self.inboxes[rank].popleft())
        self.scheduler.finish(rank, seconds, self.now)
        if sending or not self.inboxes[rank]:
            partial, self.unsent[rank] = partial_of(self.unsent[rank]), []
            welcome = self.scheduler.welcomes_partial(rank)
            self.scheduler.settle(rank, welcome and self.ledger.enter(partial) is not None)

    def fail(self, rank):
        del self.inboxes[rank]
        self.scheduler.retire(rank)

    def deal(self):
        for rank, tiles in self.scheduler.deal(self.now):
            assert tiles
            assert self.ledger.missing.within(tiles) == [tiles]
            self.inboxes[rank].append(tiles)
            assert len(self.inboxes[rank]) <= QUEUED
        punctual = [holding for holding in self.scheduler.holdings.values() if not holding.late]
        held = [tile for holding in punctual for tiles in holding.held for tile in tiles]
        assert len(held) == len(set(held))


@settings(max_examples=150)
@given(st.integers(0, 2**32), st.integers(1, 7), st.integers(0, 200))
def test_each_tile_is_entered_once_under_any_order_of_events(seed, ranks, steps):
    rng = random.Random(seed)
    cluster, absent = Cluster(rng, ranks), list(range(1, ranks))
    cluster.join(0, 10 ** rng.uniform(4, 10))
    for _ in range(steps):
        cluster.deal()
        rank, chance = rng.choice(list(cluster.inboxes)), rng.random()
        if chance < 0.2 and absent:
            cluster.join(absent.pop(), 10 ** rng.uniform(4, 10))
        elif chance < 0.5:
            cluster.wait(10 ** rng.uniform(-3, 2))
        elif chance < 0.52 and len(cluster.inboxes) > 1:
            cluster.fail(rank)
        elif cluster.inboxes[rank]:
            cluster.finish(rank, 10 ** rng.uniform(-4, 1), sending=rng.random() < 0.4)

    # All ranks but one now hang for ever, and that one must bring the job to an end.
    survivor = rng.choice(list(cluster.inboxes))
    for _ in range(20 * TILES):
        cluster.deal()
        if cluster.inboxes[survivor]:
            cluster.finish(survivor, 0.01, sending=rng.random() < 0.4)
        elif cluster.ledger.missing:
            cluster.wait(max(cluster.now, 1))
        else:
            break
    assert not cluster.ledger.missing
    assert np.array_equal(cluster.ledger.sums.counts[0], TILE_PAIRS)
    cluster.ledger.check()


@pytest.mark.parametrize("ranges", [[range(9, 12), range(2, 4)], [range(5, 8), range(7, 9)]])
def test_a_partial_that_overlaps_the_ledger_or_itself_is_dropped_whole(ranges):
    ledger = new_ledger()
    assert ledger.enter(partial_of([range(3)])) == TILE_PAIRS[:3].sum()
    assert ledger.enter(partial_of(ranges)) is None
    assert list(ledger.missing) == [range(3, TILES)]
    assert not ledger.sums.counts[0, 3:].any()


def test_a_partial_with_a_pair_too_few_changes_nothing():
    ledger, partial = new_ledger(), partial_of([range(3)])
    partial.sums.counts[0, 0] -= 1
    with pytest.raises(DeviceError, match="self-check"):
        ledger.enter(partial)
    assert list(ledger.missing) == [range(TILES)]
    assert not ledger.sums.counts.any()


@given(st.lists(st.tuples(st.booleans(), ranges)), ranges)
def test_a_tile_set_behaves_as_a_set(changes, window):
    tile_set, expected = UnitSet(), set()
    for adding, tiles in changes:
        (tile_set.add if adding else tile_set.remove)(tiles)
        expected = expected | set(tiles) if adding else expected - set(tiles)
    assert [tile for tiles in tile_set for tile in tiles] == sorted(expected)
    assert all(tiles.stop not in expected for tiles in tile_set)
    assert [tile for tiles in tile_set.within(window) for tile in tiles] == sorted(
        expected & {*window}
    )


def test_costs_are_even_within_a_strip():
    costs = Costs(np.array([0, 10, 12]), np.array([10.0, 200.0]))
    assert costs.of([range(5, 11), range(11, 12)]) == 205
    assert costs.head(range(5, 12), 105) == range(5, 11)
    assert costs.head(range(10, 12), 1) == range(10, 11)
    assert costs.head(range(2, 4), 1e9) == range(2, 4)
