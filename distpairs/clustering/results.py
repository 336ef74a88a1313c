"""What a result of `wtheta` or `xi` says of its catalogues, and what a later run takes from it.

docs/clustering.md lists its datasets.
"""

import hashlib
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from distpairs.base.errors import InputError
from distpairs.clustering.catalogues import Catalogue
from distpairs.clustering.options import CorrelationOptions
from distpairs.clustering.regions import Regions
from distpairs.clustering.separations import Distances
from distpairs.clustering.sums import PairSums, stored_sums
from distpairs.jobs.result import Result, read_result
from distpairs.mpi.team import Team

# What RR depends on, by the name of its hash.
CAUSES = {
    "randoms": "the randoms",
    "bins": "the bins or the box",
    "weights": "the weights",
    "regions": "the regions",
    "slices": "the slices",
    "sets": "the split into sets",
    "precision": "the precision",
    "second_axis": "the second axis",
    "cosmology": "the cosmology",
    "theta_cut": "the θ cut",
}


def rows_read(catalogues: Sequence[Catalogue]) -> dict[str, int]:
    rows: Counter[str] = Counter()
    for catalogue in catalogues:
        rows[f"{catalogue.role}_rows"] += catalogue.size
        rows[f"{catalogue.role}_rows_cut"] += catalogue.rows_cut
    return dict(+rows)


def add_regions(result: Result, regions: Regions) -> None:
    result.datasets["jackknife/labels"] = regions.names
    result.datasets["jackknife/map/positions"] = regions.map_positions
    result.datasets["jackknife/map/regions"] = regions.map_regions
    if regions.centres is not None:
        result.datasets["jackknife/centres"] = regions.centres


def is_on_sky(result: Result) -> bool:
    return result.kind == "wtheta" or result.attributes.get("on_sky", False)


def earlier_result(path: Path, kind: str) -> Result:
    result = read_result(path)
    if result.kind != kind:
        raise InputError(f"{path} is a result of {result.kind}, not of {kind}")
    return result


def earlier_centres(path: Path, now: Result) -> np.ndarray:
    result = earlier_result(path, now.kind)
    if "jackknife/centres" not in result:
        why = "took its regions from a column" if "jackknife/labels" in result else "has no regions"
        raise InputError(
            f"{path} {why}; --regions-from needs a run that made them with --jackknife"
        )
    if is_on_sky(result) != is_on_sky(now):
        raise InputError(f"of {path} and this run, one has regions on the sky, and one in space")
    return result["jackknife/centres"]


def centres_made_alike(earlier: Result, options: CorrelationOptions) -> np.ndarray | None:
    """Those of an RR to reuse, which the k-means of another version may not find again."""
    alike = all(earlier.job.get(name) == getattr(options, name) for name in ("jackknife", "seed"))
    return earlier.datasets.get("jackknife/centres") if alike else None


def rr_hashes(
    result: Result,
    catalogues: Sequence[Catalogue],
    separations: Distances,
    region_count: int,
    options: CorrelationOptions,
    team: Team,
) -> dict[str, str]:
    """What the first release did not have adds nothing to a hash unless it is used."""
    randoms = [c for c in catalogues if c.role in ("randoms", "other_randoms")]

    def digests(column: str, dtype: str) -> list[str]:
        columns = [getattr(catalogue, column) for catalogue in randoms]
        return ["" if c is None else team.digest(c, dtype=dtype) for c in columns]

    cut, axis = any(catalogue.slices is not None for catalogue in randoms), separations.axis
    crossed = options.slice_pairs()[options.slice_count :]
    split = [options.split_randoms, options.seed] if options.split_randoms > 1 else []
    parts: dict[str, Sequence[object]] = {
        "randoms": [f"{catalogue.role} {catalogue.digest}" for catalogue in randoms],
        "bins": [Team(1).digest(separations.identity())],
        "weights": digests("weights", "<f8"),
        "regions": [region_count, *digests("regions", "<i4")],
        "slices": [options.slice_count, *digests("slices", "<i4"), *crossed] if cut else [],
        "sets": split + [separations.joined_bins] * bool(separations.joined_bins),
        "precision": [options.precision],
        "second_axis": [axis.measure, axis.line_of_sight, Team(1).digest(axis.edges)]
        if axis
        else [],
    }
    parts |= {name: [result.attributes.get(name, "")] for name in ("cosmology", "theta_cut")}
    return {name: _hash(values) for name, values in parts.items()}


def _hash(values: Sequence[object]) -> str:
    return hashlib.sha256(" ".join(map(str, values)).encode()).hexdigest()


def earlier_rr(
    result: Result, path: Path, hashes: Mapping[str, str], normalisation: np.ndarray
) -> PairSums:
    if "hash_randoms" not in result.attributes:
        raise InputError(f"{path} was rebinned, combined or averaged: take RR from a count")
    if "by_region/rr/counts" not in result:
        raise InputError(f"{path} has no RR: it was made without randoms")
    differing = [n for n in CAUSES if result.attributes.get(f"hash_{n}", _hash([])) != hashes[n]]
    if "randoms" in differing:  # so, of course, do their weights, regions and slices
        differing = [name for name in differing if name not in ("weights", "regions", "slices")]
    if differing:
        causes = " and in ".join(CAUSES[name] for name in differing)
        raise InputError(f"cannot reuse the RR of {path}: this run differs from it in {causes}")

    def by_slice(stored: np.ndarray) -> np.ndarray:
        """Uncut randoms give every slice the same RR, however many slices either run has."""
        slices = len(normalisation)
        return stored if len(stored) == slices else stored[:1].repeat(slices, axis=0)

    rr = stored_sums(result, "rr")
    counts, squares = (None if sums is None else by_slice(sums) for sums in (rr.counts, rr.squares))
    return PairSums(counts, by_slice(rr.weighted), normalisation, squares)
