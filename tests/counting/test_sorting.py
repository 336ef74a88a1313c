"""Any order gives the right counts, so only these tests see a sort that has stopped helping."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import numpy as np
import pytest

from distpairs.base.errors import Interrupted
from distpairs.pairs.index import Index, Shard
from distpairs.pairs.points import point_set
from distpairs.pairs.sorting import TWIG, Sorter


def sorted_shard(points, **options):
    with ThreadPoolExecutor(2) as executor:
        sorter = Sorter(executor, 2, **options)
        cut = sorter.cut(Index([point_set(points)]))
        return (shard := Shard(cut.sizes)), sorter.fill(shard, cut)


@pytest.mark.parametrize("scale", [1e-150, 1, 1e90])
@pytest.mark.parametrize("shift", [0, 1e12])
def test_leaves_do_not_overlap(scale, shift):
    points = np.random.default_rng(0).random((5000, 3)) + shift
    shard, order = sorted_shard(points * scale)
    np.testing.assert_array_equal(np.sort(order), np.arange(len(points)))
    leaves = shard["leaves"] / scale
    assert (leaves[3:6] - leaves[:3]).prod(axis=0).sum() <= 1


def test_a_leaf_is_sorted_into_twigs():
    points = np.outer(np.random.default_rng(0).permutation(40_000), [1, 0, 0])
    shard, _ = sorted_shard(points)
    twigs = shard["xyz"][0, : len(points)].reshape(-1, TWIG)
    assert (np.ptp(twigs, axis=1) == TWIG - 1).all()


def test_a_signal_stops_the_sort():
    stop = Event()
    stop.set()
    with pytest.raises(Interrupted, match="before counting"):
        sorted_shard(np.eye(3), stop=stop)


def test_the_sort_lets_go_of_the_buffer():
    # A fit makes hundreds of queries, and the garbage collector does not see their size.
    points = np.random.default_rng(0).random((40_000, 3))
    gc.disable()
    try:
        buffer = weakref.ref(sorted_shard(points)[0].buffer)
        assert buffer() is None
    finally:
        gc.enable()
