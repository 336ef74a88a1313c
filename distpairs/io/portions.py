"""Which rows of a list of tables each rank reads. In rank order, they are all the rows in order."""

import sys
from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

from distpairs.io.columns import Table
from distpairs.io.paths import split_member
from distpairs.io.text import TextTable


class Portion(NamedTuple):
    """`run` out of `whole`, in any measure."""

    run: range = range(1)
    whole: int = 1
    reads_text: bool = True  # whose rows cannot be found without reading it, so one rank has all

    def of(self, table: Table, column: int) -> Table:
        if isinstance(table, TextTable):
            return table if self.reads_text else table.part(0, 0)
        rows = table.rows(column)
        start, stop = (rows * end // self.whole for end in (self.run.start, self.run.stop))
        # The last reads on, and so finds a column that is longer than the rest.
        return table.part(start, sys.maxsize if self.whole - 1 in self.run else stop)


ALL_ROWS = Portion()


def portions(files: Sequence[object], turn: int, rank: int, ranks: int) -> list[Portion]:
    """Ranks take equal runs of the bytes. A lone file of text goes to each rank in its `turn`."""
    sizes = [(1 + file_bytes(file)) * ranks for file in files]
    each, found = sum(sizes) // ranks, []
    for size, stop in zip(sizes, accumulate(sizes), strict=True):
        ends = (min(max(each * (rank + k) - (stop - size), 0), size) for k in (0, 1))
        reader = (stop - (size + 1) // 2) // each if files[1:] else turn % ranks
        found.append(Portion(range(*ends), size, reader == rank))
    return found


def file_bytes(origin: object) -> int:
    """0 for what is no file that this rank can see."""
    file = split_member(origin)[0] if isinstance(origin, Path) else None
    return file.stat().st_size if file and file.is_file() else 0
