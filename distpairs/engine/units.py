"""Sets of the numbered units of some work, and their costs."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence

import numpy as np


class UnitSet:
    def __init__(self, ranges: Iterable[range] = ()) -> None:
        self._bounds: list[int] = []  # start, stop, start, stop, … strictly rising
        for units in ranges:
            self.add(units)

    def __iter__(self) -> Iterator[range]:
        bounds = iter(self._bounds)
        return map(range, bounds, bounds)

    def __bool__(self) -> bool:
        return bool(self._bounds)

    def add(self, units: range) -> None:
        self._mark(units, inside=True)

    def remove(self, units: range) -> None:
        self._mark(units, inside=False)

    def holds(self, ranges: list[range]) -> bool:
        """All of these units, of which none is listed twice."""
        repeats = sum(map(len, ranges)) > sum(map(len, UnitSet(ranges)))
        return not repeats and all(self.within(units) == [units] for units in ranges)

    def take(self, ranges: list[range]) -> bool:
        """Remove all of these units or, unless it holds them, none."""
        if not self.holds(ranges):
            return False
        for units in ranges:
            self.remove(units)
        return True

    def within(self, units: range) -> list[range]:
        """The parts of `units` that are in the set."""
        first, stop = bisect_right(self._bounds, units.start), bisect_left(self._bounds, units.stop)
        bounds = iter(
            [units.start] * (first % 2) + self._bounds[first:stop] + [units.stop] * (stop % 2)
        )
        return list(map(range, bounds, bounds)) if units else []

    def range_from(self, unit: int) -> range:
        """It and those that follow it without a gap: none, if it is absent."""
        place = bisect_right(self._bounds, unit)
        return range(unit, self._bounds[place] if place % 2 else unit)

    def _mark(self, units: range, inside: bool) -> None:
        if units:
            first, stop = (
                bisect_left(self._bounds, units.start),
                bisect_right(self._bounds, units.stop),
            )
            opens, closes = first % 2 != inside, stop % 2 != inside
            self._bounds[first:stop] = [units.start] * opens + [units.stop] * closes


class Costs:
    """The estimated work in any units, from that in each strip of like ones."""

    def __init__(self, first_units: np.ndarray, strip_costs: np.ndarray) -> None:
        # Memory views, because NumPy's own look-ups take ten times as long for one value.
        self._units = first_units.astype(float).data
        self._before = np.concatenate([[0.0], np.cumsum(strip_costs)]).data
        self.total: float = self._before[-1]
        self.unit_count = int(first_units[-1])

    def of(self, ranges: Iterable[range]) -> float:
        return sum(self._up_to(units.stop) - self._up_to(units.start) for units in ranges)

    def share_done(self, missing: Iterable[range]) -> float:
        return min(max(1 - self.of(missing) / (self.total or 1), 0.0), 1.0)

    def head(self, units: range, cost: float) -> range:
        """The start of `units` that costs about this much: one unit at least."""
        stop = round(_interpolate(self._up_to(units.start) + cost, self._before, self._units))
        return units[: max(stop - units.start, 1)]

    def _up_to(self, unit: int) -> float:
        return _interpolate(unit, self._units, self._before)


def _interpolate(x: float, xs: Sequence[float], ys: Sequence[float]) -> float:
    if (k := bisect_right(xs, x)) == len(xs):
        return ys[-1]
    return ys[k - 1] + (ys[k] - ys[k - 1]) * (x - xs[k - 1]) / (xs[k] - xs[k - 1])
