"""The contract under awkward numbers and arrays."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from queries import query_of

from distpairs import count_pairs
from distpairs.pairs.bins import Bins
from distpairs.pairs.box import periodic_box
from distpairs.pairs.points import point_set
from distpairs.pairs.query import Product
from distpairs.pairs.reference import brute_force

seeds = st.integers(0, 2**32 - 1)
scales = st.sampled_from([1e-135, 1e-99, 1e-30, 1e-3, 0.1, 1, 7, 1e20, 1e99, 1e135])


def expected_counts(points, edges, box=None):
    query = query_of([point_set(points)], [Product(0)], Bins(edges), box=periodic_box(box))
    return brute_force(query)["pairs"]["count"]


@settings(max_examples=40)
@given(
    seed=seeds,
    scale=scales,
    size=st.integers(2, 330),
    bins=st.sampled_from([1, 5, 48, 49, 320, 4000]),
    shift=st.sampled_from([0, -3, 1e6, 1e15]),
    jitter=st.sampled_from([0, 1e-15, 1e-7, 1]),
    periodic=st.booleans(),
)
def test_lattices_at_any_scale(target, seed, scale, size, bins, shift, jitter, periodic):
    rng = np.random.default_rng(seed)
    points = (rng.integers(0, 16, (size, 3)) + jitter * rng.normal(size=(size, 3)) + shift) * scale
    edges, box = np.linspace(0, 8 * scale, bins + 1), 16 * scale if periodic else None
    counts = count_pairs(points, edges=edges, box=box, devices=target).counts
    np.testing.assert_array_equal(counts, expected_counts(points, edges, box))


@settings(max_examples=40)
@given(
    seed=seeds,
    bins=st.sampled_from([30, 126, 4094, 65_000]),
    first=st.sampled_from([0, 0.3, 1, 12_345, 2.5e5 / 3]),
    length=st.sampled_from([0, 0.001, 0.02, 0.4]),
    gap=st.floats(0, 1),
    jitter=st.sampled_from([0, 1e-9, 1e-5, 1e-3]),
)
def test_two_strings_of_beads_any_distance_apart(target, seed, bins, first, length, gap, jitter):
    # Every pair is all but on an edge, in a window of any width and place.
    rng, edges = np.random.default_rng(seed), first + np.arange(bins + 1)
    places = rng.integers(1 + int(length * bins), size=(2, 256)) + rng.normal(0, jitter, (2, 256))
    a, b = np.multiply.outer(
        [-places[0], edges[int(gap * bins)] + places[1]], [2 / 7, 3 / 7, 6 / 7]
    )
    expected = brute_force(query_of([point_set(a), point_set(b)], [Product(0, 1)], Bins(edges)))
    counts = count_pairs(a, b, edges=edges, devices=target).counts
    np.testing.assert_array_equal(counts, expected["pairs"]["count"])


@settings(max_examples=25)
@given(seed=seeds, bins=st.sampled_from([3, 100, 300]), nudge=st.sampled_from([-np.inf, np.inf]))
def test_edges_on_the_distances_themselves(target, seed, bins, nudge):
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(200, 3)) * rng.lognormal(0, 2, (200, 1))
    i, j = rng.integers(200, size=(2, bins))
    edges = np.linalg.norm(points[i] - points[j], axis=1)
    edges = np.unique([0, *edges[::2], *np.abs(np.nextafter(edges[1::2], nudge))])
    edges = edges[(edges == 0) | (edges > 1e-150)]
    counts = count_pairs(points, edges=edges, devices=target).counts
    np.testing.assert_array_equal(counts, expected_counts(points, edges))


@settings(max_examples=40)
@given(
    seed=seeds,
    dtype=st.sampled_from(["<f8", ">f8", "<f4", ">f4", "<f2", "<i8", ">i2", "u1", "g"]),
    layout=st.sampled_from(["fortran", "reversed", "strided", "record", "list", "repeated"]),
)
def test_any_array_gives_the_same(seed, dtype, layout):
    values = np.random.default_rng(seed).integers(0, 20, (150, 3)).astype(dtype)
    record = np.zeros(150, [("flag", "u1"), ("xyz", dtype, 3)])
    record["xyz"] = values
    points = {
        "fortran": np.asfortranarray(values),
        "reversed": values[::-1, ::-1],
        "strided": np.repeat(values, 2, axis=1)[:, ::2],
        "record": record["xyz"],
        "list": values.tolist(),
        "repeated": np.broadcast_to(values[0], (150, 3)),
    }[layout]
    clean, edges = np.array(points, float), np.arange(30)
    result = count_pairs(points, edges=edges, weights=np.asarray(points)[:, 0], devices="cpu")
    np.testing.assert_array_equal(result.counts, expected_counts(clean, edges))
    weighted = count_pairs(clean, edges=edges, weights=clean[:, 0].copy(), devices="cpu").weighted
    np.testing.assert_array_equal(result.weighted, weighted)
