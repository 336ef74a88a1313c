"""Small jobs that still have many tiles, and their answers by brute force."""

import numpy as np

from distpairs.pairs.bins import Bins
from distpairs.pairs.plan import Plan, Product
from distpairs.pairs.points import point_set
from distpairs.pairs.reference import brute_force

FINE, COARSE = np.linspace(0, 1.5, 301), np.geomspace(0.01, 1, 13)


def cloud(count, seed=0):
    return np.random.default_rng(seed).random((count, 3))


def plan_of(points, edges=FINE, weights=None):
    return Plan([point_set(points, weights)], [Product(0)], Bins(edges))


def true_counts(plan):
    return brute_force(plan)["pairs"].counts
