"""The `wtheta` and `xi` jobs: from catalogues to a correlation function and its covariance."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, get_args

import numpy as np

from distpairs.base.errors import InputError
from distpairs.base.units import short_unit
from distpairs.catalogues import regions
from distpairs.catalogues.catalogue import Catalogue, sample_of, share_label_names
from distpairs.catalogues.coordinates import Coordinates, SinCos, sin_cos
from distpairs.catalogues.cosmology import Cosmology
from distpairs.catalogues.loading import load_catalogues
from distpairs.clustering import checks, reuse
from distpairs.clustering.estimates import estimated
from distpairs.clustering.measurement import Measurement
from distpairs.clustering.options import (
    MAX_REGIONS,
    ROLES,
    AngleUnit,
    CorrelationOptions,
    WthetaOptions,
    XiOptions,
)
from distpairs.clustering.periodic import excess_neighbours, expected_in_box
from distpairs.clustering.separations import (
    Angles,
    Corrections,
    Distances,
    bit_factors,
    read_upweights,
)
from distpairs.clustering.sums import PairSums
from distpairs.clustering.terms import Terms, tracer_pairs
from distpairs.engine.coordinator import Coordinator
from distpairs.jobs.context import Context
from distpairs.jobs.result import Result
from distpairs.mpi.team import Team
from distpairs.pairs.bins import second_axis
from distpairs.pairs.box import periodic_box, vectors_of, wrapped
from distpairs.pairs.points import PointSet
from distpairs.pairs.query import Query

MAP_POINTS = 10_000
MOST_BOX_SAMPLES = 1_000_000  # or as many as the points, whose own numbers then scatter as much

ByRole = dict[str, list[Catalogue]]


@dataclass(frozen=True)
class Loaded:
    measurement: Measurement
    terms: Terms
    datasets: dict[str, np.ndarray]  # of the points and their regions
    reused: dict[str, PairSums]  # on rank 0
    excess: np.ndarray | None  # of each slice, for the jackknife of a box without randoms

    @property
    def sets(self) -> list[PointSet]:
        return self.terms.sets


def load(options: CorrelationOptions, context: Context) -> Loaded:
    """Reads and checks the catalogues, gives them regions, and cuts them into slices and sets."""
    team, phase, checkpoint = context.team, context.record.phase, context.checkpoint
    derived = team.world.of_rank_0(lambda: checkpoint.derived if checkpoint else {})
    sines = _library_sines if "library_sines" in derived else sin_cos
    measurement, separations, coordinates, corrections = team.world.of_rank_0(
        lambda: _stated(options, sines)
    )
    lender = None
    if options.reuse_rr and team.world.rank == 0:
        lender = reuse.earlier_result(options.reuse_rr, measurement.kind)
    centres = team.world.of_rank_0(lambda: reuse.earlier_centres(options, measurement, lender))

    with phase("read"):
        catalogues = _catalogues(options, coordinates, separations, team)
    with phase("regions"):
        seen = regions.directions if coordinates.frame == "survey" else np.asarray
        centres = derived.get("centres") if centres is None else centres
        if (count := options.jackknife) and centres is None:
            sample = seen(_region_sample(catalogues, options, separations.box, team))
            rounds = [int(derived["mending_rounds"])] if "mending_rounds" in derived else []
            centres = team.world.of_rank_0(lambda: regions.k_means(sample, count, team, *rounds))
            if checkpoint and team.world.rank == 0:
                checkpoint.derived["centres"] = centres
        datasets = _with_regions(catalogues, options, centres, seen, team)
    with phase("prepare"):
        found: dict[str, Any] = reuse.rr_hashes(catalogues, measurement, separations, options, team)
        found |= _sizes(catalogues)
        if "bits" in (data := catalogues["data"][0]).columns:
            offset = options.bitwise_offset
            found["realizations"] = runs = options.realizations or data.bit_count + offset
            checks.check_bits([data, *catalogues["other"]], runs, offset, team)
            by_bits = bit_factors(data["bits"].shape[1], runs, offset)
            corrections = replace(corrections, by_bits=by_bits)
        del data
        tracers = tracer_pairs(catalogues, options, team)
        terms = Terms(tracers, separations, corrections, options, team)
    if checkpoint and team.world.rank == 0:
        terms.group_as(checkpoint.stored_tables(), all_in_one="one_query" in derived)
        if "one_query" in derived and options.mean_separation:
            context.say(f"{checkpoint.path} lacks mean separations: DD is counted again for them")
    measurement = measurement.with_settings(**found, random_sets=len(tracers[0][0].randoms))
    checks.check_terms(terms.normalisations, tracers, measurement, datasets.get("jackknife/labels"))
    points = np.array([first.data.size for first, _ in tracers[: options.slice_count]])
    datasets["points"] = measurement.stored(points, cells=False)

    reused, excess = {}, None
    if lender and options.reuse_rr:
        reused["rr"] = reuse.earlier_rr(lender, options.reuse_rr, found, terms.normalisations["rr"])
    if (box := separations.box) is not None and measurement.has_regions and not options.randoms:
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
            sums["rr"] = expected_in_box(sums["dd"], *cells, loaded.excess)
        more = {} if means is None else {"mean_separation": measurement.stored(means)}
        return estimated(measurement, sums, loaded.datasets | more, team)


def queries(loaded: Loaded, coordinator: Coordinator) -> list[Query]:
    return loaded.terms.queries(without=loaded.reused)


def _library_sines(radians: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return np.sin(radians), np.cos(radians)


def _stated(
    options: CorrelationOptions, sines: SinCos
) -> tuple[Measurement, Distances, Coordinates, Corrections]:
    """All that the options and their small files say, before any catalogue is read."""
    if isinstance(options, WthetaOptions):
        measurement, separations, coordinates = _on_the_sky(options, sines)
    else:
        assert isinstance(options, XiOptions)
        measurement, separations, coordinates = _in_space(options)
    checks.check_options(options, measurement.kind, separations.box)
    axes: dict[str, np.ndarray] = {}
    settings: dict[str, Any] = {"estimator": options.estimator}
    if options.join_randoms_below:
        separations.join_below(options.join_randoms_below)
        settings["joined_below"] = separations.edges[separations.joined_bins].item()
    if options.mean_separation == "weighted":
        settings["mean_is_weighted"] = True
    if options.slices:
        axes["slices"], settings["slice_column"] = (
            np.array(options.slices.edges),
            options.slices.column,
        )
    if options.cross_slices:
        axes["slice_pairs"] = np.array(options.slice_pairs())
    if options.jackknife or options.regions or options.regions_from:
        settings["scheme"] = options.scheme or ("match" if options.randoms else "mean")
    measurement = replace(measurement.with_settings(**settings), axes={**measurement.axes, **axes})
    checks.check_covariance_fits(math.prod(measurement.shape))
    upweights = read_upweights(options.angular_weights) if options.angular_weights else {}
    corrections = Corrections(None, upweights, measurement.settings.get("theta_cut"))
    return measurement, separations, coordinates, corrections


def _on_the_sky(
    options: WthetaOptions, sines: SinCos
) -> tuple[Measurement, Distances, Coordinates]:
    def check_unit(stated: str) -> None:
        if (unit := short_unit(stated)) in get_args(AngleUnit) and unit != options.units:
            raise InputError(f"{options.bins.spelling()} is in {stated}: give --units {unit}")

    angles = Angles(options.bins.values(check_unit), options.units, sines)
    units = dict.fromkeys(["edges", "mean_separation"], options.units)
    coordinates = Coordinates(
        "sky", [options.ra, options.dec], options.coordinate_units, sines=sines
    )
    return Measurement("wtheta", {"edges": angles.edges}, units, {}), angles, coordinates


def _in_space(options: XiOptions) -> tuple[Measurement, Distances, Coordinates]:
    mu, pi = (grid.values() if grid else None for grid in (options.mu_bins, options.pi_bins))
    box = periodic_box(options.box)
    axis = second_axis(mu, pi, options.line_of_sight, box is not None)
    distances = Distances(options.bins.values(), box, axis)
    axes, units, settings = {"edges": distances.edges}, {}, dict[str, Any]()
    if axis:
        axes[f"{axis.measure}_edges"] = axis.edges
        settings |= {"line_of_sight": axis.line_of_sight, "ordered": axis.ordered}
    coordinates = Coordinates("space", options.columns or (), takes_angles=options.trust_catalogues)
    if options.on_sky:
        cosmology = Cosmology.flat(options.omega_m) if options.omega_m else None
        cosmology = Cosmology.of(options.cosmology) if options.cosmology else cosmology
        names: Sequence[str | None] = [
            options.ra,
            options.dec,
            options.redshift or options.distance,
        ]
        coordinates = Coordinates(
            "survey", options.columns or names, options.coordinate_units, cosmology
        )
        settings |= {"cosmology": cosmology and cosmology.name, "on_sky": True}
        lengths = ["edges", "pi_edges", "mean_separation", "wp"]
        units = dict.fromkeys(lengths, cosmology.unit) if cosmology else {}
    settings["theta_cut"] = options.theta_cut or None
    measurement = Measurement(
        "xi", axes, units, {k: v for k, v in settings.items() if v is not None}
    )
    statistic = options.multipoles, options.wedges, options.skip_empty_cells or None
    return measurement.with_statistic(*statistic), distances, coordinates


def _catalogues(
    options: CorrelationOptions, coordinates: Coordinates, separations: Distances, team: Team
) -> ByRole:
    roles, recipes = zip(*options.recipes(coordinates), strict=True)
    catalogues: ByRole = {role: [] for role in ROLES}
    for role, catalogue in zip(roles, load_catalogues(recipes, team), strict=True):
        catalogues[role].append(catalogue)
        if separations.box is not None:  # regions and footprints are those of the images in it
            checks.check_box(catalogue, separations.box, options, team)
            _wrap(catalogue["positions"], separations.box, team)
    checks.check_catalogues(catalogues, coordinates.frame, separations, options, team)
    return catalogues


def _wrap(positions: np.ndarray, box: np.ndarray, team: Team) -> None:
    team.each_chunk(
        lambda rows: np.copyto(positions[rows], wrapped(positions[rows], box)), len(positions)
    )


def _region_sample(
    catalogues: ByRole, options: CorrelationOptions, box: np.ndarray | None, team: Team
) -> np.ndarray:
    size = regions.sample_size(options.jackknife or 0)
    if box is None or catalogues["randoms"]:
        return sample_of(catalogues["randoms"], size, team, options.seed)["positions"]
    size = min(size, max(MOST_BOX_SAMPLES, catalogues["data"][0].size))
    return np.random.default_rng(options.seed).random((size, 3)) @ vectors_of(box)


def _with_regions(
    catalogues: ByRole,
    options: CorrelationOptions,
    centres: np.ndarray | None,
    seen: regions.View,
    team: Team,
) -> dict[str, np.ndarray]:
    """Labels the catalogues with the same regions, if any are wanted, and describes those."""
    every, datasets = [catalogue for own in catalogues.values() for catalogue in own], {}
    if centres is not None:
        regions.label_by_centres(every, centres, seen, team)
        names, datasets["jackknife/centres"] = np.arange(len(centres)), centres
    elif not options.regions:
        return {}
    elif (names := share_label_names(every, team)).dtype.kind == "f":
        raise InputError(f"the column {options.regions} holds fractions, not labels of regions")
    elif not 2 <= len(names) <= MAX_REGIONS:
        raise InputError(
            f"{options.regions}: a jackknife needs 2 to {MAX_REGIONS:,} regions, not {len(names):,}"
        )
    checks.check_regions(catalogues, len(names), options, team)
    shown = (catalogues["randoms"] or every)[0]
    rows = np.arange(0, shown.size, -(-shown.size // MAP_POINTS))
    positions, labels = team.rows_of([shown["positions"], shown["labels"]], rows)
    return datasets | {
        "jackknife/labels": names,
        "jackknife/map/positions": seen(positions).astype(np.float32),
        "jackknife/map/regions": labels,
    }


def _sizes(catalogues: ByRole) -> dict[str, int]:
    rows: Counter[str] = Counter()
    for role, own in catalogues.items():
        rows[f"{role}_rows"] = sum(catalogue.size for catalogue in own)
        rows[f"{role}_rows_cut"] = sum(catalogue.rows_cut for catalogue in own)
    return dict(+rows)
