"""Fills a plan's buffer: its points sorted by label and then by space, and their boxes."""

import ctypes
from collections.abc import Callable
from concurrent.futures import Executor
from ctypes import c_int64
from itertools import pairwise

import numpy as np

from distpairs.native import chosen_instruction_set, library, pointer
from distpairs.pairs.numbering import LEAF, Numbering, block_size, label_sizes
from distpairs.pairs.plan import Plan, wrap
from distpairs.pairs.points import PointSet
from distpairs.pairs.tiles import Tiles


class Sorter:
    """The C code does the work, and releases the GIL; this shares it out among threads."""

    def __init__(self, executor: Executor, threads: int) -> None:
        self._kernels = library("pairs", chosen_instruction_set())
        self._kernels.split_range.restype = c_int64
        self._executor, self._threads = executor, threads

    def fill(
        self, tiles: Tiles, plan: Plan, numbering: Numbering, order: np.ndarray | None = None
    ) -> np.ndarray:
        """Returns each sorted point's row in its set. Given such an order, it follows that."""
        arrays = tiles.arrays
        arrays["blocks"][:] = numbering.blocks
        arrays["strips"][:] = numbering.strips
        arrays["squared_edges"][:] = plan.bins.squared_edges
        arrays["xyz"][:, -LEAF:] = arrays["weights"][-LEAF:] = 0

        bounds = np.cumsum([0, *map(len, plan.sets)])
        spans = [slice(start, stop) for start, stop in pairwise(bounds)]
        ranges = None
        if order is None:
            order = np.empty(bounds[-1], np.uint32)
            by_set = zip(plan.sets, spans, strict=True)
            ranges = np.concatenate([s.start + self._group(p, order[s]) for p, s in by_set])
        for points, span in zip(plan.sets, spans, strict=True):
            sides = [None] * 3 if plan.box is None else plan.box
            self._gather(points.positions.T, order[span], arrays["xyz"][:, span], list(sides))
        if ranges is not None:
            self._sort(arrays["xyz"], order, ranges, block_size(plan))
        for points, span in zip(plan.sets, spans, strict=True):
            if points.weights is None:
                arrays["weights"][span] = 1
            else:
                self._gather(
                    points.weights[None], order[span], arrays["weights"][None, span], [None]
                )

        def measure(part: slice) -> None:
            blocks = arrays["blocks"][part]
            self._kernels.measure_blocks(
                tiles.c_plan, pointer(blocks), c_int64(len(blocks)), pointer(arrays["leaves"])
            )

        self._in_parts(measure, len(numbering.blocks), least=32)
        return order

    def strip_costs(self, tiles: Tiles) -> np.ndarray:
        """The estimated work in each strip, in pairs of the fine kernel."""
        costs = np.empty(len(tiles.arrays["strips"]) - 1)
        coarse = c_int64(tiles.layout.family == "coarse")

        def estimate(part: slice) -> None:
            first, stop = c_int64(part.start), c_int64(part.stop)
            self._kernels.estimate_costs(tiles.c_plan, first, stop, coarse, pointer(costs))

        self._in_parts(estimate, len(costs), least=128)
        return costs

    def _group(self, points: PointSet, order: np.ndarray) -> np.ndarray:
        """Lists the rows label by label, and returns each label's start and stop."""
        sizes = label_sizes(points)
        stops = np.cumsum(sizes)
        places = stops - sizes
        self._kernels.group_by_label(
            pointer(points.labels), c_int64(len(points)), pointer(places), pointer(order)
        )
        return np.column_stack([stops - sizes, stops])

    def _gather(
        self, columns: np.ndarray, order: np.ndarray, out: np.ndarray, sides: list[float | None]
    ) -> None:
        def gather(part: slice) -> None:
            count, stride = c_int64(part.stop - part.start), c_int64(columns.strides[1])
            for column, target, side in zip(columns, out[:, part], sides, strict=True):
                self._kernels.gather(
                    pointer(column), stride, pointer(order[part]), count, pointer(target)
                )
                if side is not None:
                    wrap(target, side)

        self._in_parts(gather, len(order), least=1 << 16)

    def _sort(self, xyz: np.ndarray, order: np.ndarray, ranges: np.ndarray, block: int) -> None:
        points = (ctypes.c_void_p * 4)(*map(pointer, (*xyz, order)))

        def split(bounds: np.ndarray) -> int:
            return self._kernels.split_range(points, *map(c_int64, bounds), c_int64(block))

        # Halve the long ranges, level by level, until there are enough for every thread.
        longest = max(len(order) // (3 * self._threads), 1 << 14)
        while (long := ranges[:, 1] - ranges[:, 0] > longest).any():
            starts, stops = ranges[long].T
            middles = list(self._executor.map(split, ranges[long]))
            halves = [np.column_stack([starts, middles]), np.column_stack([middles, stops])]
            ranges = np.concatenate([ranges[~long], *halves])

        def sort(part: slice) -> None:
            count = c_int64(part.stop - part.start)
            self._kernels.sort_ranges(points, pointer(ranges[part]), count, c_int64(block))

        ranges = np.ascontiguousarray(ranges)
        self._in_parts(sort, len(ranges), least=1 + len(ranges) * 4096 // (len(order) + 1))

    def _in_parts(self, work: Callable[[slice], None], count: int, least: int) -> None:
        size = max(count // (4 * self._threads), least)
        parts = [slice(start, min(start + size, count)) for start in range(0, count, size)]
        list((self._executor.map if len(parts) > 1 else map)(work, parts))
