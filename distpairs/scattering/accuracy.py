"""What binning does to a sum of sinc(qr): a strict bound, and an estimate to choose bins by.

A bin stands at its centre, which errs in the first order of its width, or at its pairs' mean
distance, which errs only by their variance. The bound lets every bin err as far as it can and all
the same way. That is often a thousand times too wary, so the estimate gives the bins random signs.
"""

import math

import numpy as np

from distpairs.scattering.distances import Distances
from distpairs.scattering.transform import ROUNDING, sinc_sums

# |sinc′(x)| and |sinc″(x)| are at most min(cap, tail / x).
_SLOPE, _CURVATURE = (0.44, 1.07), (1 / 3, 1.03)


def first_width(accuracy: float, q_max: float, reach: float, of_atoms: bool) -> float:
    """Even bins damp the pair term by (q width)²/24: this allows that term to be 40 × I."""
    for_curve = 0.8 * math.sqrt(accuracy) / q_max if q_max else math.inf
    # Bins this fine cost little, draw p(r), and leave room for a later, higher q.
    for_later = 0.01 if of_atoms else reach / 500
    return round_width(min(for_curve, for_later))


def round_width(width: float) -> float:
    """Down to 1, 2, 2.5, 4 or 5 times a power of ten."""
    power = math.floor(math.log10(width) + 1e-9)
    return max(w for m in (1, 2, 2.5, 4, 5) if (w := float(f"{m}e{power}")) <= width * (1 + 1e-8))


def error_bounds(distances: Distances, q: np.ndarray) -> np.ndarray:
    """The most by which `distances.sinc_sums(q)` can differ from the sums over the true pairs."""
    width, slack = distances.width, distances.slack
    bounds = np.empty((len(distances.counts), len(q)))
    for row, (bins, r) in enumerate(distances.occupied):
        n, nearest = distances.counts[row, bins], bins * width - slack
        if distances.offsets is None:
            shifts, spreads = n * (width / 2 + slack), np.zeros(len(n))
        else:
            # The mean is unweighted, so only what the weights lack of 1 can shift the sum.
            lacking = np.abs(n - distances.weights[row, bins])
            shifts = n * slack + lacking * (width + 2 * slack)
            off_centre = np.maximum(np.abs(r - (bins + 0.5) * width) - slack, 0)
            spreads = np.where(
                n > 1, n * np.maximum((width / 2 + slack) ** 2 - off_centre**2, 0), 0
            )
        bounds[row] = q * _envelope(shifts, nearest, q, _SLOPE)
        bounds[row] += q**2 / 2 * _envelope(spreads, nearest, q, _CURVATURE)
        bounds[row] += (ROUNDING + (0 if distances.weighted is None else 1e-10)) * n.sum()
    return bounds


def error_estimates(distances: Distances, q: np.ndarray) -> np.ndarray:
    """The likely error of `distances.sinc_sums(q)`, about twice over.

    An even variance in the bins errs by half of it times Σ ∂²sinc/∂r², which is the transform of
    the counts' second differences. Those also tell how much the bins differ at random.
    """
    width, estimates = distances.width, np.empty((len(distances.counts), len(q)))
    for row, (bins, r) in enumerate(distances.occupied):
        counts = distances.counts[row]
        bends = np.diff(counts, 2, prepend=counts[0], append=[0, 0])
        bent = np.flatnonzero(bends)
        centres, bends = (bent + 0.5) * width, bends[bent]
        roughness = np.abs(bends) / math.sqrt(6)
        if distances.offsets is None:
            variance = width**2 / 12
            shifts = _envelope(roughness, centres, q, _SLOPE, power=2)
        else:
            n = counts[bins].astype(float)
            variance = _variance_in_bins(bins, r, n, width)
            unweighted = np.sqrt(np.abs(n - distances.weights[row, bins]) * (n - 1))
            shifts = _envelope(unweighted, r, q, _SLOPE, power=2)
        estimates[row] = q * width * shifts
        if variance:
            even = sinc_sums([(centres, bends)], distances.reach + width, q)[0] / width**2
            uneven = q**2 * _envelope(roughness, centres, q, _CURVATURE, power=2)
            estimates[row] += variance * (np.abs(even) + uneven)
    return estimates


def _variance_in_bins(bins: np.ndarray, r: np.ndarray, n: np.ndarray, width: float) -> float:
    """How far distances scatter about their bin's mean: 0 in a perfect crystal, width²/12 at most.

    Of peaks σ wide, a share σ/width lie across an edge, and the two halves of each are about σ
    apart. So the variance between neighbouring bins, in widths², is about (σ/width)³.
    """
    neighbours = np.diff(bins) == 1
    between = (n[1:] * n[:-1] / (n[1:] + n[:-1]) * np.diff(r) ** 2)[neighbours].sum()
    cubed = between / (width**2 * max(n.sum(), 1))
    return float(width**2 * min(2 * cubed ** (2 / 3), 1 / 12))


def _envelope(
    sizes: np.ndarray, r: np.ndarray, q: np.ndarray, shape: tuple[float, float], power: int = 1
) -> np.ndarray:
    """The 1-norm or 2-norm over bins of size × min(cap, tail / (q r)), for each q."""
    cap, tail = shape
    q = np.maximum(q, 1e-30)
    knee = np.searchsorted(r, tail / (cap * q))
    near = np.concatenate([[0], np.cumsum(sizes**power)])
    far = np.concatenate([np.cumsum(((sizes / np.maximum(r, 1e-30)) ** power)[::-1])[::-1], [0]])
    return (cap**power * near[knee] + (tail / q) ** power * far[knee]) ** (1 / power)
