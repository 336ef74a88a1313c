"""Rank 0's record of the units that are counted, with their sums."""

import math
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from distpairs.base.errors import DeviceError
from distpairs.base.threads import ALONE, Threads
from distpairs.engine.record import Usage
from distpairs.engine.units import UnitSet
from distpairs.engine.work import Work
from distpairs.pairs.channels import SparseSums, Sums
from distpairs.pairs.kernel import PairKernel

QUICKLY_ADDED_BYTES = 1 << 20


@dataclass
class Partial:
    """Some ranks' sums since they last handed any in, and the ranges that each has counted."""

    ranges: dict[int, list[range]] = field(default_factory=dict)
    sums: SparseSums = field(default_factory=SparseSums)
    usages: dict[int, Usage] = field(default_factory=dict)

    def add(self, other: "Partial") -> None:
        self.sums.add(other.sums)
        self.usages |= other.usages
        for rank, ranges in other.ranges.items():
            own = self.ranges.setdefault(rank, [])
            for units in ranges:
                goes_on = own and own[-1].stop == units.start
                own.append(range(own.pop().start, units.stop) if goes_on else units)


class Ledger:
    """The sums cover every unit that is not in `missing`, exactly once.

    A thread of its own adds large partials, so that dealing goes on meanwhile.
    """

    def __init__(self, work: Work, sums: Sums, missing: UnitSet) -> None:
        self.work, self._sums, self.missing = work, sums, missing
        self._adder: Threads | None = None
        self._adding: deque[Future[None]] = deque()

    @property
    def sums(self) -> Sums:
        self.wait()
        return self._sums

    def wait(self) -> None:
        while self._adding:
            self._adding.popleft().result()

    @property
    def backlog(self) -> int:
        """The partials that are entered, but not yet added."""
        while self._adding and self._adding[0].done():
            self._adding.popleft().result()
        return len(self._adding)

    def enter(self, partial: Partial, threads: Threads = ALONE) -> bool:
        """Add a partial, or drop it whole if it overlaps."""
        if not self.missing.take([units for own in partial.ranges.values() for units in own]):
            return False
        if self.backlog or partial.sums.nbytes > QUICKLY_ADDED_BYTES:
            self._adding.append(self._in_turn(self._sums.add, partial.sums, threads))
        else:
            self._sums.add(partial.sums)
        return True

    def copy(self) -> "Ledger":
        """It returns at once, and the copy's `sums` wait."""
        copy = Ledger(self.work, self._sums, UnitSet(self.missing))

        def fill() -> None:
            copy._sums = self._sums.copy()

        copy._adding.append(copying := self._in_turn(fill))
        self._adding.append(copying)
        return copy

    def check(self) -> None:
        """Against the work's own number of pairs, so that its units are checked too."""
        work, kernel = self.work, self.work.kernel
        counted = self.sums.pair_count(kernel.distinct_rows, math.prod(kernel.shape[1:]))
        require_pairs(counted, work.pair_count - sum(map(work.pairs_in, self.missing)))

    def _in_turn(self, step: Callable[..., None], *arguments: object) -> Future[None]:
        self._adder = self._adder or Threads(1, "ledger")
        return self._adder.submit(step, *arguments)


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
    digest: Callable[[], str]
    begin: Callable[[Saved | None], Ledger]  # sorts them, afresh or as they were
