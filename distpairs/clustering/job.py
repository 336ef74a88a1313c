"""The `wtheta` and `xi` jobs: from catalogues to a correlation function and its covariance."""

from typing import get_args

import numpy as np

from distpairs.base.errors import InputError
from distpairs.clustering import checks, results, reuse
from distpairs.clustering.catalogues import read_catalogues
from distpairs.clustering.chunks import Threads
from distpairs.clustering.counts import Terms, expected_in_box
from distpairs.clustering.options import (
    AngleUnit,
    CorrelationOptions,
    Scheme,
    WthetaOptions,
    XiOptions,
    short_unit,
)
from distpairs.clustering.regions import assign_regions
from distpairs.clustering.samples import samples_of
from distpairs.clustering.separations import Angles, Distances
from distpairs.engine.coordinator import Coordinator
from distpairs.jobs.context import Context
from distpairs.jobs.result import Result
from distpairs.pairs.index import periodic_box, wrap
from distpairs.pairs.query import Query


def compute(options: CorrelationOptions, context: Context) -> Result:
    return _Correlation(options, context.pool).counted(context.pool)


def queries(options: CorrelationOptions, pool: Coordinator) -> list[Query]:
    correlation = _Correlation(options, pool)
    return [query for query in (correlation.mean_query, correlation.query) if query]


class _Correlation:
    """A job with its catalogues read, checked and cut, and its queries stated."""

    def __init__(self, options: CorrelationOptions, pool: Coordinator) -> None:
        result, separations = _start(options)
        box, kind, phase = separations.box, result.kind, pool.record.phase
        checks.check_catalogue_options(options, kind, box)
        checks.check_covariance_fits(len(separations.bins) * options.slice_count)
        self._options, self._result, self._separations = options, result, separations
        self._scheme, source = _scheme(options), options.regions_from
        centres = reuse.earlier_centres(source, kind) if source else None
        earlier = reuse.earlier_result(options.reuse_rr, kind) if options.reuse_rr else None

        with Threads(pool.threads) as threads:
            with phase("read"):
                catalogues = read_catalogues(options, threads)
                if box is not None:  # regions and footprints are those of the images in the box
                    for catalogue in catalogues:
                        checks.check_box(catalogue, box, must_fill=not options.randoms)
                        _wrap(catalogue.positions, box, threads)
                checks.check_catalogues(catalogues, threads)
            with phase("regions"):
                regions = self._regions = assign_regions(catalogues, options, centres, box, threads)
                region_count = 1 if regions is None else len(regions.names)
            with phase("prepare"):
                hashes = reuse.rr_hashes(catalogues, separations, region_count, options, threads)
                result.attributes |= {f"hash_{name}": value for name, value in hashes.items()}
                result.attributes |= results.rows_read(catalogues)
                samples = self._samples = samples_of(catalogues, options, region_count, threads)
                terms = self._terms = Terms(samples, threads)
        checks.check_pairs_exist(terms.normalisations, samples, options)

        self._reused = {}
        if options.reuse_rr and earlier:
            normalisation = terms.normalisations["rr"]
            self._reused["rr"] = reuse.earlier_rr(earlier, options.reuse_rr, hashes, normalisation)
        if regions is not None:
            checks.check_regions(regions.names, terms.normalisations, len(separations.bins))
        self.query = terms.query(separations.bins, box, options.precision, without=self._reused)
        self.mean_query = (
            separations.mean_query(samples, options.precision) if options.mean_separation else None
        )

    def counted(self, pool: Coordinator) -> Result:
        options, result, separations = self._options, self._result, self._separations
        means = None
        if self.mean_query:
            means = separations.means(pool.count(self.mean_query, resumable=False).values())
        sums = self._reused | self._terms.sums(pool.count(self.query))
        results.add_counts(result, options, separations.edges, self._samples, sums, means)
        if separations.box is not None and not options.randoms:
            sums["dr"] = sums["rr"] = expected_in_box(sums["dd"], separations.bins, separations.box)
        results.add_estimates(result, options, sums, self._regions, self._scheme)
        checks.warn_of_empty_bins(result)
        return result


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


def _scheme(options: CorrelationOptions) -> Scheme:
    if options.randoms:
        return options.scheme or "match"
    # Only this scheme's expected counts do not depend on the regions' shapes.
    if options.scheme not in (None, "mean"):
        raise InputError(f"the scheme {options.scheme} needs randoms; without them there is mean")
    return "mean"


def _wrap(positions: np.ndarray, box: np.ndarray, threads: Threads) -> None:
    threads.each_chunk(lambda rows: wrap(positions[rows], box), len(positions))
