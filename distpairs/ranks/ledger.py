"""Rank 0's record of the tiles counted, and of their sums."""

from copy import deepcopy
from dataclasses import dataclass

from distpairs.errors import DeviceError
from distpairs.pairs.histogram import Sums
from distpairs.pairs.numbering import Numbering
from distpairs.pairs.plan import Plan
from distpairs.ranks.runs import TileSet


@dataclass(frozen=True)
class Report:
    """A rank's sums since its last report, and the runs that they cover."""

    runs: list[range]
    sums: Sums


@dataclass
class Ledger:
    """The sums cover every tile that is not in `missing`, exactly once."""

    plan: Plan
    numbering: Numbering
    sums: Sums
    missing: TileSet

    def enter(self, report: Report) -> int | None:
        """Add a report and return its number of pairs, or drop it whole if it overlaps."""
        pairs = sum(self.numbering.pairs_in(run) for run in report.runs)
        self._check(report.sums, pairs)
        if not self.missing.take(report.runs):
            return None
        self.sums.add(report.sums)
        return pairs

    def copy(self) -> "Ledger":
        return Ledger(self.plan, self.numbering, deepcopy(self.sums), TileSet(self.missing))

    def check(self) -> None:
        """Against the plan's own number of pairs, so that the numbering is checked too."""
        uncounted = sum(self.numbering.pairs_in(run) for run in self.missing)
        self._check(self.sums, self.plan.pair_count - uncounted)

    def _check(self, sums: Sums, expected: int) -> None:
        counted = self.plan.binned_pairs(sums.counts) + int(sums.outside[0])
        if counted != expected:
            raise DeviceError(f"the self-check failed: {counted:,} pairs counted of {expected:,}")
