"""From normalised pair counts to a correlation function, and from its samples to a covariance."""

from collections.abc import Mapping

import numpy as np

from distpairs.clustering.options import Estimator
from distpairs.clustering.sums import ratio


def estimate(estimator: Estimator, fractions: Mapping[str, np.ndarray]) -> np.ndarray:
    """NaN in a bin that has none of the random pairs that the estimator needs."""
    dd, dr, rr = fractions["dd"], fractions["dr"], fractions["rr"]
    rd = fractions.get("rd", dr)
    match estimator:
        case "landy-szalay":
            return ratio(dd - dr - rd, rr) + 1
        case "natural":
            return ratio(dd, rr) - 1
        case "davis-peebles":
            return ratio(dd, dr) - 1
        case "hamilton":
            return ratio(dd, ratio(dr * rd, rr)) - 1


def jackknife_covariance(samples: np.ndarray) -> np.ndarray:
    """Of samples [region, …], over all their other axes as one."""
    regions = len(samples)
    deviations = (samples - samples.mean(axis=0)).reshape(regions, -1)
    return (regions - 1) / regions * (deviations.T @ deviations)


def poisson_covariance(
    estimator: Estimator, fractions: Mapping[str, np.ndarray], counts: Mapping[str, np.ndarray]
) -> np.ndarray:
    """The noise of independent counts, carried through the estimator. It has no sample variance."""
    values, step = estimate(estimator, fractions), 1e-7
    variance = np.zeros_like(values)
    for term, pairs in counts.items():
        nudged = estimate(estimator, {**fractions, term: fractions[term] * (1 + step)})
        variance += ratio(((nudged - values) / step) ** 2, pairs)
    return np.diag(variance.ravel())
