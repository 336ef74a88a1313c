"""Any order gives the right counts, so only these tests see a sort that has stopped helping."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from distpairs.pairs.bins import Bins
from distpairs.pairs.numbering import number_tiles
from distpairs.pairs.plan import Plan, Product
from distpairs.pairs.points import point_set
from distpairs.pairs.sorting import Sorter
from distpairs.pairs.tiles import Tiles, lay_out


@pytest.mark.parametrize("edges", [[0, 1], [0, 1, 1e99], [1, 1e99], [1e-60, 1, 2], [0, 1, 1e300]])
@pytest.mark.parametrize("shift", [0, 1e12])
def test_leaves_do_not_overlap(edges, shift):
    points = np.random.default_rng(0).random((5000, 3)) + shift
    plan = Plan([point_set(points)], [Product(0)], Bins(edges))
    numbering = number_tiles(plan)
    layout = lay_out(plan, numbering)
    tiles = Tiles(layout, np.zeros(layout.nbytes, np.uint8))
    with ThreadPoolExecutor(2) as executor:
        order = Sorter(executor, 2).fill(tiles, plan, numbering)
    np.testing.assert_array_equal(np.sort(order), np.arange(len(points)))
    leaves = tiles.arrays["leaves"]
    assert (leaves[3:6] - leaves[:3]).prod(axis=0).sum() <= 1
