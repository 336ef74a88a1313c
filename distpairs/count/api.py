"""`count_pairs`: one query, on a pool of its own."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from distpairs.base.errors import InputError
from distpairs.engine.coordinator import Coordinator
from distpairs.engine.pool import Pool
from distpairs.mpi.world import Comm
from distpairs.pairs.bins import Bins
from distpairs.pairs.index import Index, periodic_box
from distpairs.pairs.points import PointSet, index_labels, point_set
from distpairs.pairs.query import Precision, Product, Query, Rows


@dataclass(frozen=True, eq=False)
class PairCounts:
    edges: np.ndarray
    counts: np.ndarray  # int64, one value a bin
    weighted: np.ndarray | None = None  # Σ wᵢwⱼ in each bin
    by_label: np.ndarray | None = None  # int64 [a, b, bin]; within one set, a <= b only
    labels: np.ndarray | None = None  # the sorted labels along the first axis of by_label
    other_labels: np.ndarray | None = None  # and along its second


def count_pairs(
    points: ArrayLike | None,
    other: ArrayLike | None = None,
    *,
    edges: ArrayLike | None,
    weights: ArrayLike | None = None,
    other_weights: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    other_labels: ArrayLike | None = None,
    box: ArrayLike | None = None,
    precision: Precision = "exact",
    devices: str | None = None,
    threads: int | None = None,
    comm: Comm | None = None,
) -> PairCounts:
    """Count the pairs within `points`, or between `points` and `other`, by distance.

    Both have shape (N, 3). A pair is in bin k when `edges[k]**2 <= d2 < edges[k + 1]**2`.
    `box` is the one or three sides of a periodic box. `devices` names kinds, as in "cpu,cuda".
    With `comm`, the call is collective: rank 0's inputs are used, and every rank gets the result.
    """

    def work(pool: Coordinator) -> PairCounts:
        return count_on(
            pool,
            points,
            other,
            edges=edges,
            weights=weights,
            other_weights=other_weights,
            labels=labels,
            other_labels=other_labels,
            box=box,
            precision=precision,
        )

    with Pool(devices, threads, comm=comm) as pool:
        return pool.run(work)


def count_on(
    pool: Coordinator,
    points: ArrayLike | None,
    other: ArrayLike | None = None,
    *,
    edges: ArrayLike | None,
    weights: ArrayLike | None = None,
    other_weights: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    other_labels: ArrayLike | None = None,
    box: ArrayLike | None = None,
    precision: Precision = "exact",
) -> PairCounts:
    """`count_pairs` on a pool that is already open."""
    if points is None or edges is None:
        raise InputError("points and edges must be given; with comm, on rank 0 at least")
    if other is None and not (other_weights is None and other_labels is None):
        raise InputError("other_weights and other_labels need the second set of points, other")
    bins = Bins(edges)
    first, first_labels = _labelled_set(points, weights, labels, "points")
    sets, second_labels = [first], first_labels
    if other is not None:
        second, second_labels = _labelled_set(other, other_weights, other_labels, "other")
        sets.append(second)
    labelled = labels is not None or other_labels is not None
    query = Query(
        Index(sets, periodic_box(box)),
        [Product(0, None if other is None else 1)],
        bins,
        rows=Rows.BY_LABEL if labelled else Rows.TOTAL,
        precision=precision,
    )
    table = pool.count(query)["pairs"]
    if not labelled:
        return PairCounts(bins.edges, table["count"], table.get("weight"))
    total = {name: values.sum(axis=0).sum(axis=0) for name, values in table.items()}
    return PairCounts(
        bins.edges, total["count"], total.get("weight"), table["count"], first_labels, second_labels
    )


def _labelled_set(
    points: ArrayLike, weights: ArrayLike | None, labels: ArrayLike | None, name: str
) -> tuple[PointSet, np.ndarray | None]:
    if labels is None:
        return point_set(points, weights, name=name), None
    distinct, indices = index_labels(labels, f"the labels of {name}")
    return point_set(points, weights, indices, len(distinct), name), distinct
