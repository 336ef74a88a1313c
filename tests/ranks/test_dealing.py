"""The dealer and the ledger, driven through any order of events with no device and no MPI."""

import random
from collections import deque

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ranks.workloads import cloud, plan_of

from distpairs.errors import DeviceError
from distpairs.pairs.histogram import Sums
from distpairs.pairs.numbering import number_tiles
from distpairs.ranks.dealing import QUEUED, Dealer
from distpairs.ranks.ledger import Ledger, Report
from distpairs.ranks.runs import Costs, TileSet

POINTS = cloud(2900)
TILES = number_tiles(plan_of(POINTS)).tile_count
PLAN = plan_of(POINTS, np.arange(TILES + 1))
NUMBERING = number_tiles(PLAN)
TILE_PAIRS = np.array([NUMBERING.pairs_in(range(k, k + 1)) for k in range(TILES)])

runs = st.builds(range, st.integers(0, 40), st.integers(0, 40))


def report_of(runs):
    """Tile k puts all its pairs in bin k, so the sums show how often each was entered."""
    sums = Sums.zeros(1, TILES, False, False)
    for run in runs:
        sums.counts[0, run] += TILE_PAIRS[run]
    return Report(list(runs), sums)


def new_ledger():
    return Ledger(PLAN, NUMBERING, report_of([]).sums, TileSet([range(TILES)]))


class Cluster:
    """Ranks that do whatever they are told next, on any clock."""

    def __init__(self, rng, ranks):
        self.ledger, self.now = new_ledger(), 0.0
        self.ledger.enter(report_of([range(k, k + 1) for k in rng.sample(range(TILES), 5)]))
        strips = NUMBERING.strips["first_tile"]
        costs = Costs(strips, [10 ** rng.uniform(3, 7) for _ in strips[1:]])
        self.dealer = Dealer(costs, self.ledger.missing, ranks)
        self.inboxes, self.unreported = {}, {}

    def join(self, rank, rate):
        self.inboxes[rank], self.unreported[rank] = deque(), []
        self.dealer.join(rank, rate, guessed=bool(rank % 2))

    def wait(self, seconds):
        self.now += seconds
        self.dealer.review(self.now)

    def finish(self, rank, seconds, reporting):
        self.unreported[rank].append(self.inboxes[rank].popleft())
        self.dealer.finish(rank, seconds, self.now)
        if reporting or not self.inboxes[rank]:
            report, self.unreported[rank] = report_of(self.unreported[rank]), []
            welcome = self.dealer.welcomes_report(rank)
            self.dealer.settle(rank, welcome and self.ledger.enter(report) is not None)

    def fail(self, rank):
        del self.inboxes[rank]
        self.dealer.retire(rank)

    def deal(self):
        for rank, run in self.dealer.deal(self.now):
            assert run
            assert self.ledger.missing.within(run) == [run]
            self.inboxes[rank].append(run)
            assert len(self.inboxes[rank]) <= QUEUED
        punctual = [hand for hand in self.dealer.hands.values() if not hand.late]
        held = [tile for hand in punctual for run in hand.held for tile in run]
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
            cluster.finish(rank, 10 ** rng.uniform(-4, 1), reporting=rng.random() < 0.4)

    # All ranks but one now hang for ever, and that one must bring the job to an end.
    survivor = rng.choice(list(cluster.inboxes))
    for _ in range(20 * TILES):
        cluster.deal()
        if cluster.inboxes[survivor]:
            cluster.finish(survivor, 0.01, reporting=rng.random() < 0.4)
        elif cluster.ledger.missing:
            cluster.wait(max(cluster.now, 1))
        else:
            break
    assert not cluster.ledger.missing
    assert np.array_equal(cluster.ledger.sums.counts[0], TILE_PAIRS)
    cluster.ledger.check()


@pytest.mark.parametrize("runs", [[range(9, 12), range(2, 4)], [range(5, 8), range(7, 9)]])
def test_a_report_that_overlaps_the_ledger_or_itself_is_dropped_whole(runs):
    ledger = new_ledger()
    assert ledger.enter(report_of([range(3)])) == TILE_PAIRS[:3].sum()
    assert ledger.enter(report_of(runs)) is None
    assert list(ledger.missing) == [range(3, TILES)]
    assert not ledger.sums.counts[0, 3:].any()


def test_a_report_with_a_pair_too_few_changes_nothing():
    ledger, report = new_ledger(), report_of([range(3)])
    report.sums.counts[0, 0] -= 1
    with pytest.raises(DeviceError, match="self-check"):
        ledger.enter(report)
    assert list(ledger.missing) == [range(TILES)]
    assert not ledger.sums.counts.any()


@given(st.lists(st.tuples(st.booleans(), runs)), runs)
def test_a_tile_set_behaves_as_a_set(changes, window):
    tiles, expected = TileSet(), set()
    for adding, run in changes:
        (tiles.add if adding else tiles.remove)(run)
        expected = expected | set(run) if adding else expected - set(run)
    assert [tile for run in tiles for tile in run] == sorted(expected)
    assert all(run.stop not in expected for run in tiles)
    assert [tile for run in tiles.within(window) for tile in run] == sorted(expected & {*window})


def test_costs_are_even_within_a_strip():
    costs = Costs(np.array([0, 10, 12]), np.array([10.0, 200.0]))
    assert costs.of([range(5, 11), range(11, 12)]) == 205
    assert costs.head(range(5, 12), 105) == range(5, 11)
    assert costs.head(range(10, 12), 1) == range(10, 11)
    assert costs.head(range(2, 4), 1e9) == range(2, 4)
