"""Small jobs that still have many tiles, and their answers by brute force."""

import numpy as np
from queries import query_of

from distpairs.engine.frames import Frames, Listed
from distpairs.pairs.bins import Bins
from distpairs.pairs.points import point_set
from distpairs.pairs.query import Product, RowRule
from distpairs.pairs.reference import brute_force

FINE, COARSE = np.linspace(0, 1.5, 301), np.geomspace(0.01, 1, 13)


def cloud(count, seed=0):
    return np.random.default_rng(seed).random((count, 3))


def one_set(points, edges=FINE, weights=None):
    return query_of([point_set(points, weights)], [Product(0)], Bins(edges))


def true_counts(query):
    return brute_force(query)["pairs"]["count"]


def changing_frames(count, weighted=False, box="triclinic", blocks=3, bins=60):
    """Labelled frames, each with its own number of points and its own box."""
    rng, queries = np.random.default_rng(count), []
    for size in rng.integers(200, 400, count):
        weights = rng.lognormal(0, 3, size) * 2.0 ** rng.integers(40) if weighted else None
        points = point_set(rng.random((size, 3)), weights, rng.integers(2, size=size), 2)
        cell = {"triclinic": np.eye(3) + np.tri(3, k=-1) / 4, "cubic": np.ones(3)}.get(box)
        cell = None if cell is None else cell * rng.uniform(1, 1.2)
        edges = Bins(np.linspace(0, 0.4, bins + 1))
        queries.append(query_of([points], [Product(0)], edges, RowRule.BY_LABEL, box=cell))
    return Frames(queries[0], Listed(queries), blocks)


def sample_query():
    """The job of checkpoint-version-1.npz. Its points are the same under any NumPy."""
    k = np.arange(600)
    points = np.column_stack([k * 37 % 101, k * 53 % 103, k * 71 % 107])
    labelled = point_set(points, 1 + k % 4, (k % 2).astype(np.int32), 2)
    return query_of([labelled], [Product(0)], Bins(np.arange(0, 150, 15)), rows=RowRule.BY_LABEL)
