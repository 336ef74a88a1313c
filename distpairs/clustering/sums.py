"""Pair counts by region with their normalisation, and the jackknife samples that they give."""

import math
from collections.abc import Sequence
from ctypes import c_int64
from dataclasses import dataclass

import numpy as np

from distpairs.base.kernels import chosen_instruction_set, library, pointer
from distpairs.clustering.chunks import CHUNK_ROWS, Workers
from distpairs.clustering.options import Scheme
from distpairs.pairs.points import PointSet


@dataclass(frozen=True)
class PairSums:
    """One of DD, DR, RD and RR.

    The three rows of a region hold the pairs with both points, only the first, and only the
    second in it.
    """

    counts: np.ndarray  # int64 [slice, 3, region, bin]
    weighted: np.ndarray  # Σ wᵢwⱼ [slice, 3, region, bin]
    normalisation: np.ndarray  # Σ wᵢwⱼ over pairs at any distance [slice, 3, region, 1]

    def fractions(self) -> np.ndarray:
        """The share of all pairs in each bin."""
        return ratio(total(self.weighted), total(self.normalisation))

    def sample_fractions(self, dropped: Sequence[float]) -> np.ndarray:
        """The same, [region, slice, bin], once a share of each of a region's rows is dropped."""

        def samples(rows: np.ndarray) -> np.ndarray:
            return total(rows) - np.einsum("r,srkb->ksb", dropped, rows)

        # A sample with no pairs left is exactly 0, not the rounding error of a difference.
        emptied = (samples(self.counts) == 0) & (total(self.counts) > 0)
        return ratio(np.where(emptied, 0, samples(self.weighted)), samples(self.normalisation))


def total(rows: np.ndarray) -> np.ndarray:
    """The sum over regions. A pair across two regions is in two rows, and counts once."""
    return rows[:, :2].sum(axis=(1, 2))


def ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    """NaN where `below` is 0."""
    return above / np.where(below == 0, np.nan, below)


def dropped_shares(scheme: Scheme, term: str, regions: int) -> tuple[float, float, float]:
    """How much of a region's three rows its sample leaves out."""
    if scheme == "first-point":  # the data point is the first of DR and of RD alike
        return {"dd": (1, 0.5, 0.5), "dr": (1, 1, 0), "rd": (1, 1, 0), "rr": (0, 0, 0)}[term]
    match = regions / (2 + math.sqrt(2) * (regions - 1))
    alpha = {"match": match, "simple": 1.0, "mean": 0.5}[scheme]
    return (1, alpha, alpha)


def region_weights(points: PointSet, workers: Workers) -> np.ndarray:
    """Σw and Σw² of each region, [2, region]."""
    regions = points.label_count
    kernel = library("clustering", chosen_instruction_set()).add_weights

    def add_chunk(rows: slice) -> np.ndarray:
        weights = None if points.weights is None else np.ascontiguousarray(points.weights[rows])
        if points.labels is None:
            size = rows.stop - rows.start
            sums = (size, size) if weights is None else (weights.sum(), np.square(weights).sum())
            return np.array(sums, float)[:, None]
        labels, by_region = np.ascontiguousarray(points.labels[rows]), np.zeros((regions, 2))
        kernel(pointer(labels), pointer(weights), c_int64(len(labels)), pointer(by_region))
        return by_region.T

    chunks = workers.each_chunk(add_chunk, len(points), max(8 * CHUNK_ROWS, 16 * regions))
    return sum(chunks, np.zeros((2, regions)))


def all_pairs(first: np.ndarray, second: np.ndarray | None) -> np.ndarray:
    """The normalisation of two sets, or of one, from their `region_weights`."""
    a, squares = first
    if second is None:  # the first point of a pair is the one in the lower region
        before = np.cumsum(a) - a
        rows = [(a * a - squares) / 2, a * (a.sum() - a - before), a * before]
    else:
        b = second[0]
        rows = [a * b, a * (b.sum() - b), b * (a.sum() - a)]
    return np.array(rows)[:, :, None]
