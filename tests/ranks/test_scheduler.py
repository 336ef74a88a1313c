"""Scheduler, reduction and ledger, under any order of events, with no device and no MPI."""

import random
from collections import defaultdict, deque
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ranks.workloads import cloud, one_set

from distpairs.base.errors import DeviceError
from distpairs.engine.ledger import Ledger, Partial
from distpairs.engine.messages import Counted, Handed
from distpairs.engine.reduction import Collector, Keeper, ranks_in, tree_of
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


def sums_of(ranges):
    """Tile k puts all its pairs in bin k, so the sums show how often each was entered."""
    sums = TILING.kernel.empty_sums()
    for tiles in ranges:
        sums.counts[0, tiles] += TILE_PAIRS[tiles]
    return sums.take_pages()


def partial_of(ranges):
    return Partial({0: list(ranges)}, sums_of(ranges))


def new_ledger():
    everything = UnitSet([range(TILES)])
    return Ledger(Tiled(QUERY, TILING, Sorter()), TILING.kernel.empty_sums(), everything)


class Cluster:
    """Ranks that do whatever they are told next, on any clock. Messages between two keep order."""

    def __init__(self, rng, ranks):
        self.ledger, self.now = new_ledger(), 0.0
        self.ledger.enter(partial_of([range(k, k + 1) for k in rng.sample(range(TILES), 5)]))
        strips = TILING.strips["first_tile"]
        costs = Costs(strips, [10 ** rng.uniform(3, 7) for _ in strips[1:]])
        self.scheduler = Scheduler(costs, self.ledger.missing, ranks)
        hosts = [rng.randrange(3) for _ in range(ranks)]
        self.collector = Collector(self.scheduler, hosts, table_bytes=10**8, serial=1)
        self.keepers = [Keeper(rank, 1, partial(self.send, rank)) for rank in range(ranks)]
        self.inboxes, self.lines = {}, defaultdict(deque)

    def send(self, sender, rank, message):
        self.lines[sender, rank].append(message)

    def join(self, rank, rate):
        self.inboxes[rank] = deque()
        self.scheduler.join(rank, rate, guessed=bool(rank % 2))

    def wait(self, seconds):
        self.now += seconds
        self.scheduler.review(self.now)
        self.collector.review(self.now)

    def finish(self, rank, seconds):
        tiles, recalls = self.inboxes[rank].popleft()
        self.keepers[rank].keep(tiles, sums_of([tiles]), recalls)
        self.send(rank, 0, Counted(rank, 1, seconds))

    def fail(self, rank):
        del self.inboxes[rank]
        self.scheduler.recall(rank, failed=True)

    def deliver(self, sender, rank):
        message = self.lines[sender, rank].popleft()
        if isinstance(message, range) and rank in self.inboxes:
            self.inboxes[rank].append((message, self.keepers[rank].recalls))
            assert len(self.inboxes[rank]) <= QUEUED
        elif isinstance(message, Counted):
            self.scheduler.finish(sender, message.seconds, 0.0, self.now)
            if sender == 0:
                self.enter(self.keepers[0].take())
        elif isinstance(message, Handed) and rank == 0:
            self.enter(message)
        elif not isinstance(message, range):
            self.keepers[rank].attend(message)

    def enter(self, handed):
        if self.collector.settle(handed):
            assert self.ledger.enter(handed.partial)

    def give_orders(self):
        for rank, tiles in self.scheduler.deal(self.now):
            assert tiles
            assert self.ledger.missing.holds([tiles])
            self.send(0, rank, tiles)
        for rank, order in self.collector.orders(self.now):
            self.send(0, rank, order)
        held = [tiles for holding in self.scheduler.holdings.values() for tiles in holding.units]
        assert self.ledger.missing.holds(held)

    def open_lines(self, frozen=()):
        return [ends for ends, line in self.lines.items() if line and not {*ends} & {*frozen}]


@settings(max_examples=200)
@given(st.integers(0, 2**32), st.integers(1, 12), st.integers(0, 600))
def test_each_tile_is_entered_once_under_any_order_of_events(seed, ranks, steps):
    rng = random.Random(seed)
    cluster, absent = Cluster(rng, ranks), list(range(1, ranks))
    cluster.join(0, 10 ** rng.uniform(4, 10))
    for _ in range(steps):
        cluster.give_orders()
        rank, chance = rng.choice(list(cluster.inboxes)), rng.random()
        if chance < 0.1 and absent:
            cluster.join(absent.pop(), 10 ** rng.uniform(4, 10))
        elif chance < 0.14:
            cluster.wait(10 ** rng.uniform(-3, 1.5))
        elif chance < 0.145 and len(cluster.inboxes) > 1:
            cluster.fail(rank)
        elif chance < 0.17:
            cluster.collector.collect(cluster.now)
        elif chance < 0.4 and cluster.inboxes[rank]:
            cluster.finish(rank, 10 ** rng.uniform(-4, 1))
        elif lines := cluster.open_lines():
            cluster.deliver(*rng.choice(lines))

    # All devices but one now hang for ever, some ranks freeze, and the job must come to an end.
    survivor = rng.choice(list(cluster.inboxes))
    frozen = {rank for rank in range(1, ranks) if rng.random() < 0.4} - {survivor}
    for _ in range(100 * TILES):
        cluster.give_orders()
        if lines := cluster.open_lines(frozen):
            cluster.deliver(*rng.choice(lines))
        elif cluster.inboxes[survivor]:
            cluster.finish(survivor, 0.01)
        elif cluster.ledger.missing:
            cluster.wait(max(cluster.now, 1))
        else:
            break
    assert not cluster.ledger.missing
    assert np.array_equal(cluster.ledger.sums.counts[0], TILE_PAIRS)
    cluster.ledger.check()


@pytest.mark.parametrize("frozen", [4, 5])
def test_a_frozen_rank_costs_only_its_own_sums(frozen):
    """Rank 4 is the parent of 5 to 7."""
    cluster, dealt = Cluster(random.Random(0), 8), defaultdict(list)
    cluster.collector = Collector(cluster.scheduler, [0] * 8, table_bytes=10**8, serial=1)
    missing = sum(map(len, cluster.ledger.missing))
    for rank in range(8):
        cluster.join(rank, 1e7)
    is_frozen = False
    while cluster.ledger.missing:
        is_frozen |= cluster.scheduler.is_counted
        cluster.give_orders()
        if lines := cluster.open_lines([frozen] * is_frozen):
            cluster.deliver(*lines[0])
        elif counting := [rank for rank, inbox in cluster.inboxes.items() if inbox]:
            for rank in counting:
                dealt[rank] += cluster.inboxes[rank][0][0]
                cluster.finish(rank, 0.01)
        else:
            cluster.wait(1.0)
    assert np.array_equal(cluster.ledger.sums.counts[0], TILE_PAIRS)
    assert sum(map(len, dealt.values())) == missing + len(dealt[frozen]) > missing


def test_a_rank_that_thaws_spoils_none_of_its_parents_sums():
    cluster = Cluster(random.Random(0), 8)
    cluster.collector = Collector(cluster.scheduler, [0] * 8, table_bytes=10**8, serial=1)

    def run(frozen=()):
        cluster.give_orders()
        while lines := cluster.open_lines(frozen):
            cluster.deliver(*lines[0])
            cluster.give_orders()

    for rank in range(8):
        cluster.join(rank, 1e7)
    run()
    for rank in range(8):
        cluster.finish(rank, 0.01)
    run()
    cluster.collector.collect(cluster.now)
    while not cluster.collector.collections:
        run(frozen=[5])
        cluster.now += 1
        cluster.collector.review(cluster.now)
    while not cluster.scheduler.holdings[4].finished:
        cluster.finish(4, 0.01)
        run(frozen=[5])
    kept = list(cluster.scheduler.holdings[4].finished)
    cluster.deliver(4, 5)
    run()
    cluster.collector.collect(cluster.now)
    run()
    assert not any(map(cluster.ledger.missing.within, kept))


def test_ranges_that_are_dealt_again_during_a_collection_stay_with_their_rank():
    cluster = Cluster(random.Random(0), 2)
    cluster.join(1, 1e7)
    cluster.give_orders()
    cluster.deliver(0, 1)
    counted = cluster.inboxes[1][0][0]
    cluster.finish(1, 0.01)
    cluster.deliver(1, 0)
    cluster.collector.collect(0.0)
    cluster.give_orders()
    spoilt = Partial({1: [counted, counted]})
    assert not cluster.collector.settle(Handed(1, 1, spoilt, False))
    held = cluster.scheduler.holdings[1].units
    held.add(counted)  # as dealing does
    cluster.give_orders()
    assert cluster.collector.collections == 1
    assert held.holds([counted])


def test_a_nodes_ranks_join_before_the_nodes_do():
    root = tree_of([range(k, 1024, 64) for k in range(64)], joined=4)  # dealt round the nodes
    assert sorted(ranks_in(root)) == list(range(1024))
    assert [len(ranks_in(one)) for one in root.children] == [4**k for k in range(5) for _ in "abc"]
    assert {rank % 64 for child in root.children[:6] for rank in ranks_in(child)} == {0}


@pytest.mark.parametrize("ranges", [[range(9, 12), range(2, 4)], [range(5, 8), range(7, 9)]])
def test_a_partial_that_overlaps_the_ledger_or_itself_is_dropped_whole(ranges):
    ledger = new_ledger()
    assert ledger.enter(partial_of([range(3)]))
    assert not ledger.enter(partial_of(ranges))
    assert list(ledger.missing) == [range(3, TILES)]
    assert not ledger.sums.counts[0, 3:].any()


def test_a_ledger_with_a_pair_too_few_fails_its_check():
    ledger, short = new_ledger(), partial_of([range(3)])
    short.sums.pages[0][0, 0, 0] -= 1
    ledger.enter(short)
    with pytest.raises(DeviceError, match="self-check"):
        ledger.check()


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
