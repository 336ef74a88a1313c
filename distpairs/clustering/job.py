"""The `wtheta` and `xi` jobs: from catalogues to a correlation function and its covariance."""

from dataclasses import dataclass, replace
from typing import Any, get_args

import numpy as np

from distpairs.base.errors import InputError
from distpairs.base.units import short_unit
from distpairs.catalogues import regions
from distpairs.catalogues.catalogue import Columns, sample_of
from distpairs.catalogues.coordinates import Coordinates, SinCos, library_sin_cos, sin_cos
from distpairs.catalogues.cosmology import Cosmology
from distpairs.catalogues.loading import load_catalogues
from distpairs.clustering import checks, reuse
from distpairs.clustering.estimates import estimated
from distpairs.clustering.measurement import Measurement
from distpairs.clustering.options import (
    ROLES,
    AngleUnit,
    CorrelationOptions,
    WthetaOptions,
    XiOptions,
)
from distpairs.clustering.periodic import excess_neighbours, expected_in_box
from distpairs.clustering.separations import Angles, Corrections, Distances, bit_factors
from distpairs.clustering.sums import PairSums
from distpairs.clustering.terms import ByRole, Terms, tracer_pairs
from distpairs.engine.coordinator import Coordinator
from distpairs.jobs.context import Context
from distpairs.jobs.result import Result
from distpairs.mpi.team import Team
from distpairs.pairs.bins import second_axis
from distpairs.pairs.box import periodic_box, vectors_of
from distpairs.pairs.points import PointSet
from distpairs.pairs.query import Query

MOST_BOX_SAMPLES = 1_000_000  # or as many as the points, whose own numbers then scatter as much

_Stated = tuple[Measurement, Distances, Coordinates]


@dataclass(frozen=True)
class Loaded:
    measurement: Measurement
    terms: Terms
    datasets: Columns  # of the points and their regions
    reused: dict[str, PairSums]  # on rank 0
    excess: np.ndarray | None  # of each slice, for the jackknife of a box without randoms

    @property
    def sets(self) -> list[PointSet]:
        return self.terms.sets


def load(options: CorrelationOptions, context: Context) -> Loaded:
    """Reads and checks the catalogues, gives them regions, and cuts them into slices and sets."""
    team, phase, of_rank_0 = context.team, context.record.phase, context.team.world.of_rank_0
    checkpoint = None if team.world.rank else context.checkpoint
    derived = of_rank_0(lambda: checkpoint.derived if checkpoint else {})
    sines = library_sin_cos if "library_sines" in derived else sin_cos
    measurement, separations, coordinates, corrections = of_rank_0(lambda: _stated(options, sines))
    lender = None if team.world.rank else reuse.earlier_result(options.reuse_rr, measurement.kind)
    centres = of_rank_0(lambda: reuse.earlier_centres(options, measurement, lender))
    centres, box = derived.get("centres") if centres is None else centres, separations.box

    with phase("read"):
        catalogues = _catalogues(options, coordinates, box, team)
        checks.check_catalogues(catalogues, coordinates.frame, separations, options, team)
    with phase("regions"):
        seen = regions.directions if coordinates.frame == "survey" else np.asarray
        if (count := options.jackknife) and centres is None:
            sample = seen(_region_sample(catalogues, count, options.seed, box, team))
            mending = int(derived.get("mending_rounds", regions.MENDING_ROUNDS))
            centres = of_rank_0(lambda: regions.k_means(sample, count, team, mending))
            (checkpoint.derived if checkpoint else derived)["centres"] = centres
        datasets = {}
        if measurement.has_regions:
            shown = "randoms" if options.randoms else "data"
            datasets = regions.share_regions(catalogues, shown, centres, seen, team)
            checks.check_regions(catalogues, options, team)
    with phase("prepare"):
        found, offset = _sizes(catalogues), options.bitwise_offset
        found |= reuse.rr_hashes(catalogues, measurement, separations, options, team)
        if bits := catalogues["data"][0].bit_count:
            found["realizations"] = runs = options.realizations or bits + offset
            checks.check_bits(catalogues, runs, offset, team)
            corrections = replace(corrections, by_bits=bit_factors(-(-bits // 64), runs, offset))
        tracers = tracer_pairs(catalogues, options, team)
        terms = Terms(tracers, separations, corrections, options, team)
    if checkpoint:
        terms.group_as(checkpoint.stored_tables(), all_in_one="one_query" in derived)
        if "one_query" in derived and options.mean_separation:
            context.say(f"{checkpoint.path} lacks mean separations: DD is counted again for them")
    measurement = measurement.with_settings(**found, random_sets=len(tracers[0][0].randoms))
    checks.check_terms(terms.normalisations, tracers, measurement, datasets.get("jackknife/labels"))
    points = np.array([first.data.size for first, _ in tracers[: options.slice_count]])
    datasets["points"] = measurement.stored(points, cells=False)

    reused, excess = {}, None
    if lender:
        reused["rr"] = reuse.earlier_rr(lender, options.reuse_rr, found, terms.normalisations["rr"])
    if box is not None and measurement.has_regions and not options.randoms:
        with phase("expect"):
            cells = centres, separations.edges, separations.axis, box
            sets = [[terms.singly_weighted(tracer.data) for tracer in pair] for pair in tracers]
            excess = np.array([excess_neighbours(a, b, *cells, team) for a, b in sets])
    return Loaded(measurement, terms, datasets, reused, excess)


def compute(loaded: Loaded, coordinator: Coordinator) -> Result:
    measurement, separations = loaded.measurement, loaded.terms.separations
    with Team(coordinator.threads) as team:
        sums, means = loaded.terms.count(coordinator, team, without=loaded.reused)
        sums |= loaded.reused
        if "rr" not in sums and separations.box is not None:
            cells = separations.edges, separations.axis, separations.box
            sums["rr"] = expected_in_box(
                sums["dd"], *cells, loaded.excess, "in_plane" in measurement.settings
            )
        more = {} if means is None else {"mean_separation": measurement.stored(means)}
        return estimated(measurement, sums, loaded.datasets | more, team)


def queries(loaded: Loaded, coordinator: Coordinator) -> list[Query]:
    return loaded.terms.queries(without=loaded.reused)


def _stated(
    options: CorrelationOptions, sines: SinCos
) -> tuple[Measurement, Distances, Coordinates, Corrections]:
    """All that the options and their small files say, before any catalogue is read."""
    measurement, separations, coordinates = (
        _on_the_sky(options, sines) if isinstance(options, WthetaOptions) else _in_space(options)
    )
    options.check_catalogues_given(measurement.kind, separations.box is not None)
    axes, settings = dict(measurement.axes), dict(measurement.settings, estimator=options.estimator)
    if options.join_randoms_below:
        separations.join_below(options.join_randoms_below)
        settings["joined_below"] = separations.edges[separations.joined_bins].item()
    if options.mean_separation == "weighted":
        settings["mean_is_weighted"] = True
    if slices := options.slices:
        axes["slices"], settings["slice_column"] = np.array(slices.edges), slices.column
    if options.cross_slices:
        axes["slice_pairs"] = np.array(options.slice_pairs())
    if options.jackknife or options.regions or options.regions_from:
        settings["scheme"] = options.scheme or ("match" if options.randoms else "mean")
    measurement = replace(measurement, axes=axes, settings=settings)
    checks.check_covariance_fits(measurement)
    corrections = Corrections.of(options.angular_weights, measurement.settings.get("theta_cut"))
    return measurement, separations, coordinates, corrections


def _on_the_sky(options: WthetaOptions, sines: SinCos) -> _Stated:
    def check_unit(stated: str) -> None:
        if (unit := short_unit(stated)) in get_args(AngleUnit) and unit != options.units:
            raise InputError(f"{options.bins.spelling()} is in {stated}: give --units {unit}")

    angles = Angles(options.bins.values(check_unit), options.units, sines)
    units = dict.fromkeys(["edges", "mean_separation"], options.units)
    sky = Coordinates("sky", [options.ra, options.dec], options.coordinate_units, sines=sines)
    return Measurement("wtheta", {"edges": angles.edges}, units, {}), angles, sky


def _in_space(options: CorrelationOptions) -> _Stated:
    assert isinstance(options, XiOptions)
    mu, pi = (grid.values() if grid else None for grid in (options.mu_bins, options.pi_bins))
    sides = options.box
    box = periodic_box([sides[0], sides[-1], max(sides)] if sides and options.in_plane else sides)
    axis = second_axis(mu, pi, options.line_of_sight, box is not None)
    distances = Distances(options.bins.values(), box, axis)
    axes, units, settings = {"edges": distances.edges}, {}, dict[str, Any]()
    if axis:
        axes[f"{axis.measure}_edges"] = axis.edges
        settings |= {"line_of_sight": axis.line_of_sight, "ordered": axis.ordered}
    cosmology = Cosmology.flat(options.omega_m) if options.omega_m else None
    if cosmology := Cosmology.of(options.cosmology) if options.cosmology else cosmology:
        settings["cosmology"] = cosmology.name
        units = dict.fromkeys(["edges", "pi_edges", "mean_separation", "wp"], cosmology.unit)
    settings |= {
        k: value for k in ("on_sky", "theta_cut", "in_plane") if (value := getattr(options, k))
    }
    coordinates = Coordinates("space", options.columns or (), takes_angles=options.trust_catalogues)
    if options.on_sky:
        names = options.columns or (options.ra, options.dec, options.redshift or options.distance)
        coordinates = Coordinates("survey", names, options.coordinate_units, cosmology)
    statistic = options.multipoles, options.wedges, options.skip_empty_cells or None
    measurement = Measurement("xi", axes, units, settings).with_statistic(*statistic)
    return measurement, distances, coordinates


def _catalogues(
    options: CorrelationOptions, coordinates: Coordinates, box: np.ndarray | None, team: Team
) -> ByRole:
    catalogues: ByRole = {role: [] for role in ROLES}
    roles = options.recipes(coordinates)
    for role, own in zip(roles.values(), load_catalogues([*roles], team), strict=True):
        catalogues[role].append(own)
        if box is not None:  # regions and footprints are those of the images in the box
            checks.settle(
                checks.unlike_box(own, box, not options.randoms, coordinates.dimensions, team),
                options,
            )
            own.wrap(box, team)
    return catalogues


def _region_sample(
    catalogues: ByRole, count: int, seed: int, box: np.ndarray | None, team: Team
) -> np.ndarray:
    size = max(regions.MIN_SAMPLES, regions.SAMPLES_PER_REGION * count)
    if box is None or catalogues["randoms"]:
        return sample_of(catalogues["randoms"], size, team, seed)["positions"]
    size = min(size, max(MOST_BOX_SAMPLES, catalogues["data"][0].size))
    return np.random.default_rng(seed).random((size, 3)) @ vectors_of(box)


def _sizes(catalogues: ByRole) -> dict[str, Any]:
    rows = {f"{role}_rows": sum(c.size for c in own) for role, own in catalogues.items()}
    rows |= {f"{role}_rows_cut": sum(c.rows_cut for c in own) for role, own in catalogues.items()}
    return {name: count for name, count in rows.items() if count}
