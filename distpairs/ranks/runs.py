"""Sets of tiles, kept as runs: ranges of tile numbers."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence

import numpy as np


class TileSet:
    def __init__(self, runs: Iterable[range] = ()) -> None:
        self._bounds: list[int] = []  # start, stop, start, stop, … strictly rising
        for run in runs:
            self.add(run)

    def __iter__(self) -> Iterator[range]:
        bounds = iter(self._bounds)
        return map(range, bounds, bounds)

    def __bool__(self) -> bool:
        return bool(self._bounds)

    def add(self, run: range) -> None:
        self._mark(run, inside=True)

    def remove(self, run: range) -> None:
        self._mark(run, inside=False)

    def take(self, runs: list[range]) -> bool:
        """Remove all of these tiles or, if one is absent or is listed twice, none."""
        repeats = sum(map(len, runs)) > sum(map(len, TileSet(runs)))
        if repeats or any(self.within(run) != [run] for run in runs):
            return False
        for run in runs:
            self.remove(run)
        return True

    def within(self, run: range) -> list[range]:
        """The parts of `run` that are in the set."""
        first, stop = bisect_right(self._bounds, run.start), bisect_left(self._bounds, run.stop)
        bounds = iter(
            [run.start] * (first % 2) + self._bounds[first:stop] + [run.stop] * (stop % 2)
        )
        return list(map(range, bounds, bounds)) if run else []

    def _mark(self, run: range, inside: bool) -> None:
        if run:
            first, stop = bisect_left(self._bounds, run.start), bisect_right(self._bounds, run.stop)
            opens, closes = first % 2 != inside, stop % 2 != inside
            self._bounds[first:stop] = [run.start] * opens + [run.stop] * closes


class Costs:
    """The estimated work in any run, from that in each strip of tiles."""

    def __init__(self, first_tiles: np.ndarray, strip_costs: np.ndarray) -> None:
        # Memory views, because NumPy's own look-ups take ten times as long for one value.
        self._tiles = first_tiles.astype(float).data
        self._before = np.concatenate([[0.0], np.cumsum(strip_costs)]).data

    def of(self, runs: Iterable[range]) -> float:
        return sum(self._up_to(run.stop) - self._up_to(run.start) for run in runs)

    def head(self, run: range, cost: float) -> range:
        """The start of `run` that costs about this much: one tile at least."""
        stop = round(_interpolate(self._up_to(run.start) + cost, self._before, self._tiles))
        return run[: max(stop - run.start, 1)]

    def _up_to(self, tile: int) -> float:
        return _interpolate(tile, self._tiles, self._before)


def _interpolate(x: float, xs: Sequence[float], ys: Sequence[float]) -> float:
    if (k := bisect_right(xs, x)) == len(xs):
        return ys[-1]
    return ys[k - 1] + (ys[k] - ys[k - 1]) * (x - xs[k - 1]) / (xs[k] - xs[k - 1])
