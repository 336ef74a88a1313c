"""Bins whose distances fill them, as thermal motion makes them do, rather than lie at one point.

At their mean distances such bins overstate the pair term by (q width)²/24. Their pairs are instead
shared between the two edges, by nearness. That damps every curve alike, by sinc²(q width/2), and
the damping is divided out. What is left comes from detail finer than a bin.
"""

import numpy as np

# 1/sinc²(x/2) as a filter: 1 − δ²/12 + δ⁴/90 − δ⁶/560, where δ² is a second difference.
_SHARPEN = (
    np.array([0, 0, 0, 1, 0, 0, 0])
    - np.array([0, 0, 1, -2, 1, 0, 0]) / 12
    + np.array([0, 1, -4, 6, -4, 1, 0]) / 90
    - np.array([1, -6, 15, -20, 15, -6, 1]) / 560
)
# The offsets, in widths, that smooth counts imply by their slope.
_SLOPE = np.array([0, 1, 0, -1, 0]) / 24 - np.array([1, -2, 0, 2, -1]) * 11 / 1440
# Passes the ripples that a curve can see, and keeps the size of noise.
_SEEN = np.exp(-(np.arange(-6, 7) ** 2) / 8) / (4 * np.pi) ** 0.25

OVERHANG = 3  # edges past the last that get a weight
FILLED = 1 / 12  # the variance of a filled bin, in widths²


def variance_in_bins(bins: np.ndarray, places: np.ndarray, counts: np.ndarray) -> float:
    """How far distances scatter about their bin's mean, in widths²: 0 in a perfect crystal.

    Of peaks σ wide, a share σ/width lie across an edge, and the two halves of each are about σ
    apart. So the variance between neighbouring bins is about (σ/width)³. Means that are well over
    a width apart are two peaks, as the far distances of a large crystal are.
    """
    gaps, n = np.diff(places), counts.astype(float)
    halves = (np.diff(bins) == 1) & (gaps < 1.1)
    cubed = (n[1:] * n[:-1] / (n[1:] + n[:-1]) * gaps**2)[halves].sum() / max(n.sum(), 1)
    return float(min(2 * cubed ** (2 / 3), FILLED))


def edge_weights(weights: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """What stands at each edge from 0, given each bin's mean offset in widths."""
    upper = weights * (0.5 + offsets)
    shared = np.append(weights - upper, 0) + np.append(0, upper)
    below, sharp = np.split(np.convolve(shared, _SHARPEN), [OVERHANG])
    sharp[1 : OVERHANG + 1] += below[::-1]  # sinc is even
    return sharp


def fine_detail(counts: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """For each bin, the sum of offsets that the slope of the counts does not explain."""
    unexplained = counts * offsets - np.convolve(np.pad(counts, 2, "edge"), _SLOPE, "valid")
    return np.convolve(np.pad(unexplained, len(_SEEN) // 2), _SEEN, "valid")
