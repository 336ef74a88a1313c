"""Any order gives the right counts, so only these tests see a sort that has stopped helping."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import numpy as np
import pytest

from distpairs.errors import Interrupted
from distpairs.pairs.bins import Bins
from distpairs.pairs.numbering import number_tiles
from distpairs.pairs.plan import Plan, Product
from distpairs.pairs.points import point_set
from distpairs.pairs.sorting import TWIG, Sorter
from distpairs.pairs.tiles import Tiles, lay_out


def sorted_tiles(plan, **options):
    numbering = number_tiles(plan)
    layout = lay_out(plan, numbering)
    tiles = Tiles(layout, np.zeros(layout.nbytes, np.uint8))
    with ThreadPoolExecutor(2) as executor:
        return tiles, Sorter(executor, 2, **options).fill(tiles, plan, numbering)


@pytest.mark.parametrize("edges", [[0, 1], [0, 1, 1e99], [1, 1e99], [1e-60, 1, 2], [0, 1, 1e300]])
@pytest.mark.parametrize("shift", [0, 1e12])
def test_leaves_do_not_overlap(edges, shift):
    points = np.random.default_rng(0).random((5000, 3)) + shift
    tiles, order = sorted_tiles(Plan([point_set(points)], [Product(0)], Bins(edges)))
    np.testing.assert_array_equal(np.sort(order), np.arange(len(points)))
    leaves = tiles.arrays["leaves"]
    assert (leaves[3:6] - leaves[:3]).prod(axis=0).sum() <= 1


def test_a_leaf_is_sorted_into_twigs():
    points = np.outer(np.random.default_rng(0).permutation(40_000), [1, 0, 0])
    tiles, _ = sorted_tiles(Plan([point_set(points)], [Product(0)], Bins([0, 1])))
    twigs = tiles.arrays["xyz"][0, : len(points)].reshape(-1, TWIG)
    assert (np.ptp(twigs, axis=1) == TWIG - 1).all()


def test_a_signal_stops_the_sort():
    stop = Event()
    stop.set()
    with pytest.raises(Interrupted, match="before counting"):
        sorted_tiles(Plan([point_set(np.eye(3))], [Product(0)], Bins([0, 1])), stop=stop)


def test_the_sort_lets_go_of_the_buffer():
    # A fit makes hundreds of plans, and the garbage collector does not see their size.
    points = point_set(np.random.default_rng(0).random((40_000, 3)))
    gc.disable()
    try:
        buffer = weakref.ref(sorted_tiles(Plan([points], [Product(0)], Bins([0, 1])))[0].buffer)
        assert buffer() is None
    finally:
        gc.enable()
