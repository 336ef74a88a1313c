"""Rank 0's record of the tiles counted, and of their sums."""

from dataclasses import dataclass

from distpairs.base.errors import DeviceError
from distpairs.engine.ranges import TileSet
from distpairs.pairs.channels import Sums
from distpairs.pairs.query import Query
from distpairs.pairs.tiles import Tiling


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
        counted = self.query.binned_pairs(sums.words["count"][0]) + int(sums.outside[0])
        if counted != expected:
            raise DeviceError(f"the self-check failed: {counted:,} pairs counted of {expected:,}")
