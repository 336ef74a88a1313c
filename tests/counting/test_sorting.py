"""Any order gives the right counts, so only these tests see a sort that has stopped helping."""

import gc
import weakref
from threading import Event

import numpy as np
import pytest
from counting.test_policies import check, solved
from queries import is_stand_in, on_pool

from distpairs.backends import gpu_index
from distpairs.backends.discovery import bind_device
from distpairs.backends.opencl.device import OpenCl
from distpairs.base.errors import Interrupted
from distpairs.base.threads import Threads
from distpairs.engine import sharded
from distpairs.mpi.world import World
from distpairs.pairs.index import Index, Shard
from distpairs.pairs.points import point_set
from distpairs.pairs.sorting import TWIG, Sorter


def sorted_shard(points, **options):
    with Threads(2) as executor:
        sorter = Sorter(executor, **options)
        cut = sorter.plan_blocks(Index([point_set(points)]))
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


@pytest.fixture
def sorting_gpu(device, monkeypatch):
    """OpenCL has no sort, so there the host sorts the keys that the same kernels make."""
    if device not in ("cuda", "opencl"):
        pytest.skip("for a GPU")
    monkeypatch.setattr(gpu_index, "FEWEST_POINTS", 0)
    monkeypatch.setattr(Sorter, "fill", None)
    if device == "opencl":
        monkeypatch.setattr(OpenCl, "can_sort", True)
        monkeypatch.setattr(OpenCl, "sort", lambda self, keys: keys.set(np.sort(keys.get())))
    return device


@pytest.mark.parametrize(
    "form", ["equal box weights", "equal mu survey weights square bits angles"]
)
def test_an_index_made_on_a_gpu_gives_the_same_bits(form, request, device):
    seeds = range(1 if is_stand_in(device) else 6)
    for seed in seeds:
        solved(form, seed)
    on_pool(
        lambda pool: [check(form, seed, pool) for seed in seeds],
        request.getfixturevalue("sorting_gpu"),
    )


def test_leaves_made_on_a_gpu_hardly_overlap(sorting_gpu):
    rng = np.random.default_rng(0)
    labelled = point_set(
        rng.random((30_011, 3)) + 1e9, labels=rng.integers(3, size=30_011), label_count=3
    )
    cut = Sorter().plan_blocks(Index([point_set(rng.random((5, 3))), labelled]))
    shard, device = Shard(cut.sizes), bind_device(World(), sorting_gpu)
    order = device.download(gpu_index.fill(device, shard, cut))[5:]
    np.testing.assert_array_equal(np.sort(order), np.arange(30_011))
    np.testing.assert_array_equal(labelled.labels[order], np.sort(labelled.labels))
    leaves = device.download(device.resident[shard][3]).view(float).reshape(8, -1)[:, 1:]
    sides = leaves[3:6] - leaves[:3]
    assert sides.prod(axis=0).sum() < 3.01
    assert np.median(sides.max(axis=0) / sides.min(axis=0)) < 2.5


def test_shards_made_on_a_gpu_give_the_same_bits(request, device, monkeypatch):
    form = "equal mu survey weights square bits angles"
    solved(form, 0)
    monkeypatch.setattr(sharded, "TOO_MANY_POINTS", 0)
    on_pool(lambda pool: check(form, 0, pool), request.getfixturevalue("sorting_gpu"))
