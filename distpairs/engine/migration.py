"""Checkpoints of earlier formats become today's as they are read.

Format 2 has no key, and names neither tables nor kernels' families. Its digests are today's.

Format 1 has a digest of its own. Its blocks mixed all sizes of weights, and it numbered every pair
of blocks. So each block is split by class of weight, and the missing tiles become strips of those
pieces. Its sums are float64, so such a resume meets the bound on weighted sums, but not their bits.
"""

import hashlib
from collections.abc import Callable, Mapping

import numpy as np

from distpairs.engine.digests import query_digest
from distpairs.pairs.query import Query
from distpairs.pairs.sorting import BlockPlan, Sorter
from distpairs.pairs.tiles import STRIP, numbered

Arrays = dict[str, np.ndarray]
Count = tuple[str, Arrays]

# Format 1 stored no points and no centres, so its job must make them as that release did.
DERIVED_IN_FORMAT_1 = {"library_sines": True, "mending_rounds": 0, "one_query": True}
DERIVED_IN_FORMAT_2 = {"own_indexes": True}  # each query sorted its own sets, and no others


def upgraded(stored: Mapping[str, np.ndarray], counts: list[Count]) -> tuple[list[Count], Arrays]:
    """The counts, and what was derived. A count of format 1 then waits for its query."""
    is_format_1 = stored["version"] == 1
    for _, old in counts if is_format_1 else ():
        old["format"] = np.array(1)
        if len(old["missing"]):  # of the tiles, since it kept no costs
            old["done"] = 1 - np.diff(old["missing"]).sum() / old["strip_first_tile"][-1]
    began_so = is_format_1 or stored["first_version"] == 1
    derived = DERIVED_IN_FORMAT_2 | (DERIVED_IN_FORMAT_1 if began_so else {})
    return counts, {name: np.array(value) for name, value in derived.items()}


def count_upgraded(digest: str, old: Arrays, whole: Callable[[], Query]) -> Count:
    """It stays as it is, and so matches no digest of today's, unless it is of this very query."""
    if "format" not in old or digest != _digest_in_format_1(query := whole()):
        return digest, old
    return query_digest(query), _from_format_1(old, Sorter().plan_blocks(query.index))


def _digest_in_format_1(query: Query) -> str:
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


def _from_format_1(old: Arrays, plan: BlockPlan) -> Arrays:
    new = {"outside": old["outside"], "sum_count": old["counts"][None]}
    if "weighted" in old:
        new["sum_weight"] = (old["weighted"] + old["weighted_error"])[None]
    if "offsets" in old:
        new["sum_offset"] = old["offsets"][None]
    if not len(old["missing"]):
        return new

    set_starts = np.cumsum([0, *map(len, plan.index.sets)])
    blocks = np.repeat(np.arange(len(old["block_size"])), old["block_size"])  # of each point
    rows = np.split(old["order"], set_starts[1:-1])
    exponents = np.concatenate(
        [own.exponents_of(r) for own, r in zip(plan.groups, rows, strict=True)]
    )
    moved = np.lexsort((exponents, blocks))
    exponents = exponents[moved]
    starts = np.flatnonzero(np.diff(blocks, prepend=-1) | np.diff(exponents, prepend=0))
    bounds = np.append(starts, len(moved))
    new |= {
        "done": old["done"],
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
