"""The contract of `count_pairs`, on small cases whose answers are known."""

import ctypes
import multiprocessing
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist

from distpairs import DistpairsError, InputError, PairCounter, count_pairs
from distpairs.backends.cuda import device as cuda
from distpairs.backends.device import Absent
from distpairs.pairs.sorting import Sorter


def on_a_line(*x):
    return np.column_stack([x, np.zeros((len(x), 2))])


def cloud(n, seed=0):
    return np.random.default_rng(seed).uniform(0, 10, (n, 3))


@pytest.mark.parametrize(
    ("x", "edges", "box", "expected"),
    [
        ((0, 1, 3), (1, 2, 3), None, [1, 1]),
        ((0, 0, 1), (0, 0.5, 2), None, [1, 2]),
        ((1, 99, 50), (1, 3, 49.5), 100, [1, 2]),
        ((101, -1, 250), (1, 3, 49.5), 100, [1, 2]),
        ((-1e-20, 1), (1, 2), 100, [1]),
        ((), (0, 1, 2), None, [0, 0]),
        ((5,), (0, 1, 2), None, [0, 0]),
    ],
)
def test_points_on_a_line(target, x, edges, box, expected):
    result = count_pairs(on_a_line(*x), edges=edges, box=box, devices=target)
    assert result.counts.tolist() == expected
    assert result.counts.dtype == np.int64
    assert result.weighted is None
    assert result.by_label is None


@pytest.mark.parametrize("bins", [2, 1000])
def test_counts_pass_32_bits(device, bins):
    if device == "fpga":
        pytest.skip("an FPGA visits each of these 5e9 pairs, which is too slow to emulate")
    if (device, bins) == ("opencl", 1000):
        pytest.skip("too slow where OpenCL runs on a processor")
    counts = count_pairs(np.ones((100_000, 3)), edges=np.arange(bins + 1), devices=device).counts
    assert counts[0] == counts.sum() == 4_999_950_000


def test_weights(target):
    result = count_pairs(on_a_line(0, 1, 2), edges=[0, 5, 6], weights=[1, 2, 3], devices=target)
    assert result.weighted.tolist() == [11, 0]


def test_a_set_without_weights_weighs_one(device):
    result = count_pairs(
        on_a_line(0, 1), on_a_line(2, 3), edges=[0, 5], other_weights=[2, -7], devices=device
    )
    assert result.weighted.tolist() == [-10]


def test_labels_of_one_set_fill_the_upper_triangle(device):
    points, edges = cloud(300), np.linspace(0, 8, 9)
    labels = np.random.default_rng(1).choice(["Zn", "C", "O"], 300)
    result = count_pairs(points, edges=edges, labels=labels, devices=device)
    assert result.labels.tolist() == result.other_labels.tolist() == ["C", "O", "Zn"]
    groups = [points[labels == name] for name in result.labels]
    for a, b in np.ndindex(3, 3):
        distances = pdist(groups[a]) if a == b else cdist(groups[a], groups[b]) if a < b else []
        np.testing.assert_array_equal(result.by_label[a, b], np.histogram(distances, edges)[0])
    np.testing.assert_array_equal(result.by_label.sum((0, 1)), result.counts)


def test_an_unlabelled_set_has_an_axis_of_length_one():
    result = count_pairs(on_a_line(0), on_a_line(1, 2, 2), edges=[0, 3], other_labels=[5, 0, 5])
    assert result.by_label.tolist() == [[[1], [2]]]
    assert result.other_labels.tolist() == [0, 5]


def test_labels_without_points():
    result = count_pairs(np.empty((0, 3)), edges=[0, 1], labels=[], weights=[])
    assert result.by_label.shape == (0, 0, 1)
    assert (result.counts.tolist(), result.weighted.tolist()) == ([0], [0])


def test_moving_a_model_costs_single_precision_nothing(target):
    edges, points = np.linspace(0, 18, 18_001), cloud(1500)

    def pairs_moved(points):
        exact, single = (
            count_pairs(points, edges=edges, precision=precision, devices=target).counts
            for precision in ("exact", "single")
        )
        return np.abs(np.cumsum(single - exact)).sum()

    assert pairs_moved(points + 1e5) <= 1.5 * pairs_moved(points) + 10


def test_the_callers_arrays_are_never_written():
    points, weights, labels = cloud(500) - 20, np.ones(500), np.arange(500) % 3
    for array in (points, weights, labels):
        array.flags.writeable = False
    edges = np.linspace(0, 4, 5)
    result = count_pairs(points, edges=edges, weights=weights, labels=labels, box=10)
    np.testing.assert_array_equal(points, cloud(500) - 20)
    assert not np.shares_memory(result.edges, edges)


@pytest.mark.parametrize("box", [None, 640.0])
@pytest.mark.parametrize("first", [0, 7])
def test_u16_is_integer_arithmetic(target, box, first):
    a, b, edges = cloud(400) * 64, cloud(300, seed=1) * 64, np.arange(first, 15_001) * 0.01
    origin = np.minimum(a.min(0), b.min(0))
    grid_a, grid_b = (np.rint((x - origin) / 0.01).astype(np.int64) for x in (a, b))
    d = np.abs(grid_a[:, None] - grid_b)
    d2 = ((d if box is None else np.minimum(d, 64_000 - d)) ** 2).sum(-1)
    slots = np.searchsorted(np.arange(first, 15_001) ** 2, d2.ravel(), side="right")
    counts = count_pairs(a, b, edges=edges, box=box, precision="u16", devices=target).counts
    np.testing.assert_array_equal(counts, np.bincount(slots, minlength=len(edges) + 1)[1:-1])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"points": [[0, 0, 0], [0, np.nan, 0]]}, "row 1 .* NaN"),
        ({"other": [[0, 0, 0], [0, 0, 0], [np.inf, 0, 0]]}, "other: .* row 2 .* infinite"),
        ({"weights": [1, np.nan]}, "weight in row 1"),
        ({"weights": [1, 2, 3]}, "length 2, but its weights"),
        ({"weights": np.ma.array([1, 2], mask=[0, 1])}, "row 1 .* masked"),
        ({"labels": [1]}, "length 2, but its labels"),
        ({"labels": np.array([1, "a"], object)}, "cannot be sorted"),
        ({"other_weights": [1, 2]}, "second set"),
        ({"points": np.zeros((3, 2))}, r"shape \(N, 3\)"),
        ({"points": np.zeros((2, 3), complex)}, "complex"),
        ({"points": None}, "must be given"),
        ({"edges": [0, 2, 1]}, "rising, but 1.0 in row 2"),
        ({"edges": [0, 1, 1]}, "rising"),
        ({"edges": [-1, 1]}, "negative"),
        ({"edges": [0, np.inf]}, "infinite"),
        ({"edges": [1]}, "two or more"),
        ({"box": 3.9}, "half the shortest side"),
        ({"box": [10, 10]}, "one or three"),
        ({"precision": "double"}, "exact, single"),
        ({"devices": "tpu"}, "one or more of cpu"),
        ({"threads": 0}, "threads"),
        ({"memory": "1GB"}, "number of bytes"),
        ({"mean_separation": np.ones(2)}, "True, False or"),
        ({"mu_edges": [0, 1], "line_of_sight": 0}, "one of x, y, z"),
        ({"mu_edges": [0, 1], "line_of_sight": np.array([0, 0, 1])}, "one of x, y, z"),
        ({"precision": "u16", "edges": [0, 1, 3]}, "unequal"),
        ({"precision": "u16", "edges": [0.5, 1.5]}, "first edge"),
        ({"precision": "u16", "box": 10.5}, "side of the box"),
        ({"precision": "u16", "edges": [0, 1e-5]}, "16 bits"),
        (
            {"points": cloud(3000), "labels": np.arange(3000), "edges": np.arange(1e6)},
            "GB of memory",
        ),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(InputError, match=message):
        count_pairs(**{"points": on_a_line(0, 1), "edges": [0, 1, 2], **arguments})


def test_a_counter_says_what_it_holds():
    with PairCounter(cloud(1200), devices="cpu") as counter:
        assert repr(counter) == "<PairCounter: 1,200 points on cpu>"
    assert repr(counter) == "<PairCounter: closed>"


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_can_count():
    # It inherits the parent's sorting threads in name only.
    points = np.random.default_rng(0).random((200_000, 3))
    count = partial(count_pairs, points, edges=[0, 0.005], devices="cpu", threads=2)
    expected = count().counts
    with multiprocessing.get_context("fork").Pool(1) as children:
        np.testing.assert_array_equal(children.apply_async(count).get(60).counts, expected)


FORKING = """
import multiprocessing, sys
import distpairs

def attempt(count):
    try:
        print(count().counts, flush=True)
    except distpairs.InputError as error:
        print(error, flush=True)

points, edges = [[0, 0, 0], [1, 0, 0]], [0, 2]
with distpairs.PairCounter(points, devices=sys.argv[1]) as counter:
    attempt(lambda: counter.count(edges=edges))
    for count in (
        lambda: counter.count(edges=edges),
        lambda: distpairs.count_pairs(points, edges=edges, devices=sys.argv[1]),
        lambda: distpairs.count_pairs(points, edges=edges, devices="cpu"),
    ):
        child = multiprocessing.get_context("fork").Process(target=attempt, args=[count])
        child.start()
        child.join(60)
        child.kill()
"""


def test_a_forked_child_counts_or_says_to_use_spawn(device):
    if device == "fpga":
        pytest.skip("its runtime is OpenCL's, and its emulator is slow to start")
    done = subprocess.run([sys.executable, "-c", FORKING, device], capture_output=True, text=True)
    parent, inherited, fresh, on_cpu = done.stdout.splitlines()
    assert parent == on_cpu == "[1]"
    assert "spawn" in inherited
    assert fresh == "[1]" if device == "cpu" else "spawn" in fresh


def test_cuda_that_another_library_began_before_a_fork(monkeypatch):
    monkeypatch.setattr(ctypes, "CDLL", lambda name: SimpleNamespace(cuInit=lambda flags: 3))
    with pytest.raises(Absent, match="spawn"):
        cuda.find.__wrapped__()


def test_one_threads_error_leaves_another_threads_count_alone():
    points = np.random.default_rng(0).random((200_000, 3))
    count = partial(count_pairs, points, devices="cpu", threads=2)
    expected = count(edges=[0, 0.005]).counts
    with ThreadPoolExecutor(1) as other:
        counted = other.submit(count, edges=[0, 0.005])
        while not counted.done():
            with pytest.raises(InputError, match="rising"):
                count(edges=[1, 0])
    np.testing.assert_array_equal(counted.result().counts, expected)


@pytest.mark.parametrize("box", [None, [[9, 0, 0], [3, 10, 0], [-2, 1, 11]]])
def test_a_counter_gives_what_separate_calls_do_and_sorts_its_points_once(device, box, monkeypatch):
    if device == "fpga" and box:
        pytest.skip("an FPGA takes no triclinic box")
    rng, sorted_sizes = np.random.default_rng(0), []
    points, few, many = (rng.uniform(0, 9, (size, 3)) for size in (900, 50, 1500))
    own = {"labels": rng.choice(["a", "b"], 900), "box": box, "devices": device}
    calls = [
        {"edges": np.linspace(0, 4, 101)},
        {"edges": [1, 2, 3], "other": few},
        {"edges": np.linspace(0, 4, 101), "other": many, "other_weights": rng.random(1500)},
    ]
    expected = [count_pairs(points, **own, **call) for call in calls]
    fill = Sorter.fill
    monkeypatch.setattr(
        Sorter, "fill", lambda *a: sorted_sizes.append(len(order := fill(*a))) or order
    )
    with PairCounter(points, **own) as counter:
        for call, alone in zip(calls, expected, strict=True):
            counted = counter.count(**call)
            np.testing.assert_array_equal(counted.by_label, alone.by_label)
            if alone.weighted is not None:
                np.testing.assert_allclose(
                    counted.weighted, alone.weighted, rtol=1e-10 * (device == "fpga")
                )
        with pytest.raises(InputError, match="rising"):
            counter.count(edges=[2, 1])
        assert counter.count(edges=[0, 4]).counts == expected[0].counts.sum()
    assert sorted_sizes == [900, 50, 1500]
    with pytest.raises(DistpairsError, match="closed"):
        counter.count(edges=[0, 1])


@pytest.mark.mpi(min_size=2)
def test_a_counter_is_collective():
    from mpi4py import MPI

    comm, points = MPI.COMM_WORLD, np.random.default_rng(0).random((2000, 3))
    with PairCounter(points if comm.rank == 0 else None, devices="cpu", comm=comm) as counter:
        for other in (None, points[:70] + 0.01, None):
            expected = count_pairs(points, other, edges=np.arange(60) / 99, devices="cpu").counts
            np.testing.assert_array_equal(
                counter.count(other, edges=np.arange(60) / 99).counts, expected
            )
            with pytest.raises(InputError, match="rising"):
                counter.count(edges=[2, 1])


@pytest.mark.parametrize("mean", [True, "weighted"])
def test_mean_separations(mean):
    rng, edges = np.random.default_rng(0), np.array([0, 0.2, 0.3, 0.7, 5, 6])
    points, weights = rng.random((300, 3)), rng.random(300)
    distances, products = pdist(points), np.outer(weights, weights)[np.triu_indices(300, 1)]
    products = products if mean == "weighted" else np.ones(len(products))
    above, below = (
        np.histogram(distances, edges, weights=w)[0] for w in (products * distances, products)
    )
    found = count_pairs(points, edges=edges, weights=weights, mean_separation=mean).mean_separation
    np.testing.assert_allclose(found, [*(above[:-1] / below[:-1]), np.nan], rtol=1e-6)


def test_a_triclinic_box_gives_the_shortest_of_all_images():
    rng, box = np.random.default_rng(0), np.array([[10, 0, 0], [7, 9, 0], [-12, 4, 8.0]])
    points, edges = rng.uniform(-20, 20, (300, 3)), np.linspace(0, 2.19, 60)
    inside = (points @ np.linalg.inv(box)) % 1 @ box
    shifts = (np.indices((5, 5, 5)).reshape(3, -1).T - 2) @ box
    shortest = np.min([cdist(inside, inside + shift) for shift in shifts], axis=0)
    expected = np.histogram(shortest[np.triu_indices(300, 1)], edges)[0]
    np.testing.assert_array_equal(count_pairs(points, edges=edges, box=box).counts, expected)
    upright = [
        count_pairs(points, edges=edges, box=b).counts for b in (np.diag([9, 8, 7]), [9, 8, 7])
    ]
    np.testing.assert_array_equal(*upright)
    with pytest.raises(InputError, match="half the least height"):
        count_pairs(points, edges=[0, 3], box=box)
    with pytest.raises(InputError, match="no volume"):
        count_pairs(points, edges=[0, 1], box=[[1, 1, 0], [2, 2, 0], [0, 0, 1]])


def test_a_weighted_cell_of_more_pairs_than_any_narrow_sum_holds(device):
    if device == "fpga":
        pytest.skip("an FPGA sums float64")
    weights = np.resize([-1.999, 1.999, 1.999], 3000)
    found = count_pairs(np.zeros((3000, 3)), edges=np.arange(200), weights=weights, devices=device)
    assert found.weighted[0] == pytest.approx(
        (weights.sum() ** 2 - weights @ weights) / 2, rel=1e-9
    )


@pytest.mark.parametrize("sight", ["first", "second", "midpoint"])
def test_lines_of_sight_are_right_up_to_their_limit_and_refused_beyond(sight):
    points = np.random.default_rng(0).uniform(0.5, 1, (200, 3))

    def counts(scale):
        bins = {"edges": np.array([0, 0.2, 0.9]) * scale, "mu_edges": [0, 0.5, 1]}
        return count_pairs(points * scale, **bins, line_of_sight=sight, devices="cpu").counts

    for scale in 2.0**232, 2.0**-231:
        np.testing.assert_array_equal(counts(scale), counts(1))
    for scale in 1e78, 1e-78:
        with pytest.raises(InputError, match=r"between 1e-70 and 1e\+70"):
            counts(scale)


@pytest.mark.parametrize("edges", [[0, 1e-170, 1], [1e-300, 1], [0, 1e160, 2e160]])
def test_edges_with_no_square_are_refused(edges):
    with pytest.raises(InputError, match="no square"):
        count_pairs(np.eye(3), edges=edges, devices="cpu")
