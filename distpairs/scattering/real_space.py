"""Functions of r: p(r) and R_g of a particle, G(r) of atoms, and g(r) in a periodic box."""

import math

import numpy as np

from distpairs.scattering.curve import Curve
from distpairs.scattering.distances import Distances
from distpairs.scattering.factors import Factors
from distpairs.scattering.options import R_MAX
from distpairs.scattering.transform import sinc_sums


class RealSpace:
    """On bins that are the nearest whole number of counted bins to `step`."""

    def __init__(self, distances: Distances, factors: Factors, step: float) -> None:
        self._distances, self._factors = distances, factors
        self._forward = Curve(distances, factors, np.zeros(1))
        bins = distances.counts.shape[1]
        firsts = np.arange(0, bins, max(round(step / distances.width), 1))
        self._edges = np.append(firsts, bins) * distances.width
        self._pairs = np.add.reduceat(distances.weights, firsts, axis=1)
        self.r = (self._edges[1:] + self._edges[:-1]) / 2

    def distance_distribution(self) -> np.ndarray:
        """p(r), whose integral is I(0) less the self term."""
        return self._forward.pair_factors[:, 0] @ self._pairs / np.diff(self._edges)

    def radius_of_gyration(self) -> float:
        """NaN where signed contrasts leave R_g² negative, or I(0) at 0."""
        distances, factors = self._distances, self._forward.pair_factors[:, 0]
        rows = zip(distances.weights, distances.occupied, strict=True)
        second = factors @ [weights[bins] @ r**2 for weights, (bins, r) in rows]
        forward = self._forward.self_terms.sum() + factors @ distances.weights.sum(axis=1)
        return math.sqrt(second / (2 * forward)) if forward > 0 and second >= 0 else math.nan

    def partial_correlations(self) -> np.ndarray:
        """g(r) as [pair of names, r]; NaN for a pair of which there are none."""
        amounts = self._distances.pair_amounts
        found, ideal = (self._distances.by_names(amounts * n) for n in (self._pairs, self._ideal()))
        return found / np.where(ideal > 0, ideal, np.nan)

    def correlation(self) -> np.ndarray:
        """The total g(r), in which pairs weigh as they do in I(0)."""
        factors = self._forward.pair_factors[:, 0]
        ideal = factors @ self._ideal()
        return factors @ self._pairs / np.where(ideal != 0, ideal, np.nan)

    def reduced_pdf(
        self, q: np.ndarray, step: float, r_max: float | None, q_damp: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """r and G(r). A particle's is the transform of F over the range of `q`, at every `step`."""
        distances = self._distances
        if distances.volume is not None:
            r = self.r[self.r <= (r_max or math.inf)]
            density = distances.atoms / distances.volume
            pdf = 4 * np.pi * r * density * (self.correlation()[: len(r)] - 1)
        else:
            r = np.arange(step / 2, r_max or min(distances.reach + 5, R_MAX), step)
            pdf = self._sine_transform(q.min(), q.max(), r) if len(r) else r
        return r, pdf * np.exp(-((q_damp * r) ** 2) / 2)

    def _sine_transform(self, first: float, last: float, r: np.ndarray) -> np.ndarray:
        # The caller's q may be too sparse: these nodes follow the fastest ripple of F(q) sin(qr).
        panels = math.ceil((last - first) * (self._distances.reach + r[-1]) / 64) + 1
        nodes, weights = np.polynomial.legendre.leggauss(24)
        half = (last - first) / (2 * panels)
        q = (first + half * (2 * np.arange(panels)[:, None] + 1 + nodes)).ravel()
        reduced = q * (Curve(self._distances, self._factors, q).structure_factor() - 1)
        terms = reduced * q * np.tile(weights * half, panels)
        return 2 / np.pi * r * sinc_sums([(q, terms)], max(last, 1e-9), r)[0]

    def _ideal(self) -> np.ndarray:
        """The pairs that an ideal gas would have: [row, r]."""
        assert self._distances.pair_densities is not None
        return np.outer(self._distances.pair_densities, 4 / 3 * np.pi * np.diff(self._edges**3))
