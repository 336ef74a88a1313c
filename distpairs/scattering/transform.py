"""Sums of sin(qr)/(qr) over millions of distances, to rounding, without a sine for each.

Distances are gathered into even cells. About a cell's centre, exp(iqr) is a short Taylor series,
so a cell acts through a few moments of its distances, and an FFT of each moment gives the sum at
evenly spaced q. No ripple of the sum is shorter than 2π/reach, so those values settle all others.
"""

import math
from collections.abc import Iterable

import numpy as np

from distpairs.base.host import require_memory

ROUNDING = 1e-13  # a sum is within this share of Σ|weight| of the true one

_TERMS = 21  # half a cell is π/2 radians at most, and (π/2)²¹ / 21! is 3e-16
_OVERSAMPLING = 3
_SIDE = 17  # samples on each side of a q
_TAPER = math.pi * _SIDE * (1 - 1 / _OVERSAMPLING)  # interpolation errs by about exp(−this)
_CHUNK = 2**15  # elements of a temporary array, which then stays in the cache
_TINY = 1e-30  # stands in for 0 in a divisor


def sinc_sums(
    rows: Iterable[tuple[np.ndarray, np.ndarray]], reach: float, q: np.ndarray
) -> np.ndarray:
    """Σ weight × sinc(q r) as [row, q]. A row is rising distances, up to `reach`, and weights."""
    places = q * (_OVERSAMPLING * reach / np.pi)
    return _interpolated(_samples(rows, reach, int(places.max()) + _SIDE + 1), places)


def require_room(rows: int, reach: float, q: np.ndarray) -> None:
    """Refuse, before anything is counted, sums whose moments and spectra would not fit."""
    require_memory(
        int(200 * rows * reach * q.max()),
        f"a curve to q = {q.max():g} of a model {reach:.4g} Å across",
    )


def _samples(rows: Iterable[tuple[np.ndarray, np.ndarray]], reach: float, count: int) -> np.ndarray:
    """The sums as [row, k], at q = k π / (_OVERSAMPLING × reach)."""
    length = 1 << (2 * count - 1).bit_length()
    cells = length / (2 * _OVERSAMPLING)
    moments = np.array([_moments(r * (cells / reach), w, int(cells) + 2) for r, w in rows])
    moments[:, 0, 0] = 0  # adds nothing to a sine, and may be huge
    x = 2 * np.pi / length * np.arange(1, count)  # q × a cell
    series = np.zeros((len(moments), count - 1), complex)
    for power in reversed(range(_TERMS)):  # Horner's rule, for exp(−iqr) as the FFT has it
        series *= x * (-1j / (power + 1))
        series += np.fft.rfft(moments[:, power], length)[:, 1:count]
    at_zero = moments[:, 0] @ np.arange(moments.shape[2]) + moments[:, 1].sum(axis=1)
    return np.column_stack([at_zero, -series.imag / x])


def _moments(places: np.ndarray, weights: np.ndarray, cells: int) -> np.ndarray:
    """Σ (weight / place) × (place − cell)ᵖ as [p, cell], for places in units of a cell."""
    moments = np.zeros((_TERMS, cells))
    for start in range(0, len(places), _CHUNK):
        place = np.maximum(places[start : start + _CHUNK], _TINY)
        nearest = np.rint(place)
        firsts = np.flatnonzero(np.diff(nearest, prepend=-1))
        term, offset = weights[start : start + _CHUNK] / place, place - nearest
        sums = np.empty((_TERMS, len(firsts)))
        for power in range(_TERMS):
            np.add.reduceat(term, firsts, out=sums[power])
            term *= offset
        np.add.at(moments.T, nearest[firsts].astype(int), sums.T)
    return moments


def _interpolated(samples: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Even functions, from their [row, k] at whole numbers, by a tapered sinc: [row, place]."""
    mirrored = np.hstack([samples[:, _SIDE - 1 : 0 : -1], samples])
    windows = np.lib.stride_tricks.sliding_window_view(mirrored, 2 * _SIDE, axis=1)
    taps = np.arange(1 - _SIDE, _SIDE + 1)
    values, step = np.empty((len(samples), len(places))), _CHUNK // (4 * _SIDE)
    for start in range(0, len(places), step):
        part, whole = np.modf(places[start : start + step])
        gaps = np.maximum(part, _TINY)[:, None] - taps
        # The sine of the sinc is the same for every tap but for its sign, and divides out.
        weights = np.exp(_TAPER * np.sqrt(1 - (gaps / _SIDE) ** 2)) * (-1.0) ** taps / gaps
        sums = np.einsum("rpt,pt->rp", windows[:, whole.astype(int)], weights)
        values[:, start : start + step] = sums / weights.sum(axis=1)
    return values


def sphere_amplitude(x: np.ndarray) -> np.ndarray:
    """Φ(x) = 3 (sin x − x cos x) / x³: the mean of sinc(qr) over a ball, with x = qR."""
    small = x < 0.1  # where the difference would lose its digits
    safe, x2 = np.where(small, 1, x), x * x
    series = 1 - x2 / 10 * (1 - x2 / 28 * (1 - x2 / 54 * (1 - x2 / 88)))
    return np.where(small, series, 3 * (np.sin(safe) - safe * np.cos(safe)) / safe**3)
