"""Work on long columns in pieces, on several threads, with no temporary of their length."""

import hashlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np

T = TypeVar("T")

# Stored hashes and seeded splits depend on this value: to change it is to change the format.
CHUNK_ROWS = 32_768


class Threads(ThreadPoolExecutor):
    """NumPy, hashlib and our C release the interpreter's lock, so threads do run together."""

    def __init__(self, count: int) -> None:
        super().__init__(count)
        self.count = count

    def each_chunk(self, work: Callable[[slice], T], rows: int, size: int = CHUNK_ROWS) -> list[T]:
        """The results in order; of several failures, the one in the earliest rows is raised."""
        chunks = [slice(start, min(start + size, rows)) for start in range(0, rows, size)]
        return [work(chunks[0])] if len(chunks) == 1 else list(self.map(work, chunks))

    def take(self, array: np.ndarray, order: np.ndarray) -> np.ndarray:
        """`array[order]`"""
        taken = np.empty((len(order), *array.shape[1:]), array.dtype)
        # Any mode but "raise" writes straight into the output.
        self.each_chunk(lambda rows: array.take(order[rows], 0, taken[rows], "clip"), len(order))
        return taken

    def digest(self, *columns: np.ndarray, dtype: str = "<f8") -> str:
        """A hash of the columns' values, whatever type and byte order hold them."""

        def digest_chunk(rows: slice) -> bytes:
            state = hashlib.sha256()
            for column in columns:
                state.update(np.ascontiguousarray(column[rows], dtype).data)
            return state.digest()

        return hashlib.sha256(b"".join(self.each_chunk(digest_chunk, len(columns[0])))).hexdigest()
