"""The result of `wtheta` and `xi`: counts, estimators and covariances.

docs/clustering.md lists its datasets.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import get_args

import numpy as np

from distpairs.clustering.catalogues import Catalogue
from distpairs.clustering.counts import PairSums, dropped_shares, ratio, total
from distpairs.clustering.options import VALUES, CorrelationOptions, Estimator, Scheme
from distpairs.clustering.regions import Regions
from distpairs.clustering.samples import Sample
from distpairs.jobs.result import Result


def rows_read(catalogues: Sequence[Catalogue]) -> dict[str, int]:
    rows: Counter[str] = Counter()
    for catalogue in catalogues:
        rows[f"{catalogue.role}_rows"] += len(catalogue.positions)
    return dict(rows)


def add_counts(
    result: Result,
    options: CorrelationOptions,
    edges: np.ndarray,
    samples: Sequence[Sample],
    sums: Mapping[str, PairSums],
    means: np.ndarray | None,
) -> None:
    by_slice = {"points": np.array([len(sample.data) for sample in samples])}
    for term, pairs in sums.items():
        by_slice |= {
            term: total(pairs.counts),
            f"weighted/{term}": total(pairs.weighted),
            f"normalisation/{term}": total(pairs.normalisation)[..., 0],
            f"by_region/{term}/counts": pairs.counts,
            f"by_region/{term}/weighted": pairs.weighted,
            f"by_region/{term}/normalisation": pairs.normalisation[..., 0],
        }
    if means is not None:
        by_slice["mean_separation"] = means
    result.datasets["edges"] = edges
    result.datasets |= {name: values[_slices(options)] for name, values in by_slice.items()}
    result.attributes["random_sets"] = len(samples[0].randoms)
    if options.slices is not None:
        result.datasets["slices"] = np.array(options.slices.edges)
        result.attributes["slice_column"] = options.slices.column


def add_estimates(
    result: Result,
    options: CorrelationOptions,
    sums: Mapping[str, PairSums],
    regions: Regions | None,
    scheme: Scheme,
) -> None:
    name, datasets, slices = VALUES[result.kind], result.datasets, _slices(options)
    whole = {term: pairs.fractions() for term, pairs in sums.items()}
    counted = {term: total(sums[term].counts) for term in sums if term in result}
    dropped = {}
    if regions is not None:
        for term, pairs in sums.items():
            dropped[term] = pairs.sample_fractions(dropped_shares(scheme, term, len(regions.names)))

    for estimator in get_args(Estimator):
        values = estimate(estimator, whole)
        if dropped:
            samples = estimate(estimator, dropped)
            covariance = jackknife_covariance(samples)
        else:
            covariance = poisson_covariance(estimator, whole, counted)
        sigma = np.sqrt(np.diag(covariance)).reshape(values.shape)
        found = {name: values[slices], "sigma": sigma[slices], "covariance": covariance}
        datasets |= {f"estimators/{estimator}/{key}": value for key, value in found.items()}
        if estimator == options.estimator:
            datasets |= found | ({"jackknife/samples": samples[:, slices]} if dropped else {})

    result.attributes |= {"estimator": options.estimator, "errors": "poisson"}
    if regions is not None:
        result.attributes |= {"errors": "jackknife", "scheme": scheme}
        datasets["jackknife/labels"] = regions.names
        datasets["jackknife/map/positions"] = regions.map_positions
        datasets["jackknife/map/regions"] = regions.map_regions
        if regions.centres is not None:
            datasets["jackknife/centres"] = regions.centres


def _slices(options: CorrelationOptions) -> slice | int:
    """Indexes the axis of slices away in a run that has none."""
    return 0 if options.slices is None else slice(None)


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
