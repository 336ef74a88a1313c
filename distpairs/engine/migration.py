"""Turns a query of a version 1 checkpoint into the arrays of today's format.

Its blocks mixed all sizes of weights, and it numbered every pair of blocks. So each block is split
by class of weight, and the missing tiles become strips of those pieces. Its sums are float64, so
such a resume meets the bound on weighted sums, but not their bits.
"""

import hashlib

import numpy as np

from distpairs.pairs.query import Query
from distpairs.pairs.sorting import BlockPlan
from distpairs.pairs.tiles import STRIP, numbered


def identity_in_version_1(query: Query) -> str:
    """Of a query that it had no words for, this is no checkpoint's."""
    box = None if query.index.box is None else query.index.box.tolist()
    products = [(product.first, product.second, product.table) for product in query.products]
    sets = [(len(s), s.label_count, s.weights is None, s.labels is None) for s in query.index.sets]
    options = (int(query.rows), query.precision, "offset" in query.also, box, len(query.bins))
    digest = hashlib.sha256(" ".join(map(str, [*options, *sum(products + sets, ())])).encode())
    arrays = [array for s in query.index.sets for array in (s.positions, s.weights, s.labels)]
    for array in [query.bins.edges, *(array for array in arrays if array is not None)]:
        for start in range(0, len(array), 1 << 20):
            digest.update(np.ascontiguousarray(array[start : start + (1 << 20)]).data)
    return "" if query.second_axis or query.pair_weights else digest.hexdigest()


def share_done(old: dict[str, np.ndarray]) -> float:
    """Of the tiles, since that version kept no costs."""
    return float(1 - np.diff(old["missing"]).sum() / old["strip_first_tile"][-1])


def from_version_1(old: dict[str, np.ndarray], cut: BlockPlan) -> dict[str, np.ndarray]:
    new = {"outside": old["outside"], "sum_count": old["counts"][None]}
    if "weighted" in old:
        new["sum_weight"] = (old["weighted"] + old["weighted_error"])[None]
    if "offsets" in old:
        new["sum_offset"] = old["offsets"][None]
    if not len(old["missing"]):
        return new

    set_starts = np.cumsum([0, *map(len, cut.index.sets)])
    blocks = np.repeat(np.arange(len(old["block_size"])), old["block_size"])  # of each point
    rows = np.split(old["order"], set_starts[1:-1])
    exponents = np.concatenate(
        [own.exponents_of(r) for own, r in zip(cut.groups, rows, strict=True)]
    )
    moved = np.lexsort((exponents, blocks))
    exponents = exponents[moved]
    starts = np.flatnonzero(np.diff(blocks, prepend=-1) | np.diff(exponents, prepend=0))
    bounds = np.append(starts, len(moved))
    new |= {
        "order": old["order"][moved],
        "block_size": np.diff(bounds),
        "block_set": np.searchsorted(set_starts, starts, side="right") - 1,
        "block_label": old["block_label"][blocks[starts]],
        "block_exponent": exponents[starts],
    }

    pieces = np.searchsorted(blocks[starts], np.arange(len(old["block_size"]) + 1)).tolist()
    first_tiles, listed = old["strip_first_tile"], []
    for start, stop in old["missing"].tolist():
        for k in range(
            first_tiles.searchsorted(start, "right") - 1, first_tiles.searchsorted(stop)
        ):
            a, before = old["strip_a"][k], old["strip_first_b"][k] - first_tiles[k]
            first_b, stop_b = (
                before + max(start, first_tiles[k]),
                before + min(stop, first_tiles[k + 1]),
            )
            for piece in range(pieces[a], pieces[a + 1]):
                first, size = (
                    piece if first_b == a else pieces[first_b],
                    bounds[piece + 1] - bounds[piece],
                )
                pairs = size * (bounds[pieces[stop_b]] - bounds[first])
                pairs -= size * (size + 1) // 2 * (first_b == a)
                row, width = old["strip_first_row"][k], old["strip_row_width"][k]
                listed.append((pieces[stop_b] - first, pairs, row, piece, first, width, 0))
    strips = numbered(np.array([*listed, (0,) * len(STRIP)], STRIP))
    new["missing"] = np.array([[0, strips["first_tile"][-1]]])
    return new | {f"strip_{name}": strips[name] for name in STRIP.fields or ()}
