"""The Debye equation: I(q) = Σ fᵢ² + 2 Σ fᵢ fⱼ sinc(q rᵢⱼ) over i < j, from counted distances."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from distpairs.scattering.accuracy import error_bounds, error_estimates
from distpairs.scattering.distances import Distances
from distpairs.scattering.factors import Factors
from distpairs.scattering.transform import ROUNDING


@dataclass(frozen=True)
class Curve:
    """Each quantity is computed when it is first asked for, and has a value for each q."""

    distances: Distances
    factors: Factors
    q: np.ndarray

    @cached_property
    def amplitudes(self) -> np.ndarray:
        """[label, q]"""
        names, amounts = self.distances.names.tolist(), self.distances.amounts
        return amounts[:, None] * self.factors.amplitudes(names, self.q)

    @cached_property
    def pair_factors(self) -> np.ndarray:
        """[row, q]: what one counted pair adds to I, less its sinc."""
        damped = self.amplitudes * self.factors.damping(self.distances.names.tolist(), self.q)
        first, second = self.distances.rows
        return 2 * self.distances.normalisation * damped[first] * damped[second]

    @cached_property
    def sums(self) -> np.ndarray:
        return self.distances.sinc_sums(self.q)

    @cached_property
    def self_terms(self) -> np.ndarray:
        """[label, q]"""
        return self.distances.squared_populations[:, None] * self.amplitudes**2

    @cached_property
    def pair_term(self) -> np.ndarray:
        return (self.pair_factors * self.sums).sum(axis=0)

    @cached_property
    def intensity(self) -> np.ndarray:
        total = self.self_terms.sum(axis=0) + self.pair_term
        # The true curve of free atoms is never negative, so clipping only brings this nearer.
        free_atoms = self.distances.of_atoms and not self.distances.periodic
        return np.maximum(total, 0) if free_atoms else total

    def partials(self) -> np.ndarray:
        """[pair of names, q], which add up to the intensity."""
        rows = self.pair_factors * self.sums
        rows[np.equal(*self.distances.rows)] += self.self_terms
        return self.distances.by_names(rows)

    def structure_factor(self) -> np.ndarray:
        """S(q), which is NaN where the mean form factor is 0."""
        total = self.distances.populations @ self.amplitudes
        return 1 + self.distances.atoms * self.pair_term / np.where(total == 0, np.nan, total**2)

    def partial_structure_factors(self) -> np.ndarray:
        """Faber and Ziman's, of a periodic box: [pair of names, q]."""
        distances = self.distances
        assert distances.pair_densities is not None and distances.volume is not None
        found = distances.by_names(distances.pair_amounts * self.sums)
        ideal = distances.by_names(distances.pair_amounts * distances.pair_densities[:, None])
        return 1 + distances.atoms / distances.volume * found / np.where(ideal > 0, ideal, np.nan)

    def error_bound(self) -> np.ndarray:
        """Of the intensity, against the sum over every pair of the model's own points."""
        bounds = error_bounds(self.distances, self.q)
        if any(self.distances.blurred):
            bounds += np.abs(self.sums - self.distances.sinc_sums(self.q, deblur=False))
        pairs = (np.abs(self.pair_factors) * bounds).sum(axis=0)
        return pairs + ROUNDING * self.self_terms.sum(axis=0)

    @cached_property
    def sampling_noise(self) -> np.ndarray:
        """The standard error of the intensity of shapes."""
        return np.linalg.norm(self.sample_deviations(), axis=0)

    def sample_deviations(self) -> np.ndarray:
        """[sample, q], by a jackknife: their squares add up to the variance of the intensity."""
        by_sample = (self.pair_factors * self.distances.sinc_sums_by_sample(self.q)).sum(axis=1)
        k = len(by_sample)
        left_out = by_sample / self.distances.normalisation * k**2 / ((k - 1) * (k - 2))
        return np.sqrt((k - 1) / k) * (left_out - left_out.mean(axis=0))

    @cached_property
    def relative_error(self) -> float:
        """An estimate of the largest error from binning, relative to I at its q."""
        estimates = error_estimates(self.distances, self.q, self.sums)
        errors = (np.abs(self.pair_factors) * estimates).sum(axis=0)
        # A periodic curve passes through 0, so there the error is set against the self term too.
        self_term = self.self_terms.sum(axis=0)
        floor = self_term if self.distances.periodic else 1e-12 * self_term
        return float((errors / np.maximum(np.abs(self.intensity), floor).clip(1e-300)).max())
