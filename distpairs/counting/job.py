"""The `count` job: from tables of points to a histogram of their distances."""

import math

from distpairs.counting.api import count_on
from distpairs.counting.options import CountOptions
from distpairs.counting.pool import Pool
from distpairs.files.points import read_points
from distpairs.files.results import Result
from distpairs.pairs.bins import Bins
from distpairs.pairs.plan import Plan, periodic_box


def count(options: CountOptions, pool: Pool) -> Result:
    bins, box = Bins(options.bins.values()), periodic_box(options.box)
    Plan([], [], bins, box=box)  # refuses a box that is too small, before a long read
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
        {name: values for name, values in vars(counts).items() if values is not None},
        units={"counts": "pairs"} | ({"edges": options.units} if options.units else {}),
        attributes={"points": len(points), "pairs": math.comb(len(points), 2)}
        if other is None
        else {"points": len(points), "other_points": len(other), "pairs": len(points) * len(other)},
    )


def _for_other(own: str | None, of_first: str | None) -> str | None:
    if own is None:
        return of_first
    return None if own.lower() == "none" else own
