"""Fills an index's shard: its points sorted by label and then by space, and their boxes."""

from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future
from ctypes import byref, c_double, c_int64
from functools import partial
from threading import Event
from typing import Any

import numpy as np

from distpairs.base.errors import Interrupted
from distpairs.base.kernels import chosen_instruction_set, library, pointer
from distpairs.pairs.index import LEAF, SHARED, Index, Shard
from distpairs.pairs.kernel import PairKernel
from distpairs.pairs.points import PointSet

RECORD, SOURCE = np.dtype(SHARED.struct("Record")), SHARED.struct("Source")
TWIG = 16  # the fewest points that a kernel takes together: see kernels/pairs/cpu/coarse_leaves.h


class Sorter:
    """The C code does the work, and releases the GIL; this shares it out among threads.

    Only a CPU's kernel gains by the order within a leaf, so that is sorted only `for_cpu`.
    A job can outlive an interrupted call, so it must hold its arrays, and not just their addresses.
    """

    def __init__(
        self, executor: Executor, threads: int, for_cpu: bool = True, stop: Event | None = None
    ) -> None:
        self._kernels = library("pairs", chosen_instruction_set())
        self._kernels.split_range.restype = c_int64
        self._executor, self._threads, self._for_cpu = executor, threads, for_cpu
        self._stop = stop or Event()

    def fill(
        self, shard: Shard, index: Index, blocks: np.ndarray, order: np.ndarray | None = None
    ) -> np.ndarray:
        """Returns each sorted point's row in its set. Given such an order, it follows that."""
        starts, plan = np.cumsum([0, *map(len, index.sets)]), shard.as_struct()
        plan.settings.box[:] = (0, 0, 0) if index.box is None else index.box
        plan.settings.weighted = index.weighted
        if order is None:
            # The records borrow the room of the coordinates, which are written last.
            records = shard.arrays["xyz"].reshape(-1)[: 2 * starts[-1]].view(RECORD)
            ranges: list[np.ndarray] = []
            jobs: list[Callable] = []
            for points, start in zip(index.sets, starts, strict=False):
                ranges.append(start + self._record(plan, points, records[start:], jobs))
            self._run(jobs)
            finest = TWIG if self._for_cpu else LEAF
            order = self._sort(records, np.concatenate(ranges), index.block_size, finest)

        shard.arrays["blocks"][:] = blocks
        shard.arrays["xyz"][:, -LEAF:] = shard.arrays["weights"][-LEAF:] = 0

        def fill_blocks(points: PointSet, part: range) -> None:
            sources = _source(points.positions), _source(points.weights)
            self._kernels.fill_blocks(byref(plan), *sources, pointer(order), *_bounds(part))

        first_blocks = np.searchsorted(blocks["start"], starts)
        self._run(
            [
                partial(fill_blocks, points, part)
                for k, points in enumerate(index.sets)
                for part in self._parts(range(*first_blocks[k : k + 2]), least=32)
            ]
        )
        return order

    def strip_costs(self, kernel: PairKernel, shard: Shard, strips: np.ndarray) -> np.ndarray:
        """The estimated work in each strip, in pairs of the fine kernel."""
        costs, coarse = np.empty(len(strips) - 1), c_int64(kernel.family == "coarse")
        arrays = {"strips": strips, "squared_edges": kernel.squared_edges}
        plan = shard.as_struct(kernel.settings.tobytes(), **arrays)

        def estimate(part: range) -> None:
            self._kernels.estimate_costs(byref(plan), coarse, pointer(costs), *_bounds(part))

        self._run([partial(estimate, part) for part in self._parts(range(len(costs)), 64)])
        return costs

    def _record(
        self, plan: Any, points: PointSet, records: np.ndarray, jobs: list[Callable]
    ) -> np.ndarray:
        """Adds jobs that write a set's records label by label. Returns the labels' ranges."""
        if not len(points):
            return np.empty((0, 2), np.int64)
        parts = self._parts(range(len(points)), least=max(1 << 16, 16 * points.label_count))
        sizes = np.array([[len(part)] for part in parts])  # [part, label]
        if (labels := points.labels) is not None:
            count = partial(np.bincount, minlength=points.label_count)
            sizes = np.array(self._run([partial(count, labels[p.start : p.stop]) for p in parts]))
        stops = sizes.sum(axis=0).cumsum()
        places = stops - sizes[::-1].cumsum(axis=0)[::-1]
        ranges = np.column_stack([places[0], stops])
        # Float32 keys must not lose a distant model's detail, whatever its outliers.
        sample = np.sort(points.positions[:: 1 + len(points) // 32], axis=0)
        origin = sample[len(sample) // 2] * (not plan.settings.box[0])
        spread = np.median(np.abs(sample / 2 - sample[len(sample) // 2] / 2).max(axis=1))
        scale = c_double(2.0 ** -np.clip(np.frexp(spread)[1], -900, 900).item())

        def record(part: range, places: np.ndarray) -> None:
            self._kernels.make_records(
                byref(plan),
                _source(points.positions),
                pointer(labels),
                *_bounds(part),
                scale,
                *map(pointer, (origin, places, records)),
            )

        jobs += [partial(record, *job) for job in zip(parts, places, strict=True)]
        return ranges

    def _sort(self, records: np.ndarray, ranges: np.ndarray, block: int, finest: int) -> np.ndarray:
        order = np.empty(len(records), np.uint32)
        longest = min(max(len(records) // (2 * self._threads), 1 << 14), 1 << 20)
        abandoned = Event()

        def advance(some: np.ndarray) -> list[np.ndarray]:
            """Sorts some short ranges, or halves one long one. Returns what is left to do."""
            if abandoned.is_set():
                return []
            start, stop = some[0]
            if stop - start > longest:
                sizes = map(c_int64, (start, stop, block))
                middle = self._kernels.split_range(pointer(records), *sizes)
                return [np.array([[start, middle]]), np.array([[middle, stop]])]
            sizes = map(c_int64, (len(some), block, finest))
            self._kernels.sort_ranges(pointer(records), pointer(some), *sizes, pointer(order))
            return []

        is_long = ranges[:, 1] - ranges[:, 0] > longest
        short = ranges[~is_long]
        parts = self._parts(range(len(short)), 1 + len(short) * 4096 // (len(records) + 1), 4)
        left = [*ranges[is_long, None], *(short[part.start : part.stop] for part in parts)]
        halves: deque[Future] = deque()
        try:
            self._run([partial(self._see_through, advance, some, halves) for some in left])
            while halves:
                halves.popleft().result()
        finally:
            abandoned.set()  # after Ctrl-C, nothing more may start
        return order

    def _see_through(self, advance: Callable, some: np.ndarray, halves: deque[Future]) -> None:
        """Keeps one half of each split, and hands out the other without waiting for the caller."""
        while left := advance(some):
            some, other = left
            job = partial(self._see_through, advance, other, halves)
            halves.append(self._executor.submit(self._do, job))

    def _parts(self, whole: range, least: int, per_thread: int = 1) -> list[range]:
        """Few, since handing a job to a thread costs as much as sorting a thousand points."""
        size = max(min(-(-len(whole) // (per_thread * self._threads)), 1 << 21), least)
        return [whole[start : start + size] for start in range(0, len(whole), size)]

    def _run(self, jobs: Sequence[Callable]) -> list:
        return list((self._executor.map if len(jobs) > 1 else map)(self._do, jobs))

    def _do(self, job: Callable) -> Any:
        if self._stop.is_set():
            raise Interrupted("stopped before counting began")
        return job()


def _bounds(part: range) -> tuple[c_int64, c_int64]:
    return c_int64(part.start), c_int64(part.stop)


def _source(array: np.ndarray | None) -> Any:
    return byref(SOURCE() if array is None else SOURCE(array.ctypes.data, *array.strides))
