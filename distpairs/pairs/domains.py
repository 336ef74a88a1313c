"""Domains: the leaves of a k-d tree of planes, by which an index is cut into many shards.

Nothing here depends on the ranks. A shard is 2^k domains in a row, and no block crosses one.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from distpairs.base.kernels import call
from distpairs.pairs.box import box_struct
from distpairs.pairs.index import LEAF
from distpairs.pairs.kernel import PairKernel
from distpairs.pairs.points import SHARED
from distpairs.pairs.query import Query

PLANE = np.dtype(SHARED.struct("Plane"))
DOMAIN_POINTS = 1 << 13  # of each set, at least: few blocks are short, and no unit takes long
LABEL_POINTS = 1 << 11  # and of each label that a domain has
LEAST_DEPTH, MOST_DEPTH = 6, 15
SHARD_DEPTH = 11  # at most; a query's domains are never coarser
MOST_DOMAIN_PAIRS = 1 << 21  # beyond which a query takes neighbouring domains together
SAMPLES_A_DOMAIN, LEAST_SAMPLES = 32, 1 << 14


def depth_for(sizes: list[int]) -> int:
    domains = sum(sizes) // (DOMAIN_POINTS * len(sizes))
    return min(max(domains.bit_length() - 1, LEAST_DEPTH), MOST_DEPTH)


def sampled_rows(sizes: list[int]) -> list[np.ndarray]:
    """Of each set: one from each run of all the rows, since a stride could follow a lattice."""
    count = max(SAMPLES_A_DOMAIN << depth_for(sizes), LEAST_SAMPLES)
    places = (np.arange(count) + np.random.default_rng(0).random(count)) * (sum(sizes) / count)
    rows, starts = np.minimum(places.astype(np.int64), sum(sizes) - 1), np.cumsum([0, *sizes])
    parts = np.split(rows, rows.searchsorted(starts[1:-1]))
    return [part - start for part, start in zip(parts, starts, strict=False)]


def halving_planes(
    positions: np.ndarray, rows: np.ndarray, depth: int
) -> tuple[np.ndarray, np.ndarray]:
    """From 2^k sampled points and their rows in their sets, as `find_domains` takes them.

    Also returns the sampled points of each domain, by their places: [domain, point].
    """
    planes, order = np.zeros(1 << depth, PLANE), np.arange(len(rows))[None]
    for level in range(depth):
        nodes, half = planes[1 << level : 2 << level], order.shape[1] // 2
        with np.errstate(all="ignore"):
            nodes["axis"] = positions[order[:, :: 1 + half // 256]].var(axis=1).argmax(axis=1)
        # Complex numbers compare by their real parts first, so rows settle ties.
        keys = positions[order, nodes["axis"][:, None]] + 1j * rows[order]
        order = np.take_along_axis(order, keys.argpartition(half), axis=1)
        nodes["at"], nodes["row"] = positions[order[:, half], nodes["axis"]], rows[order[:, half]]
        order = order.reshape(-1, half)
    return planes, order


def depth_with_labels(labels: np.ndarray, sizes: list[int]) -> int:
    """From a sample of them, as [domain, point]. Labels that mix make many short blocks, and tiles
    by their square. Those that keep apart, as regions do, do not."""
    alike = np.mean(labels[:, 1:] == labels[:, :-1])
    domains = int(sum(sizes) * alike) // (LABEL_POINTS * len(sizes))
    return min(max(domains.bit_length() - 1, LEAST_DEPTH), depth_for(sizes))


class Domains(NamedTuple):
    """What lies in each, at some depth of the tree."""

    sizes: np.ndarray  # [domain, set]
    bounds: np.ndarray  # [domain, low or high, axis]

    @property
    def depth(self) -> int:
        return len(self.sizes).bit_length() - 1

    @classmethod
    def of(cls, blocks: np.ndarray, count: int, sets: int) -> "Domains":
        """Those of a shard, which has `count`."""
        own = blocks["domain"] % count
        sizes, bounds = np.zeros((count, sets), np.int64), np.empty((count, 2, 3))
        bounds[:] = [[np.inf], [-np.inf]]
        np.add.at(sizes, (own, blocks["set"]), blocks["size"])
        np.minimum.at(bounds[:, 0], own, blocks["bounds"]["low"])
        np.maximum.at(bounds[:, 1], own, blocks["bounds"]["high"])
        return cls(sizes, bounds)

    def at_depth(self, depth: int) -> "Domains":
        count = 1 << min(depth, self.depth)
        sizes, bounds = (array.reshape(count, -1, *array.shape[1:]) for array in self)
        low, high = bounds[:, :, 0].min(axis=1), bounds[:, :, 1].max(axis=1)
        return Domains(sizes.sum(axis=1), np.stack([low, high], axis=1))


@dataclass(frozen=True)
class DomainPairs:
    """Those that a query must look into. Of one index, `a <= b`.

    They are in Z order, so that those of any two subtrees, such as two shards, lie together.
    """

    query: Query
    sides: tuple[Domains, Domains]
    a: np.ndarray
    b: np.ndarray

    @classmethod
    def in_reach(
        cls, query: Query, kernel: PairKernel, first: Domains, second: Domains
    ) -> "DomainPairs":
        """Far ones are dismissed a whole subtree at a time."""
        pairs = cls(query, (first.at_depth(0), second.at_depth(0)), *np.zeros((2, 1), np.uint16))
        for depth in range(1, max(first.depth, second.depth) + 1):
            if depth > SHARD_DEPTH and 4 * len(pairs) > MOST_DOMAIN_PAIRS:
                break
            splits = [1 + (depth <= side.depth) for side in (first, second)]
            children = np.indices(splits, np.uint16).reshape(2, -1)
            a, b = (
                (parents[:, None] * split + own).ravel()
                for parents, split, own in zip((pairs.a, pairs.b), splits, children, strict=True)
            )
            pairs = cls(query, (first.at_depth(depth), second.at_depth(depth)), a, b)
            filled = [side.sizes.sum(axis=1) > 0 for side in pairs.sides]
            pairs = pairs[filled[0][a] & filled[1][b] & ((a <= b) | (query.other is not None))]
            pairs = pairs[pairs.shares_in_reach(kernel) > 0]
        return pairs[pairs.pair_counts(float) > 0]

    def __len__(self) -> int:
        return len(self.a)

    def __getitem__(self, chosen: slice | np.ndarray) -> "DomainPairs":
        return DomainPairs(self.query, self.sides, self.a[chosen], self.b[chosen])

    def places_of(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """Of some pairs of domains among these, or -1."""
        own, given = self.a.astype(np.int64) << MOST_DEPTH | self.b, a << MOST_DEPTH | b
        order = own.argsort()
        places = order[own.searchsorted(given, sorter=order).clip(max=len(own) - 1)]
        return np.where(own[places] == given, places, -1)

    def pair_counts(self, dtype: Any = np.int64) -> np.ndarray:
        query, counts = self.query, np.zeros(len(self), dtype)
        first, second = (side.sizes.T.astype(dtype) for side in self.sides)
        same = (self.a == self.b) & (query.other is None)
        for product in query.products:
            p, q = product.first, product.first if product.second is None else product.second
            pairs = first[p, self.a] * second[q, self.b]
            if product.second is None:
                counts += (pairs - same * first[p, self.a]) // (1 + same) * (1 + query.ordered)
            elif query.other is None:
                pairs += ~same * first[q, self.a] * second[p, self.b]
                counts += pairs * (1 + product.both_orders)
            else:
                counts += pairs
        return counts

    def shares_in_reach(self, kernel: PairKernel) -> np.ndarray:
        """About what share of their pairs a kernel looks at; 0 only if none is in a bin."""
        (first, second), shares = self.sides, np.empty(len(self))
        with np.errstate(all="ignore"):  # kernels take in a leaf's width more than they need
            sides = np.nan_to_num(np.diff(first.bounds, axis=1).mean(axis=(1, 2)))
            margins = np.abs(sides) * np.minimum(LEAF / first.sizes.max(axis=1), 1) ** (1 / 3)
        boxes = box_struct(self.query.index.box), first.bounds[self.a], second.bounds[self.b]
        call("shares_in_reach", kernel.settings, *boxes, margins[self.a], len(self), shares)
        return shares


def shard_depth(depth: int, least_shards: float) -> int:
    return min(math.ceil(math.log2(max(least_shards, 1))), depth, SHARD_DEPTH)
