"""The `wtheta` and `xi` jobs: from catalogues to a correlation function and its covariance."""

from collections.abc import Callable
from typing import get_args

import numpy as np

from distpairs.base.errors import InputError
from distpairs.base.units import short_unit
from distpairs.clustering import checks, results
from distpairs.clustering.catalogues import read_catalogues
from distpairs.clustering.chunks import Threads
from distpairs.clustering.counts import Terms, expected_in_box, samples_of
from distpairs.clustering.options import (
    AngleUnit,
    CorrelationOptions,
    WthetaOptions,
    XiOptions,
)
from distpairs.clustering.regions import assign_regions
from distpairs.clustering.separations import Angles, Distances
from distpairs.engine.coordinator import Coordinator
from distpairs.jobs.context import Context
from distpairs.jobs.result import Result
from distpairs.pairs.box import periodic_box, wrapped
from distpairs.pairs.query import Query


def compute(options: CorrelationOptions, context: Context) -> Result:
    _, count = _prepared(options, context.pool)
    return count()


def queries(options: CorrelationOptions, pool: Coordinator) -> list[Query]:
    return _prepared(options, pool)[0]


def _prepared(
    options: CorrelationOptions, pool: Coordinator
) -> tuple[list[Query], Callable[[], Result]]:
    """Reads, checks and cuts the catalogues. Returns the queries, and what counts them."""
    result, separations = _start(options)
    box, kind, phase = separations.box, result.kind, pool.record.phase
    checks.check_catalogue_options(options, kind, box)
    checks.check_covariance_fits(len(separations.bins) * options.slice_count)
    scheme = options.chosen_scheme()
    centres = results.earlier_centres(options.regions_from, kind) if options.regions_from else None
    earlier = results.earlier_result(options.reuse_rr, kind) if options.reuse_rr else None

    with Threads(pool.threads) as threads:
        with phase("read"):
            catalogues = read_catalogues(options, threads)
            if box is not None:  # regions and footprints are those of the images in the box
                for catalogue in catalogues:
                    checks.check_box(catalogue, box, must_fill=not options.randoms)
                    _wrap(catalogue.positions, box, threads)
            checks.check_catalogues(catalogues, threads)
        with phase("regions"):
            regions = assign_regions(catalogues, options, centres, box, threads)
            region_count = 1 if regions is None else len(regions.names)
            checks.check_spread(catalogues, region_count)
        with phase("prepare"):
            hashes = results.rr_hashes(catalogues, separations, region_count, options, threads)
            result.attributes |= {f"hash_{name}": value for name, value in hashes.items()}
            result.attributes |= results.rows_read(catalogues)
            samples = samples_of(catalogues, options, region_count, threads)
            terms = Terms(samples, threads)
    checks.check_pairs_exist(terms.normalisations, samples, options)

    reused = {}
    if options.reuse_rr and earlier:
        normalisation = terms.normalisations["rr"]
        reused["rr"] = results.earlier_rr(earlier, options.reuse_rr, hashes, normalisation)
    if regions is not None:
        checks.check_regions(regions.names, terms.normalisations, len(separations.bins))
    stated = [terms.query(separations.bins, box, options.precision, without=reused)]
    if options.mean_separation:
        stated.append(separations.mean_query(samples, options.precision))

    def count() -> Result:
        means = separations.means(pool.count(stated[1], resumable=False)) if stated[1:] else None
        sums = reused | terms.sums(pool.count(stated[0]))
        results.add_counts(result, options, separations.edges, samples, sums, means)
        if box is not None and not options.randoms:
            sums["dr"] = sums["rr"] = expected_in_box(sums["dd"], separations.bins, box)
        results.add_estimates(result, options, sums, regions, scheme)
        checks.warn_of_empty_bins(result)
        return result

    return stated, count


def _start(options: CorrelationOptions) -> tuple[Result, Distances]:
    """The empty result, and the bins."""
    if isinstance(options, XiOptions):
        return Result("xi", {}), Distances(options.bins.values(), periodic_box(options.box))
    assert isinstance(options, WthetaOptions)

    def check_unit(stated: str) -> None:
        if (unit := short_unit(stated)) in get_args(AngleUnit) and unit != options.units:
            raise InputError(f"{options.bins.spelling()} is in {stated}: give --units {unit}")

    result = Result("wtheta", {}, dict.fromkeys(["edges", "mean_separation"], options.units))
    return result, Angles(options.bins.values(check_unit), options.units)


def _wrap(positions: np.ndarray, box: np.ndarray, threads: Threads) -> None:
    threads.each_chunk(
        lambda rows: np.copyto(positions[rows], wrapped(positions[rows], box)), len(positions)
    )
