"""The contract as plain NumPy: every pair, one at a time. Kernels are tested against it."""

import numpy as np

from distpairs.pairs.channels import Table
from distpairs.pairs.index import wrap
from distpairs.pairs.points import PointSet
from distpairs.pairs.query import Product, Query, Rows


def brute_force(query: Query) -> dict[str, Table]:
    size = query.row_count * len(query.bins)
    counts = np.zeros(size, np.int64)
    weighted, offsets = np.zeros(size, np.longdouble), np.zeros(size, np.longdouble)
    centres = query.bins.centres
    for product in query.products:
        a, a_weights, a_labels = _arrays(query, query.index.sets[product.first])
        second = product.first if product.second is None else product.second
        b, b_weights, b_labels = _arrays(query, query.index.sets[second])
        for i in range(len(a)):
            start = i + 1 if product.second is None else 0
            d2 = _squared_distances(a[i], b[start:], query.index.box)
            bins = np.searchsorted(query.bins.squared_edges, d2, side="right") - 1
            inside = np.flatnonzero((bins >= 0) & (bins < len(query.bins)))
            d2, bins, j = d2[inside], bins[inside], start + inside
            for chosen, rows in _rows(query, product, np.full(len(j), a_labels[i]), b_labels[j]):
                slots = (rows * len(query.bins) + bins)[chosen]
                np.add.at(counts, slots, 1)
                if query.index.weighted:
                    np.add.at(weighted, slots, np.longdouble(a_weights[i]) * b_weights[j][chosen])
                if "offset" in query.also:
                    offset = np.sqrt(d2.astype(np.longdouble)) - centres[bins]
                    np.add.at(offsets, slots, (offset / np.diff(query.bins.edges)[bins])[chosen])
    flat = {"count": counts, "weight": weighted.astype(float), "offset": offsets.astype(float)}
    return query.tables(
        {c.name: flat[c.name].reshape(query.row_count, len(query.bins)) for c in query.channels}
    )


def _arrays(query: Query, points: PointSet) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    positions = points.positions.copy()
    if query.index.box is not None:
        wrap(positions, query.index.box)
    weights = np.ones(len(points)) if points.weights is None else points.weights
    labels = np.zeros(len(points), int) if points.labels is None else points.labels.astype(int)
    return positions, weights, labels


def _squared_distances(point: np.ndarray, others: np.ndarray, box: np.ndarray | None) -> np.ndarray:
    with np.errstate(over="ignore", under="ignore"):
        d = np.abs(point - others)
        dx, dy, dz = (d if box is None else np.minimum(d, box - d)).T
        return (dx * dx + dy * dy) + dz * dz


def _rows(
    query: Query, product: Product, first: np.ndarray, second: np.ndarray
) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each row that a pair can enter: which pairs enter one, and which row that is."""
    if product.second is None:
        first, second = np.minimum(first, second), np.maximum(first, second)
    base, every = query.table_rows[product.table].start, np.ones(len(first), bool)
    if query.rows is Rows.TOTAL:
        return [(every, np.full(len(first), base))]
    width = query.table_shapes[product.table][1]
    if query.rows is Rows.BY_LABEL:
        return [(every, base + first * width + second)]
    apart = first != second
    return [(every, base + first + width * apart), (apart, base + 2 * width + second)]
