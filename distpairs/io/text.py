"""Tables in text files. NumPy parses regular stretches; others are read cell by cell."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np

from distpairs.base.errors import InputError, warn
from distpairs.io.cells import SWAP_MARKS, is_value
from distpairs.io.columns import Block, Table, cut
from distpairs.io.layout import NOT_A_ROW, find_layout, is_row
from distpairs.io.paths import open_text, require_text

SAMPLE_ROWS = 200
BLOCK_CHARACTERS = 1 << 18
_TOTAL = re.compile(r"((grand )?totals?|sum):?", re.I)
_IRREGULAR = re.compile(rf"\n(?![-+]?\d)(?:{NOT_A_ROW})", re.M)


class TextTable(Table):
    def __init__(self, path: Path) -> None:
        self._path = path
        sample = self._sample()
        self._layout = layout = find_layout(sample, self._count_rows)
        super().__init__(str(path), layout.names, layout.numeric, layout.units)
        self.preamble = sample[: layout.start]
        self._longest = max(len(line.encode()) for line in sample)
        self._said: set[str] = set()  # shared with its parts

    def _length(self, column: int) -> int:
        return self._path.stat().st_size // (self._longest + 2)

    def _sample(self) -> list[str]:
        lines, rows = [], 0
        with open_text(self._path) as stream:
            while rows < SAMPLE_ROWS and (line := stream.readline()):
                require_text(self._path, line)
                lines.append(line.rstrip("\n"))
                rows += is_row(lines[-1]) and any(map(str.isdigit, line))
        if not any(map(is_row, lines)):
            raise InputError(f"{self._path} is empty: it has no rows")
        return lines

    def _count_rows(self) -> int:
        with open_text(self._path) as stream:
            return sum(map(is_row, stream))

    def _stretches(self) -> Iterator[tuple[int, str]]:
        """Whole lines from the first row on, with the number of the first of them."""
        with open_text(self._path) as stream:
            number = 1 + sum(1 for _ in islice(stream, self._layout.start))
            while stretch := stream.read(BLOCK_CHARACTERS) + stream.readline():
                yield number, stretch.removesuffix("\n")
                number += stretch.count("\n")

    def _blocks(self, columns: Sequence[int], text: bool) -> Iterator[Block]:
        return cut(self._parse(columns, text), self._rows)

    def _parse(self, columns: Sequence[int], text: bool) -> Iterator[Block]:
        footer: list[tuple[int, str]] = []
        last = ""
        for number, stretch in self._stretches():
            last = next(filter(is_row, reversed(stretch.rsplit("\n", 10)[-10:])), last)
            block = None if footer else self._parse_at_once(stretch, columns, text)
            if block is None:
                rows = [
                    [cells[k] if text else self._number(cells[k], line, k) for k in columns]
                    for line, cells in self._cells(number, stretch, footer)
                ]
                block = list(np.array(rows, str if text else float).reshape(-1, len(columns)).T)
            yield block
        if not footer and any(map(_TOTAL.fullmatch, self._layout.dialect.split(last))):
            raise InputError(f"{self.source}: {last!r:.60} looks like a row of totals; remove it")
        if footer and not self._said:
            self._said.add("footer")
            message = f"{self.source}: left out the text from line {footer[0][0]} to the end"
            warn(f"{message}: {footer[0][1]!r:.60}")

    def _parse_at_once(
        self, stretch: str, columns: Sequence[int], text: bool
    ) -> list[np.ndarray] | None:
        """None unless every row is plain and whole."""
        dialect = self._layout.dialect
        if dialect.decimal_comma and not text:
            if dialect.separator == ",":
                return None
            stretch = stretch.translate(SWAP_MARKS)
        lines = stretch.split("\n")
        if _IRREGULAR.search(f"\n{stretch}"):
            lines = list(filter(is_row, lines))
        if not lines or ("#" in stretch and any("#" in line for line in lines)):
            return None
        kinds = dict.fromkeys(columns, "O" if text else "f8")
        if text:  # a header that comes again must not pass for a row
            if '"' in stretch or not (others := set(self.numeric) - set(columns)):
                return None
            kinds[min(others)] = "f8"
        record = np.dtype([(str(k), kinds.get(k, "U1")) for k in range(len(self.names))])
        try:
            rows = np.loadtxt(
                lines, record, comments=None, delimiter=dialect.separator, quotechar='"', ndmin=1
            )
        except ValueError:
            return None
        if len(rows) != len(lines):  # an open quote swallowed some
            return None
        return [rows[str(k)].astype(str) if text else rows[str(k)] for k in columns]

    def _cells(
        self, first: int, stretch: str, footer: list[tuple[int, str]]
    ) -> Iterator[tuple[int, list[str]]]:
        """Each row's line and cells. Lines of words gather in `footer`, and no row may follow."""
        width = len(self.names)
        for number, line in enumerate(stretch.split("\n"), first):
            if not is_row(line):
                continue
            cells = self._layout.dialect.split(line)
            if cells == self.names:  # files were joined, each with its header
                continue
            if self._is_prose(cells):
                footer.append((number, line))
                continue
            if footer:
                number, line = footer[0]
            elif len(cells) >= width and not any(cells[width:]):
                yield number, cells
                continue
            raise InputError(
                f"{self.source}, line {number}: {line.strip()!r:.80} is not a row of {width} cells "
                "like the others. Mend it, or start it with # if it is no row"
            )

    def _is_prose(self, cells: list[str]) -> bool:
        starts_with_word = 0 in self.numeric and self._layout.dialect.number(cells[0]) is None
        if len(cells) == len(self.names):
            return starts_with_word and len(cells) > 1 and not any(cells[1:])
        return (starts_with_word and not is_value(cells[0])) or not any(map(is_value, cells))

    def _number(self, cell: str, line: int, column: int) -> float:
        value = self._layout.dialect.number(cell)
        if value is None:
            hint = ""
            if re.fullmatch(r"[-+]?[\d.,' ]+", cell):
                hint = ". Write all numbers with one decimal mark, best a point, and no grouping"
            raise InputError(
                f"{self.source}, line {line}, column {self.names[column] or column + 1}: "
                f"{cell!r:.60} is not a number{hint}"
            )
        return value

    def _place(self, row: int) -> str:
        rows = (found for start in self._stretches() for found in self._cells(*start, []))
        return f"line {next(islice(rows, row, None))[0]}"
