"""The `count` job: from tables of points to a histogram of their distances."""

import math

from distpairs.count.api import count_on
from distpairs.count.options import CountOptions
from distpairs.io.points import read_points
from distpairs.jobs.context import Context
from distpairs.jobs.result import Result
from distpairs.pairs.bins import Bins
from distpairs.pairs.index import Index, periodic_box
from distpairs.pairs.query import Query

DATASETS = ("edges", "counts", "weighted", "by_label", "labels", "other_labels")


def count(options: CountOptions, context: Context) -> Result:
    pool = context.pool
    bins, box = Bins(options.bins.values()), periodic_box(options.box)
    Query(Index([], box), [], bins)  # refuses a box that is too small, before a long read
    with pool.record.phase("read"):
        points, weights, labels = read_points(
            options.points, options.columns, options.weights, options.labels
        )
        other = other_weights = other_labels = None
        if options.other is not None:
            other, other_weights, other_labels = read_points(
                options.other,
                options.columns,
                _for_other(options.other_weights, options.weights),
                _for_other(options.other_labels, options.labels),
            )
    counts = count_on(
        pool,
        points,
        other,
        edges=bins.edges,
        weights=weights,
        other_weights=other_weights,
        labels=labels,
        other_labels=other_labels,
        box=box,
        precision=options.precision,
    )
    return Result(
        "count",
        {name: values for name in DATASETS if (values := getattr(counts, name)) is not None},
        units={"counts": "pairs"} | ({"edges": options.units} if options.units else {}),
        attributes={"points": len(points), "pairs": math.comb(len(points), 2)}
        if other is None
        else {"points": len(points), "other_points": len(other), "pairs": len(points) * len(other)},
    )


def _for_other(own: str | None, of_first: str | None) -> str | None:
    if own is None:
        return of_first
    return None if own.lower() == "none" else own
