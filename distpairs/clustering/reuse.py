"""What a run takes from an earlier result: its regions, or its RR."""

import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from distpairs.base.errors import InputError
from distpairs.clustering.catalogues import Catalogue
from distpairs.clustering.chunks import Threads
from distpairs.clustering.counts import PairSums
from distpairs.clustering.options import CorrelationOptions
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
