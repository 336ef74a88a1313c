"""Sums of sin(qr)/(qr) over millions of distances, to rounding, without a sine for each.

Distances are gathered into cells 3/q_max wide. About a cell's centre, exp(iqr) is a short Taylor
series, so a cell acts through a few moments of its distances, whatever their number.
"""

from collections.abc import Iterable

import numpy as np

TERMS = 21  # half a cell is 1.5 radians, and 1.5**21 / 21! is 1e-16
ROUNDING = 1e-13  # a sum is within this share of Σ|weight| of the true one
_STRETCH = 16  # cells that share one table of phases
_CHUNK = 2**20  # elements of a temporary array
_TINY = 1e-30  # stands in for r = 0 and q = 0, where sin(x)/x is 1 to rounding


def sinc_sums(
    rows: Iterable[tuple[np.ndarray, np.ndarray]], reach: float, q: np.ndarray
) -> np.ndarray:
    """Σ weight × sinc(q r) as [row, q]. A row is rising distances, up to `reach`, and weights."""
    cell = reach / max(reach * float(q.max()) / 3, 1.0)
    stretches = int(reach / cell + 1) // _STRETCH + 1
    moments = np.array([_moments(r / cell, weights, stretches * _STRETCH) for r, weights in rows])
    by_stretch = moments.reshape(-1, _STRETCH * TERMS).T

    sums = np.empty((len(moments), len(q)))
    step = min(max(_CHUNK // by_stretch.shape[1], 16), 128)  # so the basis stays in the cache
    for start in range(0, len(q), step):
        x = np.maximum(q[start : start + step, None] * cell, _TINY)
        series = np.cumprod(np.hstack([np.ones_like(x), 1j * x / np.arange(1, TERMS)]), axis=1)
        basis = np.exp(1j * x * np.arange(_STRETCH))[:, :, None] * series[:, None, :]
        parts = np.stack([basis.real, basis.imag]).reshape(2 * len(x), -1)
        real, imaginary = (parts @ by_stretch).reshape(2, len(x), -1, stretches)
        phases = x * (_STRETCH * np.arange(stretches))
        sines = np.einsum("qrs,qs->rq", real, np.sin(phases))
        sines += np.einsum("qrs,qs->rq", imaginary, np.cos(phases))
        sums[:, start : start + step] = sines / x.T
    return sums


def _moments(places: np.ndarray, weights: np.ndarray, cells: int) -> np.ndarray:
    """Σ (weight / place) × (place − cell)ᵖ as [cell, p], for places in units of a cell."""
    moments = np.zeros((cells, TERMS))
    step = _CHUNK // 32  # stays in the cache for all the terms
    for start in range(0, len(places), step):
        place = np.maximum(places[start : start + step], _TINY)
        nearest = np.rint(place)
        firsts = np.flatnonzero(np.diff(nearest, prepend=-1))
        term, offset = weights[start : start + step] / place, place - nearest
        sums = np.empty((TERMS, len(firsts)))
        for power in range(TERMS):
            np.add.reduceat(term, firsts, out=sums[power])
            term *= offset
        np.add.at(moments, nearest[firsts].astype(int), sums.T)
    return moments


def sphere_amplitude(x: np.ndarray) -> np.ndarray:
    """Φ(x) = 3 (sin x − x cos x) / x³: the mean of sinc(qr) over a ball, with x = qR."""
    small = x < 0.1  # where the difference would lose its digits
    safe, x2 = np.where(small, 1, x), x * x
    series = 1 - x2 / 10 * (1 - x2 / 28 * (1 - x2 / 54 * (1 - x2 / 88)))
    return np.where(small, series, 3 * (np.sin(safe) - safe * np.cos(safe)) / safe**3)
