"""`LiveCounts` against a recount after every move and undo."""

import copy
import doctest
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import distpairs
from distpairs import DistpairsError, InputError, LiveCounts, count_pairs
from distpairs.base.kernels import instruction_sets

SKEWED = np.array([[20, 0, 0], [7, 18, 0], [-5, 6, 16.0]])  # its least height is 16
BOXES = {"open": None, "cube": 16, "brick": [16, 20, 41], "skewed": SKEWED}


@pytest.fixture(params=instruction_sets())
def instruction_set(request, monkeypatch):
    monkeypatch.setenv("DISTPAIRS_SIMD", request.param)


def assert_recounts(live, points, **same):
    pairs = count_pairs(points, devices="cpu", threads=1, **same)
    np.testing.assert_array_equal(live.counts, pairs.counts)
    np.testing.assert_array_equal(live.by_label, pairs.by_label)
    np.testing.assert_array_equal(live.labels, pairs.labels)


@settings(max_examples=50)
@given(
    seed=st.integers(0, 2**32 - 1),
    size=st.integers(1, 400),
    box=st.sampled_from(list(BOXES)),
    reach=st.sampled_from([1, 3, 7.9, 8]),
    bins=st.sampled_from([1, 8, 800]),
    spacing=st.sampled_from(["equal", "hollow", "log"]),
    jitter=st.sampled_from([0, 1e-15, 1e-7, 1]),
    scale=st.sampled_from([1, 1, 0.1, 1e-140, 1e-30, 1e99, 1e140]),
    shift=st.sampled_from([0, -3, 1e6, 1e15]),
    labels=st.sampled_from([0, 1, 3]),
)
def test_moves_and_undos_equal_a_recount(
    instruction_set, seed, size, box, reach, bins, spacing, jitter, scale, shift, labels
):
    rng = np.random.default_rng(seed)

    def places(count):  # on a lattice, many pairs lie on an edge, or half a box apart
        far = rng.choice([1, 40, 1e12], (count, 1), p=[0.9, 0.05, 0.05])
        sites = rng.integers(0, 16, (count, 3)) + jitter * rng.normal(size=(count, 3))
        return (sites + (far - 1) + shift) * scale

    edges = {
        "equal": np.linspace(0, reach, bins + 1),
        "hollow": np.linspace(reach / 2, reach, bins + 1),
        "log": np.geomspace(reach / 100, reach, bins + 1),
    }[spacing]
    same = {
        "edges": edges * scale,
        "labels": rng.choice(list("ONC"[:labels]), size) if labels else None,
        "box": None if box == "open" else np.multiply(BOXES[box], scale),
    }
    points = places(size)
    live = LiveCounts(points, **same)
    for _ in range(5):
        rows = rng.integers(-size, size, rng.choice([1, 2, size]))
        moved, positions = points.copy(), places(len(rows))
        for row, position in zip(rows, positions, strict=True):
            moved[row] = position
        live.move(rows, positions)
        assert_recounts(live, moved, **same)
        if rng.random() < 0.5:
            live.undo()
            assert_recounts(live, points, **same)
        else:
            points = moved


def test_the_nearer_of_two_images_half_a_skewed_box_away(instruction_set):
    heights = 8 + 1e-10 * np.arange(-20, 21)
    points = np.column_stack([np.full((42, 2), 5.0), [0.1, *(heights + 0.1)]])
    live = LiveCounts(np.zeros((42, 3)), edges=[7, 8], box=SKEWED)
    live.move(np.arange(42), points)
    assert live.counts[0] >= 20
    assert_recounts(live, points, edges=[7, 8], box=SKEWED)


def test_points_that_start_together_and_spread(instruction_set):
    points, edges = np.random.default_rng(0).normal(0, 300, (500, 3)), [0, 1e-3, 1, 200, 1e300]
    live = LiveCounts(np.zeros((500, 3)), edges=edges)
    live.move(np.arange(500), points)
    assert_recounts(live, points, edges=edges)


@pytest.mark.parametrize("box", ["open", "cube", "skewed"])
def test_a_move_within_a_cut_off_meets_no_more_points_in_a_larger_system(box):
    def points_met(size):
        rng, side = np.random.default_rng(0), np.cbrt(size)
        vectors = SKEWED / 18 * side if box == "skewed" else np.eye(3) * side
        points = rng.random((size, 3)) @ vectors
        points[0] = 1e15  # parked
        live = LiveCounts(points, edges=[0, 1, 2], box=None if box == "open" else vectors)
        buckets, met = live._index._arrays["buckets"], []
        for row in range(1, 30):
            live.move(row, vectors.sum(axis=0) * rng.uniform(0.3, 0.7))
            met.append(buckets["size"][buckets["visit"] == buckets["visit"].max()].sum())
        return np.mean(met)

    assert points_met(100_000) < 1.5 * points_met(5000) < 1000


def test_arrays_stay_the_callers_and_a_box_wraps():
    points, position = np.array([[1.0, 1, 1], [5, 5, 5]]), np.array([-8.5, 1, 1])
    live = LiveCounts(points, edges=[0, 1], box=10)
    before = live.counts
    live.move(1, position)
    assert (before.tolist(), live.counts.tolist()) == ([0], [1])
    assert live.points.tolist() == [[1, 1, 1], [1.5, 1, 1]]
    assert (points[1].tolist(), position.tolist()) == ([5, 5, 5], [-8.5, 1, 1])
    with pytest.raises(ValueError, match="read-only"):
        live.points[0] = 0


@pytest.mark.parametrize(
    ("rows", "positions", "message"),
    [
        ([0, 3], np.zeros((2, 3)), "no row 3 among 3"),
        (-4, [0, 0, 0], "no row -4"),
        (np.uint64(2**64 - 1), [0, 0, 0], "no row"),
        ([0, 1], [[9, 9, 9], [0, np.nan, 0]], "row 1 .* NaN"),
        ([0, 1], [0, 0, 0], r"shape \(2, 3\)"),
        ([0, 1], np.zeros((3, 2)), r"shape \(2, 3\)"),
        (0.5, [0, 0, 0], "whole number"),
        ([True, False, True], np.zeros((3, 3)), "whole number"),
    ],
)
def test_a_bad_move_changes_nothing(rows, positions, message):
    live = LiveCounts(np.eye(3), edges=[0, 2])
    live.move(2, [5, 5, 5])
    with pytest.raises(InputError, match=message):
        live.move(rows, positions)
    assert live.counts.tolist() == [1]
    live.undo()
    assert live.counts.tolist() == [3]


def test_only_the_last_move_can_be_undone():
    live = LiveCounts(np.empty((0, 3)), edges=[0, 1])
    live.move([], [])
    live.undo()
    with pytest.raises(DistpairsError, match="no move to undo"):
        live.undo()


@pytest.mark.parametrize("copied", [copy.copy, lambda live: pickle.loads(pickle.dumps(live))])
def test_a_copy_goes_its_own_way(copied):
    points = np.random.default_rng(0).uniform(0, 10, (90, 3))
    same = {"edges": [0, 1, 3], "labels": ["b", "a", "b"] * 30, "box": 10}
    live = LiveCounts(points, **same)
    live.move(3, points[4])
    twin = copied(live)
    twin.undo()
    assert_recounts(twin, points, **same)
    points[3] = points[4]
    assert_recounts(live, points, **same)


def test_lengths_take_the_unit_of_the_points():
    nm = pytest.importorskip("astropy.units").nm
    live = LiveCounts(np.eye(3) * nm, edges=[0, 1] * nm, box=(5 * nm).to("pm"))
    live.move(0, ([0, 6.1, 0] * nm).to("pm"))
    np.testing.assert_allclose(live.points[0], [0, 1.1, 0])
    assert live.counts.tolist() == [1]


def test_a_last_edge_beyond_half_the_box_is_refused():
    with pytest.raises(InputError, match="above half"):
        LiveCounts(np.eye(3), edges=[0, 6], box=10)


def test_the_example_in_help_runs():
    names = {"np": np, "distpairs": distpairs}
    example = doctest.DocTestParser().get_doctest(LiveCounts.__doc__, names, "", "", 0)
    assert doctest.DocTestRunner().run(example) == (0, 5)
