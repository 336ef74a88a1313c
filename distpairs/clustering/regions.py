"""Gives every catalogue the same jackknife regions."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from distpairs.base.errors import InputError
from distpairs.clustering.catalogues import Catalogue
from distpairs.clustering.chunks import Workers
from distpairs.clustering.kmeans import k_means, nearest_centres, sample_size, subsample
from distpairs.clustering.options import MAX_REGIONS, CorrelationOptions

MAP_POINTS = 10_000


@dataclass
class Regions:
    names: np.ndarray
    centres: np.ndarray | None = None  # a point is in the region of the nearest
    map_positions: np.ndarray = field(init=False)  # a few points, to draw the regions with
    map_regions: np.ndarray = field(init=False)


def assign_regions(
    catalogues: Sequence[Catalogue],
    options: CorrelationOptions,
    centres: np.ndarray | None,
    box: np.ndarray | None,
    workers: Workers,
) -> Regions | None:
    """Sets each catalogue's `regions`. `centres` are those of an earlier run."""
    randoms = [c for c in catalogues if c.role == "randoms"]
    if options.jackknife:
        rng, size = np.random.default_rng(options.seed), sample_size(options.jackknife)
        if randoms:
            sample = subsample([c.positions for c in randoms], size, rng)
        else:
            assert box is not None
            sample = rng.random((size, 3)) * box
        centres = k_means(sample, options.jackknife, workers)

    if centres is not None:
        regions = Regions(np.arange(len(centres)), centres)
        for catalogue in catalogues:
            catalogue.regions = nearest_centres(catalogue.positions, centres, workers)
    elif options.regions:
        regions = Regions(_share_names(catalogues, options.regions, workers))
    else:
        return None

    shown = (randoms or catalogues)[0]
    assert shown.regions is not None
    step = -(-len(shown.positions) // MAP_POINTS)
    regions.map_positions = shown.positions[::step].astype(np.float32)
    regions.map_regions = shown.regions[::step].copy()
    return regions


def _share_names(catalogues: Sequence[Catalogue], column: str, workers: Workers) -> np.ndarray:
    """Renumber each catalogue's regions by the labels that any of them has."""
    own = [np.asarray(catalogue.region_names) for catalogue in catalogues]
    names = np.unique(np.concatenate(own))
    if not 2 <= len(names) <= MAX_REGIONS:
        raise InputError(
            f"a jackknife needs 2 to {MAX_REGIONS:,} regions, but {column} has {len(names):,}"
        )
    for catalogue, its_names in zip(catalogues, own, strict=True):
        assert catalogue.regions is not None
        if not np.array_equal(its_names, names):
            numbers = names.searchsorted(its_names.astype(names.dtype)).astype(np.int32)
            catalogue.regions = workers.take(numbers, catalogue.regions)
    return names
