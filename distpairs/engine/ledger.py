"""Rank 0's record of the units that are counted, with their sums."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from distpairs.base.errors import DeviceError
from distpairs.engine.units import UnitSet
from distpairs.engine.work import Work
from distpairs.pairs.channels import Sums
from distpairs.pairs.kernel import PairKernel


@dataclass(frozen=True)
class Partial:
    """A rank's sums since its last partial, and the ranges that they cover."""

    ranges: list[range]
    sums: Sums


@dataclass
class Ledger:
    """The sums cover every unit that is not in `missing`, exactly once."""

    work: Work
    sums: Sums
    missing: UnitSet

    def enter(self, partial: Partial) -> int | None:
        """Add a partial and return its number of pairs, or drop it whole if it overlaps."""
        pairs = sum(self.work.pairs_in(units) for units in partial.ranges)
        self._check(partial.sums, pairs)
        if not self.missing.take(partial.ranges):
            return None
        self.sums.add(partial.sums)
        return pairs

    def copy(self) -> "Ledger":
        return Ledger(self.work, self.sums.copy(), UnitSet(self.missing))

    def check(self) -> None:
        """Against the work's own number of pairs, so that its units are checked too."""
        uncounted = sum(self.work.pairs_in(units) for units in self.missing)
        self._check(self.sums, self.work.pair_count - uncounted)

    def _check(self, sums: Sums, expected: int) -> None:
        require_pairs(self.work.binned_pairs(sums.counts) + int(sums.outside[0]), expected)


def require_pairs(counted: int, expected: int) -> None:
    if counted != expected:
        raise DeviceError(f"the self-check failed: {counted:,} pairs counted of {expected:,}")


class Saved(NamedTuple):
    """One count's state, from a checkpoint."""

    sums: Sums
    missing: UnitSet
    layout: dict[str, np.ndarray]


class Plan(NamedTuple):
    """A query, before its points are sorted."""

    kernel: PairKernel
    node_bytes: int  # that the sorted points take on each
    identify: Callable[[], str]
    begin: Callable[[Saved | None], Ledger]  # sorts them, afresh or as they were
    version_1: "Version1 | None" = None


class Version1(NamedTuple):
    """How a checkpoint of that format names a query, and what makes today's arrays of its own."""

    identify: Callable[[], str]
    migrate: Callable[[dict[str, np.ndarray]], dict[str, np.ndarray]]
