"""Sums of sin(qr)/(qr) over millions of distances, to rounding, without a sine for each.

Distances are gathered into even cells. About a cell's centre, exp(iqr) is a short Taylor series,
so a cell acts through a few moments of its distances, and an FFT of each moment gives the sum at
evenly spaced q. No ripple of the sum is shorter than 2π/reach, so those values settle all others.
"""

import math
from collections.abc import Iterable
from functools import cache

import numpy as np

from distpairs.base.host import require_memory
from distpairs.base.kernels import Header, call

ROUNDING = 1e-13  # a sum is within this share of Σ|weight| of the true one

_TERMS, _SIDE, _TAP_DEGREE = map(
    Header("scattering/transform.h").constant, ["TERMS", "SIDE", "TAP_DEGREE"]
)
_OVERSAMPLING = 3
_TAPER = math.pi * _SIDE * (1 - 1 / _OVERSAMPLING)  # interpolation errs by about exp(−this)


def sinc_sums(
    rows: Iterable[tuple[np.ndarray, np.ndarray]], reach: float, q: np.ndarray
) -> np.ndarray:
    """Σ weight × sinc(q r) as [row, q]. A row is rising distances, up to `reach`, and weights."""
    places = np.abs(q, dtype=float) * (_OVERSAMPLING * reach / np.pi)
    count = int(places.max()) + _SIDE + 1
    samples = np.array([_samples(r, weights, reach, count) for r, weights in rows])
    sums = np.empty((len(samples), len(q)))
    call("interpolate", samples, *samples.shape, _taps(), places, len(q), sums)
    return sums


def require_room(rows: int, reach: float, q: np.ndarray) -> None:
    """Refuse, before anything is counted, sums whose moments and spectra would not fit."""
    require_memory(
        int((800 + 16 * rows) * reach * q.max()),
        f"a curve to q = {q.max():g} of a model {reach:.4g} Å across",
    )


def _samples(r: np.ndarray, weights: np.ndarray, reach: float, count: int) -> np.ndarray:
    """The sums at q = k π / (_OVERSAMPLING × reach), for k from 1 − _SIDE to below `count`."""
    length = 1 << (2 * count - 1).bit_length()
    cells = length / (2 * _OVERSAMPLING)
    r, weights = np.ascontiguousarray(r, float), np.ascontiguousarray(weights, float)
    if len(r) and not 0 <= r.min() <= r.max() <= reach * (1 + 1 / cells):
        raise ValueError(f"a distance lies outside 0 to {reach}")
    moments, samples = np.zeros((int(cells) + 3, _TERMS)), np.empty(_SIDE - 1 + count)
    call("add_moments", r, weights, len(r), cells / reach, moments)
    moments[0, 0] = 0  # adds nothing to a sine, and may be huge
    spectra = np.ascontiguousarray(np.fft.rfft(moments, length, axis=0))
    call("sum_series", spectra.view(float), length, count, samples[_SIDE - 1 :])
    samples[_SIDE - 1] = weights.sum()
    samples[: _SIDE - 1] = samples[2 * _SIDE - 2 : _SIDE - 1 : -1]  # sinc is even
    return samples


@cache
def _taps() -> np.ndarray:
    """A tapered sinc's weights on the samples around a place, as polynomials: [degree, tap]."""
    x, taps = np.polynomial.chebyshev.chebpts1(_TAP_DEGREE + 1), np.arange(1 - _SIDE, _SIDE + 1)
    gaps = (x[:, None] + 1) / 2 - taps
    # The sine of the sinc is the same for every tap but for its sign, and divides out.
    weights = np.exp(_TAPER * (np.sqrt(1 - (gaps / _SIDE) ** 2) - 1)) * (-1.0) ** taps / gaps
    weights /= weights.sum(axis=1, keepdims=True)
    return np.ascontiguousarray(np.linalg.solve(np.vander(x, increasing=True), weights))


def sphere_amplitude(x: np.ndarray) -> np.ndarray:
    """Φ(x) = 3 (sin x − x cos x) / x³: the mean of sinc(qr) over a ball, with x = qR."""
    small = x < 0.1  # where the difference would lose its digits
    safe, x2 = np.where(small, 1, x), x * x
    series = 1 - x2 / 10 * (1 - x2 / 28 * (1 - x2 / 54 * (1 - x2 / 88)))
    return np.where(small, series, 3 * (np.sin(safe) - safe * np.cos(safe)) / safe**3)
