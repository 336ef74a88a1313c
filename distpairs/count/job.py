"""The `count` job: from tables of points to a histogram of their distances."""

from typing import Any

from distpairs.base.units import require_one_length
from distpairs.count.api import Labelled, Request
from distpairs.count.options import CountOptions
from distpairs.engine.coordinator import Coordinator
from distpairs.engine.worker import Worker
from distpairs.io.points import read_points
from distpairs.io.portions import portions
from distpairs.jobs.result import Result
from distpairs.jobs.shares import all_ranks_read
from distpairs.mpi.team import Team
from distpairs.pairs.bins import Bins, second_axis
from distpairs.pairs.box import periodic_box
from distpairs.pairs.index import Index
from distpairs.pairs.query import Query

LENGTHS = ("edges", "pi_edges", "mean_separation")


def compute(options: CountOptions, coordinator: Coordinator) -> Result:
    request = _request(options, coordinator)
    counts, sizes = request.count_on(coordinator), [s.size for s in request.query.index.sets]
    datasets = {name: values for name, values in vars(counts).items() if values is not None}
    units = {name: options.units for name in LENGTHS if options.units and name in datasets}
    result = Result("count", datasets, {"counts": "pairs"} | units)
    result.attributes |= zip(["points", "other_points"], sizes, strict=False)
    pairs = request.query.pair_count
    result.attributes["pairs"] = pairs if pairs < 2**63 else float(pairs)  # as HDF5 can hold it
    if axis := request.query.second_axis:
        result.attributes |= {"line_of_sight": axis.line_of_sight, "ordered": axis.ordered}
    return result


def queries(options: CountOptions, coordinator: Coordinator) -> list[Query]:
    return [_request(options, coordinator).query]


def _request(options: CountOptions, coordinator: Coordinator) -> Request:
    units = {"--units": options.units or ""}
    edges = options.bins.values(lambda unit: units.update({str(options.bins.spelling()): unit}))
    bins, box = Bins(edges), periodic_box(options.box)
    mu, pi = (grid.values() if grid else None for grid in (options.mu_bins, options.pi_bins))
    axis = second_axis(mu, pi, options.line_of_sight, box is not None)
    Query(Index([], box), [], bins, second_axis=axis)  # refuses a small box before a long read
    roster, files = coordinator.roster, [options.points, options.other][: 1 + bool(options.other)]
    with coordinator.record.phase("read"):
        if not coordinator.resumes_version_1 and all_ranks_read(files, roster):
            first, second = roster.all_take(_read, options, units)
        else:
            first, second = _read(roster.worker, Team(1), options, units)
    return Request(
        first,
        box,
        second,
        edges=bins.edges,
        mu_edges=mu,
        pi_edges=pi,
        line_of_sight=options.line_of_sight,
        mean_separation=options.mean_separation,
        precision=options.precision,
    )


def _read(
    worker: Worker, team: Team, options: CountOptions, units: dict[str, str]
) -> tuple[Labelled, Labelled | None]:
    """This rank's rows of each table."""
    world, tables = team.world, [(options.points, options.weights, options.labels)]
    if options.other is not None:
        weights = _for_other(options.other_weights, options.weights)
        tables.append((options.other, weights, _for_other(options.other_labels, options.labels)))
    sets: list[Any] = []
    with world.warning_once():
        for turn, (path, weights, labels) in enumerate(tables):
            (portion,) = portions([path], turn, world.rank, world.size)
            own = read_points(path, options.columns, weights, labels, portion)
            require_one_length(units := units | own.units)
            if world.size > 1:
                sets.append(Labelled.scattered(world, *own[:3], *sets))
            else:
                sets.append(Labelled.of(*own[:3], "other" if sets else "points"))
    worker.shares = [one.points for one in sets]
    return sets[0], sets[1] if sets[1:] else None


def _for_other(own: str | None, of_first: str | None) -> str | None:
    if own is None:
        return of_first
    return None if own.lower() == "none" else own
