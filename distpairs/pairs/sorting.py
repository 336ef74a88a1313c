"""Makes an index's shard: its points grouped by label and weight, and sorted by space."""

from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate, pairwise
from threading import Event
from typing import Any

import numpy as np

from distpairs.base.errors import Interrupted
from distpairs.base.kernels import address, call
from distpairs.base.threads import ALONE, Threads
from distpairs.pairs.box import box_struct
from distpairs.pairs.index import BLOCK, LEAF, WEIGHT_BITS, Index, Shard, Sizes, laid_out
from distpairs.pairs.points import SHARED, PointSet

TWIG, CLASS_BITS, EXPONENTS, EXPONENT_BIAS = map(
    SHARED.constant, ["TWIG", "CLASS_BITS", "EXPONENTS", "EXPONENT_BIAS"]
)
NEXT_BLOCK = SHARED.struct("Block")
FEW_POINTS = 1 << 14  # to sort without threads
FEW_LEAVES = 2  # to gain nothing by sorting
UNWEIGHTED = np.array([1 - WEIGHT_BITS], np.int32)


@dataclass(frozen=True)
class Groups:
    """A set's points by label and class of weight. Blocks never mix either."""

    source: Any
    classes: np.ndarray | None  # of weights, by their binary exponent
    exponents: np.ndarray  # of each class's blocks
    parts: list[range]  # of the rows, for the threads
    sizes: np.ndarray  # [part, group]

    def exponents_of(self, rows: np.ndarray) -> np.ndarray:
        """Of the blocks that these points belong in."""
        groups = np.empty(len(rows), np.int64)
        call("find_groups", self.source, np.ascontiguousarray(rows, np.uint32), len(rows), groups)
        return self.exponents[groups % len(self.exponents)]


@dataclass(frozen=True)
class BlockPlan:
    """An index's blocks, before it is known which points each will have."""

    index: Index
    groups: list[Groups]  # of each set
    blocks: np.ndarray
    sizes: Sizes

    @property
    def exponents(self) -> range:
        return span_of([groups.exponents for groups in self.groups])

    def with_blocks(self, columns: dict[str, np.ndarray]) -> "BlockPlan":
        """Other blocks, by their size, set, label and exponent."""
        blocks = np.zeros(len(columns["size"]), BLOCK)
        for name, values in columns.items():
            blocks[name] = values
        blocks, sizes = laid_out(blocks, self.sizes)
        return replace(self, blocks=blocks, sizes=sizes)


def span_of(exponents: list[np.ndarray]) -> range:
    """From the lowest of any set's blocks to the highest."""
    every = [e for own in exponents for e in own.tolist()] or [0]
    return range(min(every), max(every) + 1)


def classes_of(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From the number of weights with each binary exponent: the class of each exponent, and the
    exponent of each class's blocks.

    Pairs within a class count fastest, so the bounds go where they part the fewest weights, and the
    fullest class comes first.
    """
    classes = np.zeros(EXPONENTS, np.int32)  # 0 stays in the first
    present = (np.flatnonzero(counts[1:]) + 1).tolist() or [EXPONENT_BIAS]
    weights = counts[present].tolist()

    def filled(top: int) -> dict[int, int]:
        members: dict[int, int] = {}
        for exponent, count in zip(present, weights, strict=True):
            own = exponent + (top - exponent) % CLASS_BITS
            members[own] = members.get(own, 0) + count
        return members

    choices = (filled(present[-1] + step) for step in range(CLASS_BITS))
    members = max(choices, key=lambda members: sum(n * n for n in members.values()))
    tops = sorted(members, key=members.__getitem__, reverse=True)
    for number, top in enumerate(tops):
        classes[max(top + 1 - CLASS_BITS, 1) : top + 1] = number
    return classes, np.array(tops, np.int32) + (1 - EXPONENT_BIAS - WEIGHT_BITS)


def fill_tables(shard: Shard, plan: BlockPlan) -> list[Any]:
    """Writes the blocks, less what their points decide, and the boxes, which it returns."""
    index, pieces = plan.index, shard.pieces
    boxes = list(map(box_struct, index.own_boxes)) or [box_struct(index.box)] * len(index.sets)
    pieces["boxes"].data[:] = b"".join(map(bytes, boxes))
    pieces["blocks"].data[:] = plan.blocks.tobytes()
    return boxes


class Sorter:
    """The C code does the work, and releases the GIL; this shares it out among threads.

    Only a CPU's kernel gains by the order within a leaf, so that is sorted only `for_cpu`.
    A job can outlive an interrupted call, so it must hold its arrays, and not just their addresses.
    """

    def __init__(
        self, threads: Threads | None = None, for_cpu: bool = True, stop: Event | None = None
    ) -> None:
        self._threads, self._finest = threads or ALONE, TWIG if for_cpu else LEAF
        self._stop = stop or Event()

    def plan_blocks(self, index: Index, classes: Sequence[Any] = ()) -> BlockPlan:
        """`classes` are those of each set's weights, where the sets are parts of larger ones."""
        groups = [
            self._group(*given)
            for given in zip(index.sets, classes or [None] * len(index.sets), strict=True)
        ]
        size, points = index.block_size, sum(map(len, index.sets))
        room = points // size + sum(min(g.sizes.shape[1], g.source.rows) for g in groups)
        blocks, following, count = np.empty(room, BLOCK), NEXT_BLOCK(), 0
        for own in groups:
            totals = own.sizes[0] if len(own.sizes) == 1 else own.sizes.sum(axis=0)
            arguments = own.source, totals, len(totals), own.exponents, size, following
            count += call("cut_blocks", *arguments, blocks[count:])
        sizes = points + LEAF, following.first_leaf, count, len(groups)
        return BlockPlan(
            index, groups, blocks[:count], Sizes(*sizes, index.weighted, index.attribute_words)
        )

    def fill(self, shard: Shard, plan: BlockPlan, order: np.ndarray | None = None) -> np.ndarray:
        """Returns each sorted point's row in its set. Given such an order, it follows that."""
        index, pieces, boxes = plan.index, shard.pieces, fill_tables(shard, plan)
        if order is None and plan.sizes.blocks == 1 and plan.sizes.leaves <= FEW_LEAVES:
            order = np.arange(plan.sizes.points - LEAF, dtype=np.uint32)
        elif order is None:
            order = np.empty(plan.sizes.points - LEAF, np.uint32)
            # The records borrow the room of the coordinates, which are written last.
            ranges = self._record(plan, boxes, pieces["xyz"])
            self._sort(pieces["xyz"], ranges, index.block_size, order)
        shard["xyz"][:, -LEAF:] = pieces["weights"][-8 * LEAF :] = 0

        firsts = plan.blocks["set"].searchsorted(range(len(index.sets) + 1)).tolist()
        self.run(
            [
                partial(call, "fill_blocks", shard.struct, own.source, order, part.start, part.stop)
                for own, ends in zip(plan.groups, pairwise(firsts), strict=True)
                for part in self.parts(range(*ends), least=32)
            ],
            threaded=len(order) > FEW_POINTS,
        )
        return order

    def sorted(self, index: Index) -> Shard:
        """For a count that stays in this process."""
        plan = self.plan_blocks(index)
        self.fill(shard := Shard(plan.sizes), plan)
        return shard

    def parts(self, whole: range, least: int, per_thread: int = 1) -> list[range]:
        """Few, since handing a job to a thread costs as much as sorting a thousand points."""
        size = max(min(-(-len(whole) // (per_thread * self._threads.count)), 1 << 21), least)
        return [whole[start : start + size] for start in range(0, len(whole), size)]

    def run(self, jobs: Sequence[Callable], threaded: bool = True) -> list:
        return self._threads.each(self._do, jobs) if threaded else list(map(self._do, jobs))

    def order(
        self, keys: np.ndarray, parts: Sequence[range], sizes: np.ndarray, shift: int = 0
    ) -> np.ndarray:
        """The stable order of `keys >> shift`, given how many of each key each part has."""
        totals, order = sizes.sum(axis=0), np.empty(len(keys), np.uint32)
        firsts = np.pad(totals.cumsum() - totals + sizes.cumsum(axis=0) - sizes, [(0, 0), (0, 8)])
        place = partial(call, "place_rows", keys, keys.itemsize, shift)
        self.run(
            [
                partial(place, p.start, p.stop, row, order)
                for p, row in zip(parts, firsts, strict=True)
            ]
        )
        return order

    def count_exponents(self, points: PointSet) -> np.ndarray:
        parts = self.parts(range(len(points)), least=1 << 16)
        return self._tally("count_exponents", points.as_struct(), parts, EXPONENTS).sum(axis=0)

    def _group(self, points: PointSet, classes: Any) -> Groups:
        source, table, exponents = points.as_struct(), None, UNWEIGHTED
        if points.weights is not None:
            table, exponents = classes or classes_of(self.count_exponents(points))
            source.arrays.append(table)
            source.classes, source.class_count = address(table), len(exponents)
        count = points.label_count * len(exponents)
        parts = self.parts(range(len(points)), least=max(1 << 16, 16 * count))
        if count == 1 and parts:
            return Groups(
                source, table, exponents, parts, np.array([[len(part)] for part in parts])
            )
        return Groups(
            source, table, exponents, parts, self._tally("count_groups", source, parts, count)
        )

    def _tally(self, function: str, source: Any, parts: list[range], size: int) -> np.ndarray:
        counts = np.zeros((len(parts), size + 8), np.int64)  # no two threads share a cache line
        rows = zip(parts, counts, strict=True)
        self.run(
            [partial(call, function, source, part.start, part.stop, row) for part, row in rows]
        )
        return counts[:, :size]

    def _record(self, plan: BlockPlan, boxes: list[Any], records: np.ndarray) -> np.ndarray:
        """Writes the records group by group, and returns the groups' ranges."""
        ranges, jobs = [], []
        starts = accumulate(map(len, plan.index.sets), initial=0)
        for own, box, start in zip(plan.groups, boxes, starts, strict=False):
            if own.sizes.shape == (1, 1):  # the same, in a tenth of the time
                places, bounds = [np.array([start])], np.array([[start, start + own.source.rows]])
            elif own.parts:
                stops = start + own.sizes.sum(axis=0).cumsum()
                firsts = stops - own.sizes[::-1].cumsum(axis=0)[::-1]
                bounds = np.column_stack([firsts[0], stops])
                places = list(np.pad(firsts, [(0, 0), (0, 8)]) if len(firsts) > 1 else firsts)
            else:
                continue
            ranges.append(bounds)
            for part, place in zip(own.parts, places, strict=True):
                jobs.append(
                    partial(
                        call, "make_records", own.source, box, part.start, part.stop, place, records
                    )
                )
        self.run(jobs, threaded=plan.sizes.points > FEW_POINTS)
        return ranges[0] if len(ranges) == 1 else np.concatenate([np.empty((0, 2), int), *ranges])

    def _sort(self, records: np.ndarray, ranges: np.ndarray, block: int, order: np.ndarray) -> None:
        longest = min(max(len(order) // (2 * self._threads.count), FEW_POINTS), 1 << 20)

        def sort(some: np.ndarray) -> None:
            call("sort_ranges", records, some, len(some), block, self._finest, order)

        if len(order) <= FEW_POINTS or self._threads.count == 1:
            return self._do(partial(sort, ranges))
        abandoned = Event()

        def advance(some: np.ndarray) -> list[np.ndarray]:
            """Sorts some short ranges, or halves one long one. Returns what is left to do."""
            if abandoned.is_set():
                return []
            start, stop = some[0]
            if stop - start > longest:
                middle = call("split_range", records, start, stop, block)
                return [np.array([[start, middle]]), np.array([[middle, stop]])]
            sort(some)
            return []

        is_long = ranges[:, 1] - ranges[:, 0] > longest
        short = ranges[~is_long]
        parts = self.parts(range(len(short)), 1 + len(short) * 4096 // (len(order) + 1), 4)
        left = [*ranges[is_long, None], *(short[part.start : part.stop] for part in parts)]
        halves: deque[Future] = deque()
        try:
            self.run([partial(self._see_through, advance, some, halves) for some in left])
            while halves:
                halves.popleft().result()
        finally:
            abandoned.set()  # after Ctrl-C, nothing more may start

    def _see_through(self, advance: Callable, some: np.ndarray, halves: deque[Future]) -> None:
        """Keeps one half of each split, and submits the other without waiting for the caller."""
        while left := advance(some):
            some, other = left
            job = partial(self._see_through, advance, other, halves)
            halves.append(self._threads.submit(self._do, job))

    def _do(self, job: Callable) -> Any:
        if self._stop.is_set():
            raise Interrupted("stopped before counting began")
        return job()
