"""The result of `wtheta` and `xi`, and what a later run takes back from it: regions, or RR.

docs/clustering.md lists its datasets.
"""

import hashlib
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import get_args

import numpy as np

from distpairs.base.errors import InputError
from distpairs.clustering.catalogues import Catalogue
from distpairs.clustering.chunks import Threads
from distpairs.clustering.counts import PairSums, Sample, dropped_shares, ratio, total
from distpairs.clustering.options import VALUES, CorrelationOptions, Estimator, Scheme
from distpairs.clustering.regions import Regions
from distpairs.clustering.separations import Distances
from distpairs.jobs.result import Result, read_result

# What RR depends on, by the name of its hash.
CAUSES = {
    "randoms": "the randoms",
    "bins": "the bins or the box",
    "weights": "the weights",
    "regions": "the regions",
    "slices": "the slices",
    "sets": "the split into sets",
    "precision": "the precision",
}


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


def earlier_result(path: Path, kind: str) -> Result:
    result = read_result(path)
    if result.kind != kind:
        raise InputError(f"{path} is a result of {result.kind}, not of {kind}")
    return result


def earlier_centres(path: Path, kind: str) -> np.ndarray:
    result = earlier_result(path, kind)
    if "jackknife/centres" not in result:
        why = "took its regions from a column" if "jackknife/labels" in result else "has no regions"
        raise InputError(
            f"{path} {why}; --regions-from needs a run that made them with --jackknife"
        )
    return result["jackknife/centres"]


def rr_hashes(
    catalogues: Sequence[Catalogue],
    separations: Distances,
    region_count: int,
    options: CorrelationOptions,
    threads: Threads,
) -> dict[str, str]:
    randoms = [c for c in catalogues if c.role.endswith("randoms")]

    def digests(column: str, dtype: str) -> list[str]:
        columns = [getattr(catalogue, column) for catalogue in randoms]
        return ["" if c is None else threads.digest(c, dtype=dtype) for c in columns]

    cut = any(catalogue.slices is not None for catalogue in randoms)
    parts: dict[str, list[object]] = {
        "randoms": [f"{catalogue.role} {catalogue.digest}" for catalogue in randoms],
        "bins": [threads.digest(separations.identity())],
        "weights": [*digests("weights", "<f8")],
        "regions": [region_count, *digests("regions", "<i4")],
        "slices": [options.slice_count, *digests("slices", "<i4")] if cut else [],
        "sets": [options.split_randoms, options.seed] if options.split_randoms > 1 else [],
        "precision": [options.precision],
    }
    return {
        name: hashlib.sha256(" ".join(map(str, values)).encode()).hexdigest()
        for name, values in parts.items()
    }


def earlier_rr(
    result: Result, path: Path, hashes: Mapping[str, str], normalisation: np.ndarray
) -> PairSums:
    if "by_region/rr/counts" not in result:
        raise InputError(f"{path} has no RR: it was made without randoms")
    differing = [name for name in CAUSES if result.attributes[f"hash_{name}"] != hashes[name]]
    if "randoms" in differing:  # so, of course, do their weights, regions and slices
        differing = [name for name in differing if name not in ("weights", "regions", "slices")]
    if differing:
        causes = " and in ".join(CAUSES[name] for name in differing)
        raise InputError(f"cannot reuse the RR of {path}: this run differs from it in {causes}")

    def by_slice(name: str) -> np.ndarray:
        stored = result[f"by_region/rr/{name}"]
        stored = stored.reshape(-1, *stored.shape[-3:])
        # Uncut randoms give every slice the same RR, however many slices either run has.
        return np.resize(stored, (len(normalisation), *stored.shape[1:]))

    return PairSums(by_slice("counts"), by_slice("weighted"), normalisation)
