"""The counted distances of a model. Every curve follows from them, with no recount."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from distpairs.scattering.blur import FILLED, OVERHANG, edge_weights, variance_in_bins
from distpairs.scattering.transform import sinc_sums, sphere_amplitude


@dataclass(frozen=True)
class Distances:
    """Equal bins from 0, with a row for each pair of labels a ≤ b. Stored field by field."""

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
    contrasts: np.ndarray | None = None  # of each label of a model of shapes
    by_sample: np.ndarray | None = None  # [sample, row, bin]: its pairs with the other samples
    pair_densities: np.ndarray | None = None  # [row]: Σ pairs / volume over periodic frames
    volume: float | None = None  # of a mean periodic frame

    @property
    def of_atoms(self) -> bool:
        return self.contrasts is None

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

    @cached_property
    def occupied(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each row, the bins that hold pairs, and the distance that stands for each."""
        rows = []
        for row, counts in enumerate(self.counts):
            bins = np.flatnonzero(counts)
            r = (bins + 0.5) * self.width
            if self.offsets is not None:
                r += self.offsets[row, bins] / counts[bins]
            rows.append((bins, r))
        return rows

    def mean_offsets(self, row: int) -> np.ndarray:
        """From each bin's centre, in widths."""
        assert self.offsets is not None
        return self.offsets[row] / (self.width * np.maximum(self.counts[row], 1))

    @cached_property
    def variances(self) -> list[float]:
        """For each row, that of the distances about what stands for their bin, in widths²."""
        return [
            FILLED if self.offsets is None else variance_in_bins(bins, r / self.width, counts[bins])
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
        sums = sinc_sums(terms, self.reach + OVERHANG * self.width, q)
        if self.pair_densities is not None:
            ball = 4 / 3 * np.pi * self.reach**3 * sphere_amplitude(q * self.reach)
            sums -= np.outer(self.pair_densities, ball)
        return sums

    def sinc_sums_by_sample(self, q: np.ndarray) -> np.ndarray:
        """[sample, row, q]"""
        assert self.by_sample is not None
        terms = (row for sample in self.by_sample for row in self._terms(sample))
        return sinc_sums(terms, self.reach, q).reshape(len(self.by_sample), -1, len(q))

    def _at_edges(self, row: int) -> tuple[np.ndarray, np.ndarray]:
        weights = edge_weights(self.weights[row], self.mean_offsets(row))
        edges = np.flatnonzero(weights)
        return edges * self.width, weights[edges]

    def _terms(self, weights: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        return ((r, row[bins]) for row, (bins, r) in zip(weights, self.occupied, strict=True))
