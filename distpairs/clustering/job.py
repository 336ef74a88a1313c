"""The `wtheta` and `xi` jobs: from catalogues to a correlation function and its covariance."""

from collections.abc import Callable
from typing import get_args

import numpy as np

from distpairs.base.errors import InputError
from distpairs.base.units import short_unit
from distpairs.clustering import checks, results
from distpairs.clustering.cosmology import Cosmology
from distpairs.clustering.estimates import add_estimates, choose_statistic
from distpairs.clustering.options import AngleUnit, CorrelationOptions, WthetaOptions, XiOptions
from distpairs.clustering.pair_weights import read_upweights
from distpairs.clustering.periodic import expected_in_box
from distpairs.clustering.preparation import Setup, prepare
from distpairs.clustering.separations import Angles, Distances
from distpairs.clustering.sines import SinCos, numpy_sin_cos, sin_cos
from distpairs.clustering.sums import as_stored, store_sums
from distpairs.engine.coordinator import Coordinator
from distpairs.jobs.result import Result
from distpairs.pairs.bins import second_axis
from distpairs.pairs.box import periodic_box
from distpairs.pairs.query import Query


def compute(options: CorrelationOptions, coordinator: Coordinator) -> Result:
    _, count = _prepared(options, coordinator)
    return count()


def queries(options: CorrelationOptions, coordinator: Coordinator) -> list[Query]:
    return _prepared(options, coordinator)[0]()


def _prepared(
    options: CorrelationOptions, coordinator: Coordinator
) -> tuple[Callable[[], list[Query]], Callable[[], Result]]:
    """Reads, checks and cuts the catalogues. Returns what states the queries, and what counts."""
    as_version_1 = coordinator.resumes_version_1
    sines = numpy_sin_cos if as_version_1 else sin_cos
    result, separations, cosmology = _start(options, sines)
    box, kind = separations.box, result.kind
    checks.check_catalogue_options(options, kind, box)
    values = len(separations.bins) * len(result.datasets.get("multipole_orders", [0]))
    checks.check_covariance_fits(values * len(options.slice_pairs()))
    scheme = options.chosen_scheme()
    upweights = read_upweights(options.angular_weights) if options.angular_weights else {}
    centres = results.earlier_centres(path, result) if (path := options.regions_from) else None
    earlier = results.earlier_result(options.reuse_rr, kind) if options.reuse_rr else None
    if earlier and options.jackknife:
        centres = results.centres_made_alike(earlier, options)

    setup = Setup(options, result, separations, cosmology, sines, upweights, centres, as_version_1)
    prepared = prepare(setup, coordinator, alone=as_version_1)
    samples, terms, regions = prepared.samples, prepared.terms, prepared.regions
    checks.check_pairs_exist(terms.normalisations, samples, options)
    checks.check_sums_fit(terms.normalisations, separations)

    reused = {}
    if options.reuse_rr and earlier:
        normalisation = terms.normalisations["rr"]
        reused["rr"] = results.earlier_rr(earlier, options.reuse_rr, prepared.hashes, normalisation)
    if regions is not None:
        checks.check_regions(regions.names, terms.normalisations)
        checks.check_invertible(values * len(samples), len(regions.names))
        results.add_regions(result, regions)
        result.attributes["scheme"] = scheme
    points = np.array([first.data.size for first, _ in samples[: options.slice_count]])
    result.datasets["points"] = as_stored(result, points, cells=False)
    result.attributes["random_sets"] = len(samples[0][0].randoms)

    def count() -> Result:
        sums, means = terms.count(coordinator, without=reused)
        sums |= reused
        if box is not None and not options.randoms:
            cells = separations.edges, separations.axis, box
            sums["rr"] = expected_in_box(sums["dd"], *cells, prepared.excess)
        store_sums(result, sums)
        if means is not None:
            result.datasets["mean_separation"] = as_stored(result, means)
        add_estimates(result, sums)
        checks.warn_of_empty_bins(result)
        return result

    return lambda: terms.queries(without=reused), count


def _start(
    options: CorrelationOptions, sines: SinCos
) -> tuple[Result, Distances, Cosmology | None]:
    """A result that says what is to be measured, and in which bins."""
    if isinstance(options, XiOptions):
        result, separations, cosmology = _start_xi(options)
    else:
        assert isinstance(options, WthetaOptions)
        (result, separations), cosmology = _start_wtheta(options, sines), None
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


def _start_wtheta(options: WthetaOptions, sines: SinCos) -> tuple[Result, Distances]:
    def check_unit(stated: str) -> None:
        if (unit := short_unit(stated)) in get_args(AngleUnit) and unit != options.units:
            raise InputError(f"{options.bins.spelling()} is in {stated}: give --units {unit}")

    result = Result("wtheta", {}, dict.fromkeys(["edges", "mean_separation"], options.units))
    return result, Angles(options.bins.values(check_unit), options.units, sines)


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
