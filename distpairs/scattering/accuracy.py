"""What binning does to a sum of sinc(qr): a strict bound, and an estimate to choose bins by.

A bin stands at its centre, which errs in the first order of its width, or at its pairs' mean
distance, which errs only by their variance. The bound lets every bin err as far as it can and all
the same way. That is often a thousand times too wary, so the estimate gives the bins random signs.
"""

import math
from typing import Literal

import numpy as np

from distpairs.base.kernels import call
from distpairs.scattering.distances import FILLED, Distances, fine_detail
from distpairs.scattering.scatterers import ModelKind
from distpairs.scattering.transform import ROUNDING, sinc_sums

# |sinc′(x)| and |sinc″(x)| are at most min(cap, tail / x).
_SLOPE, _CURVATURE = (0.44, 1.07), (1 / 3, 1.03)
POINT_BINS = 20_000  # at least. With signed weights, I can lie far below the self term
_IMAGES = 48  # the order of the largest point group of a crystal


def usual_width(
    accuracy: float, q_max: float, reach: float, kind: ModelKind | Literal["solution"]
) -> float:
    """Even bins damp the pair term by (q width)²/24: this allows that term to be 40 × I."""
    for_curve = 0.8 * math.sqrt(accuracy) / q_max if q_max else math.inf
    # Bins this fine cost little, draw p(r), and leave room for a later, higher q.
    for_later = {"atoms": 0.01, "solution": 0.05, "shapes": reach / 500}.get(
        kind, reach / POINT_BINS
    )
    return round_width(min(for_curve, for_later) or 1)


def round_width(width: float) -> float:
    """Down to 1, 2, 2.5, 4 or 5 times a power of ten."""
    power = math.floor(math.log10(width) + 1e-9)
    return max(w for m in (1, 2, 2.5, 4, 5) if (w := float(f"{m}e{power}")) <= width * (1 + 1e-8))


def error_bounds(distances: Distances, q: np.ndarray) -> np.ndarray:
    """The most by which the sums over bins, not deblurred, can differ from those over pairs."""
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


def error_estimates(distances: Distances, q: np.ndarray, sums: np.ndarray) -> np.ndarray:
    """The likely error of `sums`, which are `distances.sinc_sums(q)`, about twice over."""
    estimates = np.zeros_like(sums)
    if plain := [row for row, blurred in enumerate(distances.blurred) if not blurred]:
        estimates[plain] = _variance_errors(distances, plain, q)
    for row, (bins, r) in enumerate(distances.occupied):
        if distances.blurred[row]:
            estimates[row] = _detail_error(distances, row, q)
            estimates[row] += (q * distances.width) ** 8 / 1000 * np.abs(sums[row])  # the filter's
        if distances.offsets is not None:  # means are rounded, and unweighted
            shifts = 2.0**-22 * distances.counts[row, bins] + _weight_shifts(distances, row, bins)
            estimates[row] += q * distances.width * _envelope(shifts, r, q, _SLOPE, power=2)
    return estimates


def signed_error_estimate(total: Distances, q: np.ndarray) -> np.ndarray:
    """As above, of one row whose weights have any sign and size, so that its counts tell little.

    The weights' second differences show what the pairs in a bin add up to by chance.
    """
    if total.weighted is None:
        return error_estimates(total, q, total.sinc_sums(q))[0]
    width, weights = total.width, total.weighted[0]
    bends = np.diff(weights, 2, prepend=weights[0], append=0)
    centres = (np.arange(len(bends)) + 0.5) * width
    shifts = np.abs(bends) * math.sqrt(2 * total.variances[0])  # three and a half deviations
    if total.offsets is not None:
        shifts = shifts * (total.counts[0] > 1) + 2.0**-22 * np.abs(weights)
    even = _likely_variance(total, 0) * np.abs(sinc_sums([(centres, bends)], total.reach, q)[0])
    flat = np.minimum(q * total.reach / (3 * _SLOPE[0]), 1)  # |sinc′(x)| is at most x/3 too
    return even + flat * q * width * _envelope(shifts, centres, q, _SLOPE, power=2)


def _likely_variance(distances: Distances, row: int) -> float:
    """Peaks show their width by lying across edges. Of n peaks under 1/n of a bin, none may."""
    peaks = len(distances.occupied[row][0])
    unseen = min(1 / peaks**2, FILLED) if distances.counts[row].max() > 1 else 0
    return max(distances.variances[row], unseen)


def _weight_shifts(distances: Distances, row: int, bins: np.ndarray) -> np.ndarray:
    """How far Σ weight × (distance − the unweighted mean) may be from 0 in each bin, in widths.

    That is n × the deviations of the weights and of the distances if the two go together, as they
    may in a crystal. In blurred bins only the images of a pair under symmetry do.
    """
    n, weight = distances.counts[row, bins], distances.weights[row, bins]
    together = np.minimum(n - 1, _IMAGES) if distances.blurred[row] else n - 1
    return np.sqrt(np.abs(n - weight) * weight / n * together * _likely_variance(distances, row))


def _detail_error(distances: Distances, row: int, q: np.ndarray) -> np.ndarray:
    """Detail within bins moves their variances by 1/π of its offsets. This is three deviations."""
    detail = np.abs(fine_detail(distances.counts[row], distances.mean_offsets(row)))
    centres = (np.arange(len(detail)) + 0.5) * distances.width
    return (q * distances.width) ** 2 / 2 * _envelope(detail, centres, q, _CURVATURE, power=2)


def _variance_errors(distances: Distances, rows: list[int], q: np.ndarray) -> np.ndarray:
    """Of bins that stand at one distance each, as [row, q].

    An even variance in the bins errs by half of it times Σ ∂²sinc/∂r², which is the transform of
    the counts' second differences. Those also tell how much the bins differ at random.
    """
    width, terms = distances.width, []
    for counts in distances.counts[rows]:
        bends = np.diff(counts, 2, prepend=counts[0], append=[0, 0])
        bent = np.flatnonzero(bends)
        terms.append(((bent + 0.5) * width, bends[bent]))
    errors = np.abs(sinc_sums(terms, distances.reach + width, q))
    for error, row, (centres, bends) in zip(errors, rows, terms, strict=True):
        roughness = np.abs(bends) / math.sqrt(6)
        error += (q * width) ** 2 * _envelope(roughness, centres, q, _CURVATURE, power=2)
        error *= _likely_variance(distances, row)
        if distances.offsets is None:
            error += q * width * _envelope(roughness, centres, q, _SLOPE, power=2)
    return errors


def _envelope(
    sizes: np.ndarray, r: np.ndarray, q: np.ndarray, shape: tuple[float, float], power: int = 1
) -> np.ndarray:
    """The 1-norm or 2-norm over bins of size × min(cap, tail / (q r)), for each q."""
    cap, tail = shape
    q = np.maximum(q, 1e-30)
    knee = np.searchsorted(r, tail / (cap * q))
    (near, far), sizes = np.empty((2, len(r) + 1)), np.ascontiguousarray(sizes, float)
    call("sum_both_ways", sizes, np.ascontiguousarray(r, float), len(r), power, near, far)
    return (cap**power * near[knee] + (tail / q) ** power * far[knee]) ** (1 / power)
