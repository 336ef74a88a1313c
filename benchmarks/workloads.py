"""The points and bins that the benchmarks share, and how they are timed."""

import time
from collections.abc import Callable
from operator import itemgetter
from typing import TypeVar

import numpy as np

from distpairs.tools.trials import RADIUS

T = TypeVar("T")

ANGLES = {  # edges in degrees
    "wide": np.geomspace(0.01, 10_000, 31) / 60,
    "survey": np.geomspace(2.5, 250, 21) / 60,
}


def timed(call: Callable[[], T]) -> tuple[float, T]:
    start = time.perf_counter()
    value = call()
    return time.perf_counter() - start, value


def best_of(repeats: int, call: Callable[[], T]) -> tuple[float, T]:
    return min((timed(call) for _ in range(repeats)), key=itemgetter(0))


def median_of(repeats: int, call: Callable[[], T]) -> tuple[float, T]:
    """For a short job beside a long one, which cannot pick a quiet spell."""
    return sorted((timed(call) for _ in range(repeats)), key=itemgetter(0))[repeats // 2]


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=1)[:, None]


def crystal(n: int) -> np.ndarray:
    """The n sites of an fcc lattice nearest to its origin, scaled to fill the ball."""
    half = int(np.cbrt(n / 2)) + 2
    sites = np.indices((2 * half + 1,) * 3).reshape(3, -1).T - half
    sites = sites[sites.sum(axis=1) % 2 == 0]
    sites = sites[np.argsort((sites**2).sum(axis=1), kind="stable")[:n]]
    return sites * (0.999 * RADIUS / np.linalg.norm(sites[-1]))


def even_sky(n: int, seed: int) -> np.ndarray:
    """Unit vectors on an octant."""
    return unit(np.abs(np.random.default_rng(seed).normal(size=(n, 3))))


def clustered_sky(n: int, seed: int) -> np.ndarray:
    """Half the points are even. The others lie in clumps of some 6′, a few of them very rich."""
    rng = np.random.default_rng(seed)
    centres = even_sky(n // 100, seed + 100)
    richness = rng.pareto(1.5, len(centres)) + 1
    members = rng.choice(len(centres), n // 2, p=richness / richness.sum())
    spread = np.radians(0.1) * rng.lognormal(0, 1, (n // 2, 1))
    clumps = unit(np.abs(centres[members] + spread * rng.normal(size=(n // 2, 3))))
    return rng.permutation(np.vstack([clumps, even_sky(n - n // 2, seed)]))


def octant_shell(n: int, inner: float, outer: float) -> np.ndarray:
    radii = np.cbrt(np.random.default_rng(1).uniform(inner**3, outer**3, (n, 1)))
    return even_sky(n, 0) * radii


def clumped(points: np.ndarray, size: float) -> np.ndarray:
    """Half the points are moved into clumps of about this size around others, a few very rich."""
    rng, half = np.random.default_rng(2), len(points) // 2
    richness = rng.pareto(1.5, len(points) // 100) + 1
    centres = points[rng.choice(len(richness), half, p=richness / richness.sum())]
    spread = size * rng.lognormal(-1, 1, (half, 1))
    return np.vstack([centres + spread * rng.normal(size=(half, 3)), points[half:]])
