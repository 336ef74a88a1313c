"""Work on long columns. Ranks share out the rows in rank order, and threads take them in chunks."""

import hashlib
from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate
from typing import TypeVar

import numpy as np
from numpy.typing import DTypeLike

from distpairs.base.threads import Threads
from distpairs.mpi.world import World

T = TypeVar("T")

# Stored hashes and seeded splits depend on this value: to change it is to change the format.
CHUNK_ROWS = 32_768


class Team(Threads):
    """Methods that speak of all ranks are collective. Their values do not depend on the ranks."""

    def __init__(self, threads: int, world: World | None = None) -> None:
        super().__init__(threads, "team")
        self.world = world or World()

    def each_chunk(self, work: Callable[[slice], T], rows: int, size: int = 0) -> list[T]:
        """The results in order; of several failures, the one in the earliest rows is raised."""
        # With short chunks, many threads would mostly wait for the interpreter's lock.
        size = size or min(max(rows // (4 * self.count), CHUNK_ROWS), self.count * CHUNK_ROWS)
        chunks = [slice(start, min(start + size, rows)) for start in range(0, rows, size)]
        return self.each(work, chunks)

    def take(self, array: np.ndarray, order: np.ndarray) -> np.ndarray:
        """`array[order]`"""
        taken = np.empty((len(order), *array.shape[1:]), array.dtype)
        # Any mode but "raise" writes straight into the output.
        self.each_chunk(lambda rows: array.take(order[rows], 0, taken[rows], "clip"), len(order))
        return taken

    def own_rows(self, count: int) -> tuple[range, int]:
        """Where this rank's `count` rows lie among those of all ranks, and the number of those."""
        counts = self.world.meet(count)
        first = sum(counts[: self.world.rank])
        return range(first, first + count), sum(counts)

    def concatenate(self, columns: Sequence[np.ndarray]) -> np.ndarray:
        whole = np.empty((sum(map(len, columns)), *columns[0].shape[1:]), columns[0].dtype)
        places = np.split(whole, np.cumsum([*map(len, columns[:-1])], dtype=int))
        for place, column in zip(places, columns, strict=True):
            self.each_chunk(partial(_copy_rows, place, column), len(column))
        return whole

    def rows_at(self, column: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """`column[rows]`, for the column of all ranks."""
        return self.rows_of([column], rows)[0]

    def rows_of(self, columns: Sequence[np.ndarray], rows: np.ndarray) -> list[np.ndarray]:
        if self.world.size == 1:
            return [column.take(rows, axis=0) for column in columns]
        own, _ = self.own_rows(len(columns[0]))
        places = np.flatnonzero((rows >= own.start) & (rows < own.stop))
        found = [np.empty((len(rows), *column.shape[1:]), column.dtype) for column in columns]
        for theirs, *sent in self.world.meet(
            [places, *(c[rows[places] - own.start] for c in columns)]
        ):
            for column, values in zip(found, sent, strict=True):
                column[theirs] = values
        return found

    def joined(self, columns: Sequence[np.ndarray]) -> np.ndarray:
        """This rank's even share of `concatenate(columns)`, for the columns of all ranks."""
        ranges, sizes = zip(*(self.own_rows(len(column)) for column in columns), strict=True)
        bounds = np.arange(self.world.size + 1) * sum(sizes) // self.world.size
        parts = []
        for column, own, first in zip(columns, ranges, accumulate(sizes, initial=0), strict=False):
            counts = np.diff((bounds - first).clip(own.start, own.stop))
            parts.append(self.world.exchange(column, counts.tolist()))
        return self.concatenate(parts)

    def total(self, work: Callable[..., np.ndarray], *columns: np.ndarray, size: int) -> np.ndarray:
        """The sum of `work(*columns)`, [quantity, place], over the chunks of the rows of all ranks.

        They are added as whole numbers, to 96 bits below the greatest, and so in any order.
        """
        none = work(*(column[:0] for column in columns))
        left, total = np.array([none, *self._own_chunks(work, columns, size)]), np.zeros(none.shape)
        greatest = np.max(self.world.meet(np.abs(left).max(axis=(0, 2))), axis=0)
        for bits in 32, 64, 96:
            exponents = np.frexp(greatest)[1][:, None] - bits
            digits = np.rint(np.ldexp(left, -exponents))
            left -= np.ldexp(digits, exponents)
            total += np.ldexp(self.world.sum(digits.sum(axis=0)), exponents)
        return total

    def over_all_ranks(
        self, work: Callable[..., T], *columns: np.ndarray, size: int = CHUNK_ROWS
    ) -> list[T]:
        """`work(*columns)` for each chunk of the rows of all ranks, on the rank where it starts."""
        return [
            one for own in self.world.meet(self._own_chunks(work, columns, size)) for one in own
        ]

    def _own_chunks(
        self, work: Callable[..., T], columns: Sequence[np.ndarray], size: int
    ) -> list[T]:
        world = self.world
        starts = np.cumsum([0, *world.meet(len(columns[0]))])
        head = min(-int(starts[world.rank]) % size, len(columns[0]))
        sent: list[list[np.ndarray]] = [[] for _ in range(world.size)]
        if head:
            holder = starts.searchsorted(starts[world.rank] // size * size, "right") - 1
            sent[holder] = [column[:head] for column in columns]
        tails, rest = list(filter(None, world.alltoall(sent))), len(columns[0]) - head

        def whole(rows: slice) -> T:
            chunk = [column[head:][rows] for column in columns]
            if tails and rows.stop == rest:
                chunk = list(map(np.concatenate, zip(chunk, *tails, strict=True)))
            return work(*chunk)

        return self.each_chunk(whole, rest, size)

    def digest(self, *columns: np.ndarray, dtype: DTypeLike = "<f8") -> str:
        """A hash of the values on all ranks, whatever type and byte order hold them."""

        def digest_chunk(*chunks: np.ndarray) -> bytes:
            state = hashlib.sha256()
            for chunk in chunks:
                state.update(np.ascontiguousarray(chunk, dtype).data)
            return state.digest()

        return hashlib.sha256(b"".join(self.over_all_ranks(digest_chunk, *columns))).hexdigest()


def _copy_rows(place: np.ndarray, column: np.ndarray, rows: slice) -> None:
    place[rows] = column[rows]
