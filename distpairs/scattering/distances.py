"""The counted distances of a model. Every curve follows from them, with no recount.

Thermal motion makes distances fill their bins, rather than lie at one point. At their mean
distances such blurred bins overstate the pair term by (q width)²/24. Their pairs are instead shared
between the two edges, by nearness. That damps every curve alike, by sinc²(q width/2), and the
damping is divided out. What is left comes from detail finer than a bin.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from distpairs.scattering.scatterers import ModelKind
from distpairs.scattering.transform import sinc_sums, sphere_amplitude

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


@dataclass(frozen=True)
class Distances:
    """Equal bins from 0, with a row for each pair of labels a ≤ b."""

    kind: ModelKind
    width: float
    names: np.ndarray  # of each label
    amounts: np.ndarray  # of each label
    populations: np.ndarray  # Σ weight of each label, in a mean frame
    squared_populations: np.ndarray  # Σ weight², likewise
    normalisation: float  # turns the sums below into those of one whole model
    slack: float  # how far the arithmetic may have moved a distance
    counts: np.ndarray  # [row, bin]
    weighted: np.ndarray | None = None
    offsets: np.ndarray | None = None
    contrasts: Mapping[str, float] = field(default_factory=dict)  # with none, names are species
    by_sample: np.ndarray | None = None  # [sample, row, bin]: its pairs with the other samples
    pair_densities: np.ndarray | None = None  # [row]: Σ pairs / volume over periodic frames
    volume: float | None = None  # of a mean periodic frame
    window: str = "none"  # by which `sinc_sums` weighs the pairs of a box
    self_term: bool = True

    @property
    def labels(self) -> list[tuple[str, float]]:
        return list(zip(self.names.tolist(), self.amounts.tolist(), strict=True))

    @property
    def periodic(self) -> bool:
        return self.volume is not None

    @property
    def reach(self) -> float:
        return self.width * self.counts.shape[1]

    @cached_property
    def rows(self) -> tuple[np.ndarray, np.ndarray]:
        """The first and the second label of each row."""
        first, second = np.triu_indices(len(self.names))
        return first, second

    @property
    def atoms(self) -> float:
        """Σ occupancy, in a mean frame."""
        return float(self.populations @ self.amounts)

    @property
    def pair_amounts(self) -> np.ndarray:
        """[row, 1]"""
        first, second = self.rows
        return (self.amounts[first] * self.amounts[second])[:, None]

    @cached_property
    def name_pairs(self) -> list[str]:
        """Such as "C-O". Labels of one name, which differ in amount, share them."""
        return list(dict.fromkeys(self._row_names))

    def by_names(self, rows: np.ndarray) -> np.ndarray:
        """[row, …] summed into [pair of names, …]."""
        return np.array([rows[self._row_names == pair].sum(axis=0) for pair in self.name_pairs])

    @cached_property
    def _row_names(self) -> np.ndarray:
        return np.array([f"{a}-{b}" for a, b in self.names[np.transpose(self.rows)]])

    @property
    def weights(self) -> np.ndarray:
        return self.counts if self.weighted is None else self.weighted

    def merged(self, names: np.ndarray, factors: np.ndarray | float = 1.0) -> "Distances":
        """With one label for each of these new names, as if amount × factor had been weights."""
        distinct, labels = np.unique(names, return_inverse=True)
        if len(distinct) == len(names):
            return replace(self, amounts=self.amounts * factors)
        weights, amounts = self.amounts * factors, np.zeros(len(distinct))
        np.maximum.at(amounts, labels, np.abs(weights))
        shares = weights / amounts[labels].clip(1e-300)
        places = np.zeros((len(distinct),) * 2, int)
        places[np.triu_indices(len(distinct))] = range(len(distinct) * (len(distinct) + 1) // 2)
        first, second = self.rows
        rows = np.maximum(places, places.T)[labels[first], labels[second]]

        def summed(table: np.ndarray) -> np.ndarray:
            return np.array([table[rows == row].sum(axis=0) for row in range(rows.max() + 1)])

        return replace(
            self,
            names=distinct,
            amounts=amounts,
            populations=np.bincount(labels, shares * self.populations),
            squared_populations=np.bincount(labels, shares**2 * self.squared_populations),
            counts=summed(self.counts),
            weighted=summed((shares[first] * shares[second])[:, None] * self.weights),
            offsets=None if self.offsets is None else summed(self.offsets),
        )

    @cached_property
    def occupied(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each row, the bins that hold pairs, and the distance that stands for each."""
        rows = []
        for row, counts in enumerate(self.counts):
            bins = np.flatnonzero(counts)
            r = (bins + 0.5) * self.width
            if self.offsets is not None:
                r += self.offsets[row, bins] / counts[bins]
            rows.append((bins, r.clip(0)))  # rounding may take coincident atoms below 0
        return rows

    def mean_offsets(self, row: int) -> np.ndarray:
        """From each bin's centre, in widths."""
        assert self.offsets is not None
        return self.offsets[row] / (self.width * np.maximum(self.counts[row], 1))

    @cached_property
    def variances(self) -> list[float]:
        """For each row, that of the distances about what stands for their bin, in widths²."""
        return [
            FILLED
            if self.offsets is None
            else _variance_in_bins(bins, r / self.width, counts[bins])
            for counts, (bins, r) in zip(self.counts, self.occupied, strict=True)
        ]

    @cached_property
    def blurred(self) -> list[bool]:
        """For each row, whether its distances fill their bins, which one or two pairs cannot."""
        return [
            self.offsets is not None and variance == FILLED and counts.sum() >= 4 * len(bins)
            for variance, counts, (bins, _) in zip(
                self.variances, self.counts, self.occupied, strict=True
            )
        ]

    def sinc_sums(self, q: np.ndarray, deblur: bool = True) -> np.ndarray:
        """Σ sinc(qr) over each row's pairs, less that of the mean density in a box: [row, q]."""
        terms = (
            self._at_edges(row) if deblur and self.blurred[row] else plain
            for row, plain in enumerate(self._terms(self.weights))
        )
        window, in_ball = _WINDOWS[self.window]
        windowed = ((r, w * window(r / self.reach)) for r, w in terms) if self.periodic else terms
        sums = sinc_sums(windowed, self.reach + OVERHANG * self.width, q)
        if self.pair_densities is not None:
            ball = 4 / 3 * np.pi * self.reach**3 * in_ball(q * self.reach)
            sums -= np.outer(self.pair_densities, ball)
        return sums

    def sinc_sums_by_sample(self, q: np.ndarray) -> np.ndarray:
        """[sample, row, q]"""
        assert self.by_sample is not None
        terms = (row for sample in self.by_sample for row in self._terms(sample))
        return sinc_sums(terms, self.reach, q).reshape(len(self.by_sample), -1, len(q))

    def _at_edges(self, row: int) -> tuple[np.ndarray, np.ndarray]:
        weights = _edge_weights(self.weights[row], self.mean_offsets(row))
        edges = np.flatnonzero(weights)
        return edges * self.width, weights[edges]

    def _terms(self, weights: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        return ((r, row[bins]) for row, (bins, r) in zip(weights, self.occupied, strict=True))


def _windowed_ball(x: np.ndarray) -> np.ndarray:
    """The mean of sinc(x r) sinc(π r) in a ball of radius 1, which is 3 sinc(x) / (π² − x²)."""
    near, far = np.minimum(x, 1), np.maximum(x, 1)  # each form has one removable pole
    low = np.sinc(near / np.pi) / (np.pi**2 - near**2)
    return 3 * np.where(x < 1, low, np.sinc(1 - far / np.pi) / (far * (np.pi + far)))


# Each by r / reach, and its mean with sinc(qr) in the ball, by q × reach. The last is the overlap
# of two spheres that are `reach` across, so it gives the intensity of such pieces.
_WINDOWS: dict[str, tuple[Callable[[np.ndarray], np.ndarray], ...]] = {
    "none": (np.ones_like, sphere_amplitude),
    "lorch": (np.sinc, _windowed_ball),
    "sphere": (lambda x: 1 - 1.5 * x + 0.5 * x**3, lambda x: sphere_amplitude(x / 2) ** 2 / 8),
}


def _variance_in_bins(bins: np.ndarray, places: np.ndarray, counts: np.ndarray) -> float:
    """How far distances scatter about their bin's mean, in widths²: 0 in a perfect crystal.

    Of peaks σ wide, a share σ/width lie across an edge, and the two halves of each are about σ
    apart. So the variance between neighbouring bins is about (σ/width)³. Means that are well over
    a width apart are two peaks, as the far distances of a large crystal are.
    """
    gaps, n = np.diff(places), counts.astype(float)
    halves = (np.diff(bins) == 1) & (gaps < 1.1)
    cubed = (n[1:] * n[:-1] / (n[1:] + n[:-1]) * gaps**2)[halves].sum() / max(n.sum(), 1)
    return float(min(2 * cubed ** (2 / 3), FILLED))


def _edge_weights(weights: np.ndarray, offsets: np.ndarray) -> np.ndarray:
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
