"""The `count` job: from tables of points to a histogram of their distances."""

from distpairs.base.units import require_one_length
from distpairs.count.api import Labelled, Request
from distpairs.count.options import CountOptions
from distpairs.engine.coordinator import Coordinator
from distpairs.io.points import read_points
from distpairs.jobs.context import Context
from distpairs.jobs.result import Result
from distpairs.pairs.bins import Bins
from distpairs.pairs.box import periodic_box
from distpairs.pairs.index import Index
from distpairs.pairs.query import Query

DATASETS = ("edges", "counts", "weighted", "by_label", "labels", "other_labels")


def count(options: CountOptions, context: Context) -> Result:
    request = _request(options, context.pool)
    counts, sizes = request.count_on(context.pool), map(len, request.query.index.sets)
    return Result(
        "count",
        {name: values for name in DATASETS if (values := getattr(counts, name)) is not None},
        units={"counts": "pairs"} | ({"edges": options.units} if options.units else {}),
        attributes=dict(
            zip(["points", "other_points"], sizes, strict=False), pairs=request.query.pair_count
        ),
    )


def queries(options: CountOptions, pool: Coordinator) -> list[Query]:
    return [_request(options, pool).query]


def _request(options: CountOptions, pool: Coordinator) -> Request:
    units = {"--units": options.units or ""}
    edges = options.bins.values(lambda unit: units.update({str(options.bins.spelling()): unit}))
    bins, box = Bins(edges), periodic_box(options.box)
    Query(Index([], box), [], bins)  # refuses a box that is too small, before a long read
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
        precision=options.precision,
    )


def _for_other(own: str | None, of_first: str | None) -> str | None:
    if own is None:
        return of_first
    return None if own.lower() == "none" else own
