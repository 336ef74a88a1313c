"""The `wtheta` and `xi` jobs: from catalogues to a correlation function and its covariance."""

from collections.abc import Callable, Sequence
from typing import get_args

import numpy as np

from distpairs.base.errors import InputError
from distpairs.base.units import short_unit
from distpairs.clustering import checks, results
from distpairs.clustering.catalogues import Catalogue, read_catalogues
from distpairs.clustering.chunks import Threads
from distpairs.clustering.cosmology import Cosmology
from distpairs.clustering.counts import Terms
from distpairs.clustering.estimates import add_estimates, choose_statistic
from distpairs.clustering.options import AngleUnit, CorrelationOptions, WthetaOptions, XiOptions
from distpairs.clustering.pair_weights import Corrections, bit_factors, read_upweights
from distpairs.clustering.periodic import excess_neighbours, expected_in_box
from distpairs.clustering.regions import Regions, assign_regions
from distpairs.clustering.samples import Tracer, samples_of
from distpairs.clustering.separations import Angles, Distances
from distpairs.clustering.sums import PairSums, as_stored, store_sums
from distpairs.engine.coordinator import Coordinator
from distpairs.jobs.context import Context
from distpairs.jobs.result import Result
from distpairs.pairs.bins import second_axis
from distpairs.pairs.box import periodic_box, wrapped
from distpairs.pairs.query import Query


def compute(options: CorrelationOptions, context: Context) -> Result:
    _, count = _prepared(options, context.pool)
    return count()


def queries(options: CorrelationOptions, pool: Coordinator) -> list[Query]:
    return _prepared(options, pool)[0]()


def _prepared(
    options: CorrelationOptions, pool: Coordinator
) -> tuple[Callable[[], list[Query]], Callable[[], Result]]:
    """Reads, checks and cuts the catalogues. Returns what states the queries, and what counts."""
    result, separations, cosmology = _start(options)
    box, kind, phase = separations.box, result.kind, pool.record.phase
    checks.check_catalogue_options(options, kind, box)
    values = len(separations.bins) * len(result.datasets.get("multipole_orders", [0]))
    checks.check_covariance_fits(values * len(options.slice_pairs()))
    scheme = options.chosen_scheme()
    upweights = read_upweights(options.angular_weights) if options.angular_weights else {}
    centres = results.earlier_centres(path, result) if (path := options.regions_from) else None
    earlier = results.earlier_result(options.reuse_rr, kind) if options.reuse_rr else None

    with Threads(pool.threads) as threads:
        with phase("read"):
            catalogues = read_catalogues(options, cosmology, threads)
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
            hashes = results.rr_hashes(
                result, catalogues, separations, region_count, options, threads
            )
            result.attributes |= {f"hash_{name}": value for name, value in hashes.items()}
            result.attributes |= results.rows_read(catalogues)
            by_bits = _bit_factors(result, catalogues, options, threads)
            corrections = Corrections(by_bits, upweights, result.attributes.get("theta_cut"))
            samples = samples_of(catalogues, options, region_count, threads)
            terms = Terms(samples, separations, corrections, options, threads)
    checks.check_pairs_exist(terms.normalisations, samples, options)
    checks.check_sums_fit(terms.normalisations, separations)

    reused = {}
    if options.reuse_rr and earlier:
        normalisation = terms.normalisations["rr"]
        reused["rr"] = results.earlier_rr(earlier, options.reuse_rr, hashes, normalisation)
    if regions is not None:
        checks.check_regions(regions.names, terms.normalisations)
        checks.check_invertible(values * len(samples), region_count)
        results.add_regions(result, regions)
        result.attributes["scheme"] = scheme
    points = np.array([len(first.data) for first, _ in samples[: options.slice_count]])
    result.datasets["points"] = as_stored(result, points, cells=False)
    result.attributes["random_sets"] = len(samples[0][0].randoms)

    def count() -> Result:
        sums, means = terms.count(pool, without=reused)
        sums |= reused
        if box is not None and not options.randoms:
            with phase("expect"), Threads(pool.threads) as threads:
                sums["rr"] = _expected(sums["dd"], samples, terms, regions, separations, threads)
        store_sums(result, sums)
        if means is not None:
            result.datasets["mean_separation"] = as_stored(result, means)
        add_estimates(result, sums)
        checks.warn_of_empty_bins(result)
        return result

    return lambda: terms.queries(without=reused), count


def _start(options: CorrelationOptions) -> tuple[Result, Distances, Cosmology | None]:
    """A result that says what is to be measured, and in which bins."""
    if isinstance(options, XiOptions):
        result, separations, cosmology = _start_xi(options)
    else:
        assert isinstance(options, WthetaOptions)
        (result, separations), cosmology = _start_wtheta(options), None
    result.datasets["edges"] = separations.edges
    result.attributes["estimator"] = options.estimator
    if options.join_randoms_below:
        separations.join_below(options.join_randoms_below)
        result.attributes["joined_below"] = separations.edges[separations.joined_bins].item()
    if options.mean_separation == "weighted":
        result.attributes["mean_is_weighted"] = True
    if options.slices is not None:
        result.datasets["slices"] = np.array(options.slices.edges)
        result.attributes["slice_column"] = options.slices.column
    if options.cross_slices:
        result.datasets["slice_pairs"] = np.array(options.slice_pairs())
    return result, separations, cosmology


def _start_wtheta(options: WthetaOptions) -> tuple[Result, Distances]:
    def check_unit(stated: str) -> None:
        if (unit := short_unit(stated)) in get_args(AngleUnit) and unit != options.units:
            raise InputError(f"{options.bins.spelling()} is in {stated}: give --units {unit}")

    result = Result("wtheta", {}, dict.fromkeys(["edges", "mean_separation"], options.units))
    return result, Angles(options.bins.values(check_unit), options.units)


def _start_xi(options: XiOptions) -> tuple[Result, Distances, Cosmology | None]:
    result, box, cosmology = Result("xi", {}), periodic_box(options.box), None
    mu, pi = (grid.values() if grid else None for grid in (options.mu_bins, options.pi_bins))
    if axis := second_axis(mu, pi, options.line_of_sight, box is not None):
        result.datasets[f"{axis.measure}_edges"] = axis.edges
        result.attributes |= {"line_of_sight": axis.line_of_sight, "ordered": axis.ordered}
    choose_statistic(result, options.multipoles, options.skip_empty_cells or None)
    if options.omega_m:
        cosmology = Cosmology.flat(options.omega_m)
    elif options.cosmology:
        cosmology = Cosmology.of(options.cosmology)
    if cosmology:
        result.attributes["cosmology"] = cosmology.name
        result.units |= dict.fromkeys(
            ["edges", "pi_edges", "mean_separation", "wp"], cosmology.unit
        )
    if options.on_sky:
        result.attributes["on_sky"] = True
    if options.theta_cut:
        result.attributes["theta_cut"] = options.theta_cut
    return result, Distances(options.bins.values(), box, axis), cosmology


def _bit_factors(
    result: Result, catalogues: Sequence[Catalogue], options: CorrelationOptions, threads: Threads
) -> np.ndarray | None:
    if (bits := catalogues[0].bits) is None:
        return None
    realizations = options.realizations or catalogues[0].bit_count + options.bitwise_offset
    checks.check_bits(catalogues, realizations, options.bitwise_offset, threads)
    result.attributes["realizations"] = realizations
    return bit_factors(bits.shape[1], realizations, options.bitwise_offset)


def _expected(
    dd: PairSums,
    samples: Sequence[tuple[Tracer, Tracer]],
    terms: Terms,
    regions: Regions | None,
    separations: Distances,
    threads: Threads,
) -> PairSums:
    assert separations.box is not None
    cells = separations.edges, separations.axis, separations.box
    if regions is None:
        return expected_in_box(dd, *cells)
    sets = [[terms.singly_weighted(tracer.data) for tracer in sample] for sample in samples]
    excess = [excess_neighbours(a, b, regions.centres, *cells, threads) for a, b in sets]
    return expected_in_box(dd, *cells, np.array(excess))


def _wrap(positions: np.ndarray, box: np.ndarray, threads: Threads) -> None:
    threads.each_chunk(
        lambda rows: np.copyto(positions[rows], wrapped(positions[rows], box)), len(positions)
    )
