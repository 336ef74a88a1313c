"""The contract as plain NumPy: every pair, one at a time. Kernels are tested against it."""

import numpy as np

from distpairs.pairs.histogram import Histogram
from distpairs.pairs.plan import Plan, Product, Rows, wrap
from distpairs.pairs.points import PointSet


def brute_force(plan: Plan) -> dict[str, Histogram]:
    size = plan.row_count * len(plan.bins)
    counts = np.zeros(size, np.int64)
    weighted, offsets = np.zeros(size, np.longdouble), np.zeros(size, np.longdouble)
    centres = plan.bins.centres
    for product in plan.products:
        a, a_weights, a_labels = _arrays(plan, plan.sets[product.first])
        second = product.first if product.second is None else product.second
        b, b_weights, b_labels = _arrays(plan, plan.sets[second])
        for i in range(len(a)):
            start = i + 1 if product.second is None else 0
            d2 = _squared_distances(a[i], b[start:], plan.box)
            bins = np.searchsorted(plan.bins.squared_edges, d2, side="right") - 1
            inside = np.flatnonzero((bins >= 0) & (bins < len(plan.bins)))
            d2, bins, j = d2[inside], bins[inside], start + inside
            for chosen, rows in _rows(plan, product, np.full(len(j), a_labels[i]), b_labels[j]):
                slots = (rows * len(plan.bins) + bins)[chosen]
                np.add.at(counts, slots, 1)
                if plan.weighted:
                    np.add.at(weighted, slots, np.longdouble(a_weights[i]) * b_weights[j][chosen])
                if plan.offsets:
                    offset = np.sqrt(d2.astype(np.longdouble)) - centres[bins]
                    np.add.at(offsets, slots, offset[chosen])
    flat = Histogram(
        counts,
        weighted.astype(float) if plan.weighted else None,
        offsets.astype(float) if plan.offsets else None,
    )
    by_row = flat.map(lambda array: array.reshape(plan.row_count, len(plan.bins)))
    return {name: plan.table(name, by_row) for name in plan.table_shapes}


def _arrays(plan: Plan, points: PointSet) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    positions = points.positions.copy()
    if plan.box is not None:
        wrap(positions, plan.box)
    weights = np.ones(len(points)) if points.weights is None else points.weights
    labels = np.zeros(len(points), int) if points.labels is None else points.labels.astype(int)
    return positions, weights, labels


def _squared_distances(point: np.ndarray, others: np.ndarray, box: np.ndarray | None) -> np.ndarray:
    with np.errstate(over="ignore", under="ignore"):
        d = np.abs(point - others)
        dx, dy, dz = (d if box is None else np.minimum(d, box - d)).T
        return (dx * dx + dy * dy) + dz * dz


def _rows(
    plan: Plan, product: Product, first: np.ndarray, second: np.ndarray
) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each row that a pair can enter: which pairs enter one, and which row that is."""
    if product.second is None:
        first, second = np.minimum(first, second), np.maximum(first, second)
    base, every = plan.table_rows[product.table].start, np.ones(len(first), bool)
    if plan.rows is Rows.TOTAL:
        return [(every, np.full(len(first), base))]
    width = plan.table_shapes[product.table][1]
    if plan.rows is Rows.BY_LABEL:
        return [(every, base + first * width + second)]
    apart = first != second
    return [(every, base + first + width * apart), (apart, base + 2 * width + second)]
