"""How a line of text divides into cells, and how a cell spells a number."""

import csv
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

_HASH = r"#(?!N/A|NUM!|REF!|DIV/0!|VALUE!|NAME\?)"  # not a spreadsheet's error cell
COMMENT = rf"(?:{_HASH}|%|!|//)"
TRAILING_COMMENT = re.compile(rf'\s{_HASH}(?:\s[^"]*|[^",;|\t]*)$')
MISSING = frozenset(["", "na", "n/a", "#n/a", "null", "none", "-", "--"])
SWAP_MARKS = str.maketrans(",.", ".,")

_NUMBER = re.compile(r"[+-]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:[ed][+-]?\d+)?|nan|inf|infinity)", re.A)
# 1/nm is a unit, and (1.5) is how a spreadsheet may show a negative number.
_VALUE = re.compile(r"(?!1/\D+$)[-+−]?([.,]?\d|(nan|inf|infinity)$)|\(\d+[.,]\d+\)", re.I)
_QUOTED = re.compile(r'"[^"]*"')
_WORD = re.compile(r'"((?:[^"]|"")*)"(?!\S)|(\S+)')
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+")


@dataclass(frozen=True)
class Dialect:
    separator: str | None = None  # None for any run of blanks
    decimal_comma: bool = False

    def split(self, line: str) -> list[str]:
        line = TRAILING_COMMENT.sub("", line) if "#" in line else line
        if '"' not in line:
            return [cell.strip() for cell in line.split(self.separator)]
        if self.separator is None:
            return [bare or quoted.replace('""', '"') for quoted, bare in _WORD.findall(line)]
        cells = line.split(self.separator)  # where a quote is left open, it stays in its cell
        if line.count('"') % 2 == 0 and len(line) < csv.field_size_limit():
            cells = next(csv.reader([line], delimiter=self.separator, skipinitialspace=True))
        return [cell.strip() for cell in cells]

    def number(self, cell: str) -> float | None:
        """NaN for a cell that says it is missing, and None for one that is no number."""
        cell = cell.lower().replace("−", "-")
        if cell in MISSING:
            return math.nan
        if self.decimal_comma:
            cell = cell.translate(SWAP_MARKS)
        return float(cell.replace("d", "e")) if _NUMBER.fullmatch(cell) else None

    def is_number(self, cell: str) -> bool:
        return cell.lower() not in MISSING and self.number(cell) is not None


def is_value(cell: str) -> bool:
    """Whether a cell starts as a number does, as a date or a sexagesimal angle does too."""
    return _VALUE.match(cell) is not None


def find_dialect(lines: Sequence[str]) -> Dialect:
    """The dialect of most of these lines, none of which is empty or a comment."""
    bare = [_QUOTED.sub("0", TRAILING_COMMENT.sub("", line)) for line in lines]
    rows = [line for line in bare if re.search(r"(^|[\s,;|])[-+−]?[.,]?\d", line)] or bare
    rows = rows[len(rows) // 2 :]  # a title may have numbers too
    separator = next((mark for mark in ";|\t," if _separates(mark, rows, bare)), None)
    cells = [cell for line in lines for cell in Dialect(separator).split(line)]
    commas = [cell for cell in cells if "," in cell and _WITH_COMMAS.is_number(cell)]
    points = [cell for cell in cells if "." in cell and Dialect().is_number(cell)]
    # 1,234 alone could be either. Semicolons, though, are what goes with decimal commas.
    certain = separator == ";" or not all(map(_THOUSANDS.fullmatch, commas))
    return Dialect(separator, certain and len(commas) > len(points))


_WITH_COMMAS = Dialect(decimal_comma=True)


def _separates(mark: str, rows: Sequence[str], lines: Sequence[str]) -> bool:
    if 2 * sum(mark in row for row in rows) <= len(rows):
        return False
    if mark == ",":  # not in 1,5 2,5
        return not all(_only_decimal_commas(row.split()) for row in rows if "," in row)
    if mark == "\t":  # not where tabs only pad or align, unless a header has the same tabs
        cells = [[cell.strip() for cell in row.split("\t")] for row in rows]
        if any(cell.endswith(",") for row in cells for cell in row):
            return False
        headers = [line for line in lines if not any(map(is_value, line.split()))]
        if any(len(line.split("\t")) == len(cells[-1]) > 1 for line in headers):
            return len({len(row) for row in cells}) == 1 or not _aligned(rows)
        return not _aligned(rows)
    return True


def _only_decimal_commas(words: list[str]) -> bool:
    spelled = (re.fullmatch(r"[-+−]?\d[\d.,:]*\d([eE][-+]?\d+)?", w) for w in words if "," in w)
    return len(words) > 1 and all(spelled) and all(word.count(",") < 2 for word in words)


def _aligned(rows: Sequence[str]) -> bool:
    """Whether the rows have equally many words, so that any blanks will do as the separator."""
    return len({len(row.split()) for row in rows}) == 1
