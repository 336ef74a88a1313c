"""The points and bins that the benchmarks share, and how they are timed."""

import time
from collections.abc import Callable
from typing import TypeVar

import numpy as np

T = TypeVar("T")

RADIUS = 108.0
FINE_EDGES = np.linspace(0, 2 * RADIUS, 21_601)
ANGLES = {  # edges in degrees
    "wide": np.geomspace(0.01, 10_000, 31) / 60,
    "survey": np.geomspace(2.5, 250, 21) / 60,
}


def best_of(repeats: int, call: Callable[[], T]) -> tuple[float, T]:
    """The least wall time, and the last value."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        value = call()
        times.append(time.perf_counter() - start)
    return min(times), value


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=1)[:, None]


def ball(n: int) -> np.ndarray:
    rng = np.random.default_rng(1)
    return unit(rng.normal(size=(n, 3))) * RADIUS * np.cbrt(rng.random((n, 1)))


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
