"""A term's sums by region, and how a result holds them. All else in it follows from these."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from distpairs.base.errors import warn
from distpairs.clustering.options import Scheme
from distpairs.jobs.result import Result

TERMS = ("dd", "dr", "rd", "ds", "sd", "ss", "rr")  # s stands for the shifted randoms


@dataclass(frozen=True)
class PairSums:
    """Arrays are [slice, 3, region, bin, second bin], with one second bin if there is one axis.

    The three rows of a region hold the pairs with both points, only the first, and only the
    second in it. Beside a random point, a data point is always the first.
    """

    counts: np.ndarray | None  # int64; None for a closed form
    weighted: np.ndarray  # Σ wᵢwⱼ
    normalisation: np.ndarray  # that of the pairs at any distance: for each bin, or one for all
    squares: np.ndarray | None = None  # Σ (wᵢwⱼ)² [slice, bin, second bin], for Poisson errors

    def fractions(self) -> np.ndarray:
        """The share of all pairs in each cell."""
        return ratio(total(self.weighted), total(self.normalisation))

    def sample_fractions(self, dropped: Sequence[float]) -> np.ndarray:
        """The same, [region, slice, …], once a share of each of a region's rows is dropped."""

        def samples(rows: np.ndarray) -> np.ndarray:
            return total(rows) - np.einsum("r,srk...->ks...", dropped, rows)

        kept = samples(self.weighted)
        if self.counts is not None:  # no pairs left is exactly 0, not the rounding of a difference
            kept[(samples(self.counts) == 0) & (total(self.counts) > 0)] = 0
        return ratio(kept, samples(self.normalisation))

    def variances(self) -> np.ndarray:
        """Poisson's, of `fractions`, over their squares. NaN in an empty cell."""
        assert self.counts is not None
        if self.squares is None:
            return ratio(np.ones(1), total(self.counts))
        return ratio(self.squares, total(self.weighted) ** 2)


def total(rows: np.ndarray) -> np.ndarray:
    """The sum over regions. A pair across two regions is in two rows, and counts once."""
    return rows[:, :2].sum(axis=(1, 2))


def ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    """NaN where `below` is 0."""
    return above / np.where(below == 0, np.nan, below)


def dropped_shares(scheme: Scheme, term: str, regions: int) -> tuple[float, float, float]:
    """How much of a region's three rows its sample leaves out."""
    if scheme == "first-point":
        return [(0.0, 0.0, 0.0), (1, 1, 0), (1, 0.5, 0.5)][term.count("d")]
    match = regions / (2 + math.sqrt(2) * (regions - 1))
    alpha = {"match": match, "simple": 1.0, "mean": 0.5}[scheme]
    return (1, alpha, alpha)


def has_two_axes(result: Result) -> bool:
    return "mu_edges" in result or "pi_edges" in result


def as_stored(result: Result, values: np.ndarray, cells: bool = True) -> np.ndarray:
    """[slice, …, bin, second bin] or, if not `cells`, [slice, …], less the axes that it lacks."""
    values = values[..., 0] if cells and not has_two_axes(result) else values
    return values if "slices" in result else values[0]


def as_cells(result: Result, name: str) -> np.ndarray:
    """A dataset with the axes of slices and of second bins, whether the result has them or not."""
    values = result[name] if "slices" in result else result[name][None]
    return values if has_two_axes(result) else values[..., None]


def pairs_of_means(result: Result) -> np.ndarray:
    """What each cell's mean separation is a mean over."""
    return as_cells(result, "weighted/dd" if result.attributes.get("mean_is_weighted") else "dd")


def store_sums(result: Result, sums: Mapping[str, PairSums]) -> None:
    for term, pairs in sums.items():
        cells = {
            f"weighted/{term}": total(pairs.weighted),
            f"by_region/{term}/weighted": pairs.weighted,
        }
        if pairs.counts is not None:
            cells |= {term: total(pairs.counts), f"by_region/{term}/counts": pairs.counts}
        if pairs.squares is not None:
            cells[f"squares/{term}"] = pairs.squares
        result.datasets |= {name: as_stored(result, values) for name, values in cells.items()}

        by_bin = pairs.normalisation.shape[3] > 1
        rows = pairs.normalisation if by_bin else pairs.normalisation[..., 0, 0]
        result.datasets[f"normalisation/{term}"] = as_stored(result, total(rows), by_bin)
        result.datasets[f"by_region/{term}/normalisation"] = as_stored(result, rows, by_bin)


def stored_terms(result: Result) -> list[str]:
    return [term for term in TERMS if f"by_region/{term}/weighted" in result]


def stored_sums(result: Result, term: str) -> PairSums:
    counts, squares = (
        as_cells(result, name) if name in result else None
        for name in (f"by_region/{term}/counts", f"squares/{term}")
    )
    weighted = as_cells(result, f"by_region/{term}/weighted")
    lacks_squares = squares is None and weighted.shape[2] == 1
    if lacks_squares and counts is not None and (counts != weighted).any():
        warn(
            f"the stored {term.upper()} has no Σ(wᵢwⱼ)², as in the first release, so its Poisson "
            "noise ignores the weights"
        )
    normalisation = result[f"by_region/{term}/normalisation"].reshape(*weighted.shape[:3], -1, 1)
    return PairSums(counts, weighted, normalisation, squares)
