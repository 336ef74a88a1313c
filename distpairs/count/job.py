"""The `count` job: from tables of points to a histogram of their distances."""

from distpairs.base.units import require_one_length
from distpairs.count.api import Labelled, Request
from distpairs.count.options import CountOptions
from distpairs.engine.coordinator import Coordinator
from distpairs.io.points import read_points
from distpairs.jobs.context import Context
from distpairs.jobs.result import Result
from distpairs.pairs.bins import Bins, second_axis
from distpairs.pairs.box import periodic_box
from distpairs.pairs.index import Index
from distpairs.pairs.query import Query

LENGTHS = ("edges", "pi_edges", "mean_separation")


def count(options: CountOptions, context: Context) -> Result:
    request = _request(options, context.pool)
    counts, sizes = request.count_on(context.pool), map(len, request.query.index.sets)
    datasets = {name: values for name, values in vars(counts).items() if values is not None}
    units = {name: options.units for name in LENGTHS if options.units and name in datasets}
    result = Result("count", datasets, {"counts": "pairs"} | units)
    result.attributes |= zip(["points", "other_points"], sizes, strict=False)
    result.attributes["pairs"] = request.query.pair_count
    if axis := request.query.second_axis:
        result.attributes |= {"line_of_sight": axis.line_of_sight, "ordered": axis.ordered}
    return result


def queries(options: CountOptions, pool: Coordinator) -> list[Query]:
    return [_request(options, pool).query]


def _request(options: CountOptions, pool: Coordinator) -> Request:
    units = {"--units": options.units or ""}
    edges = options.bins.values(lambda unit: units.update({str(options.bins.spelling()): unit}))
    bins, box = Bins(edges), periodic_box(options.box)
    mu, pi = (grid.values() if grid else None for grid in (options.mu_bins, options.pi_bins))
    axis = second_axis(mu, pi, options.line_of_sight, box is not None)
    Query(Index([], box), [], bins, second_axis=axis)  # refuses a small box before a long read
    with pool.record.phase("read"):
        points, weights, labels, own = read_points(
            options.points, options.columns, options.weights, options.labels
        )
        require_one_length(units := units | own)
        other = other_weights = other_labels = None
        if options.other is not None:
            other, other_weights, other_labels, own = read_points(
                options.other,
                options.columns,
                _for_other(options.other_weights, options.weights),
                _for_other(options.other_labels, options.labels),
            )
            require_one_length(units | own)
    return Request(
        Labelled.of(points, weights, labels),
        box,
        other,
        edges=bins.edges,
        other_weights=other_weights,
        other_labels=other_labels,
        mu_edges=mu,
        pi_edges=pi,
        line_of_sight=options.line_of_sight,
        mean_separation=options.mean_separation,
        precision=options.precision,
    )


def _for_other(own: str | None, of_first: str | None) -> str | None:
    if own is None:
        return of_first
    return None if own.lower() == "none" else own
