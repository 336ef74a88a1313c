"""Sets of tiles and their costs, and rank 0's record of those counted, with their sums."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from distpairs.base.errors import DeviceError
from distpairs.pairs.channels import Sums
from distpairs.pairs.query import Query
from distpairs.pairs.tiles import Tiling


class TileSet:
    def __init__(self, ranges: Iterable[range] = ()) -> None:
        self._bounds: list[int] = []  # start, stop, start, stop, … strictly rising
        for tiles in ranges:
            self.add(tiles)

    def __iter__(self) -> Iterator[range]:
        bounds = iter(self._bounds)
        return map(range, bounds, bounds)

    def __bool__(self) -> bool:
        return bool(self._bounds)

    def add(self, tiles: range) -> None:
        self._mark(tiles, inside=True)

    def remove(self, tiles: range) -> None:
        self._mark(tiles, inside=False)

    def take(self, ranges: list[range]) -> bool:
        """Remove all of these tiles or, if one is absent or is listed twice, none."""
        repeats = sum(map(len, ranges)) > sum(map(len, TileSet(ranges)))
        if repeats or any(self.within(tiles) != [tiles] for tiles in ranges):
            return False
        for tiles in ranges:
            self.remove(tiles)
        return True

    def within(self, tiles: range) -> list[range]:
        """The parts of `tiles` that are in the set."""
        first, stop = bisect_right(self._bounds, tiles.start), bisect_left(self._bounds, tiles.stop)
        bounds = iter(
            [tiles.start] * (first % 2) + self._bounds[first:stop] + [tiles.stop] * (stop % 2)
        )
        return list(map(range, bounds, bounds)) if tiles else []

    def _mark(self, tiles: range, inside: bool) -> None:
        if tiles:
            first, stop = (
                bisect_left(self._bounds, tiles.start),
                bisect_right(self._bounds, tiles.stop),
            )
            opens, closes = first % 2 != inside, stop % 2 != inside
            self._bounds[first:stop] = [tiles.start] * opens + [tiles.stop] * closes


class Costs:
    """The estimated work in any tiles, from that in each strip of tiles."""

    def __init__(self, first_tiles: np.ndarray, strip_costs: np.ndarray) -> None:
        # Memory views, because NumPy's own look-ups take ten times as long for one value.
        self._tiles = first_tiles.astype(float).data
        self._before = np.concatenate([[0.0], np.cumsum(strip_costs)]).data
        self.total: float = self._before[-1]

    def of(self, ranges: Iterable[range]) -> float:
        return sum(self._up_to(tiles.stop) - self._up_to(tiles.start) for tiles in ranges)

    def head(self, tiles: range, cost: float) -> range:
        """The start of `tiles` that costs about this much: one tile at least."""
        stop = round(_interpolate(self._up_to(tiles.start) + cost, self._before, self._tiles))
        return tiles[: max(stop - tiles.start, 1)]

    def _up_to(self, tile: int) -> float:
        return _interpolate(tile, self._tiles, self._before)


def _interpolate(x: float, xs: Sequence[float], ys: Sequence[float]) -> float:
    if (k := bisect_right(xs, x)) == len(xs):
        return ys[-1]
    return ys[k - 1] + (ys[k] - ys[k - 1]) * (x - xs[k - 1]) / (xs[k] - xs[k - 1])


@dataclass(frozen=True)
class Partial:
    """A rank's sums since its last partial, and the ranges that they cover."""

    ranges: list[range]
    sums: Sums


@dataclass
class Ledger:
    """The sums cover every tile that is not in `missing`, exactly once."""

    query: Query
    tiling: Tiling
    sums: Sums
    missing: TileSet

    def enter(self, partial: Partial) -> int | None:
        """Add a partial and return its number of pairs, or drop it whole if it overlaps."""
        pairs = sum(self.tiling.pairs_in(tiles) for tiles in partial.ranges)
        self._check(partial.sums, pairs)
        if not self.missing.take(partial.ranges):
            return None
        self.sums.add(partial.sums)
        return pairs

    def copy(self) -> "Ledger":
        return Ledger(self.query, self.tiling, self.sums.copy(), TileSet(self.missing))

    def check(self) -> None:
        """Against the query's own number of pairs, so that the tiling is checked too."""
        uncounted = sum(self.tiling.pairs_in(tiles) for tiles in self.missing)
        self._check(self.sums, self.query.pair_count - uncounted)

    def _check(self, sums: Sums, expected: int) -> None:
        counted = self.query.binned_pairs(sums.counts) + int(sums.outside[0])
        if counted != expected:
            raise DeviceError(f"the self-check failed: {counted:,} pairs counted of {expected:,}")
