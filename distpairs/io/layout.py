"""Finds the title, the header and the first row of a text table, from its first lines."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from distpairs.io.cells import COMMENT, MISSING, Dialect, find_dialect, is_value

NOT_A_ROW = rf'[^\S\n]*"?{COMMENT}|(?:[^\S\n]|[,;|]|"")*$|[-=+|: \t]{{3,}}$|sep=.$'
_NOT_A_ROW = re.compile(NOT_A_ROW)
_UNIT = re.compile(
    r"[(\[].*[)\]]|deg(rees?)?|rad(ians?)?|arc(min|sec)|mas|mag|[hd]:m:s|[km]pc(/h)?"
    r"|hour(s|angle)?|(1/)?(å|a|angstroms?|[ncµu]?m)(\^?-1)?|a\.u\.|counts|-*",
    re.I,
)
_TYPE = re.compile(r"double|float|real|int(eger)?|long|char|date|null")
_MANTID_HEADER = re.compile(r"# X\W+Y\W+E\b")


def is_row(line: str) -> bool:
    """False for a comment, a rule, and a line of nothing but separators."""
    return _NOT_A_ROW.match(line) is None


@dataclass(frozen=True)
class Layout:
    dialect: Dialect
    start: int  # the lines above the first row
    names: list[str]  # as many as a row has cells
    units: list[str]
    numeric: list[int]


def find_layout(lines: Sequence[str], count_rows: Callable[[], int]) -> Layout:
    """`lines` start the file, and hold a row. `count_rows` counts those that `is_row` in it all."""
    places = [k for k, line in enumerate(lines) if is_row(line)]
    if _MANTID_HEADER.match(lines[0]) and places[1:] and lines[places[0]].strip().isdecimal():
        del places[0]  # the number of the spectrum
    dialect = find_dialect([lines[k] for k in places])
    rows = [dialect.split(lines[k]) for k in places]
    shape = _Shape(rows, dialect)
    first = _first_row(rows, shape, count_rows)
    start = places[first] if first < len(rows) else len(lines)
    above = lines[:start]
    names, units = _ipac_header(above, shape) or _header(above, shape, rows[first:])
    return Layout(dialect, start, names, units, shape.numeric)


class _Shape:
    """What most rows look like."""

    def __init__(self, rows: list[list[str]], dialect: Dialect) -> None:
        self.dialect = dialect
        votes: Counter[int] = Counter()
        for row in reversed(rows):
            votes[len(row)] += any(map(is_value, row))
        self.width = votes.most_common(1)[0][0]
        body = [row for row in rows if len(row) == self.width and any(map(is_value, row))]
        columns = [
            [row[k] for row in body if row[k].lower() not in MISSING] for k in range(self.width)
        ]
        self.filled = max((k + 1 for k, cells in enumerate(columns) if cells), default=self.width)
        self.valued = [k for k, cells in enumerate(columns) if _mostly(is_value, cells)]
        self.numeric = [k for k, cells in enumerate(columns) if _mostly(_any_number, cells)]

    def fits(self, row: list[str]) -> bool:
        if not self.filled <= len(row) <= self.width or not self.valued:
            return False
        cells = [row[k] for k in self.valued if row[k].lower() not in MISSING]
        return bool(cells) and all(map(is_value, cells))

    def nearly_fits(self, row: list[str]) -> bool:
        """Whether this may be a row with a fault, which must not pass for a title."""
        if row[-1].startswith('"'):  # a quoted cell that runs on into the next line
            return True
        if self.lacks_values(row):
            return True
        numbers = sum(map(_any_number, row))
        if len(row) == self.width:
            return 2 * numbers >= max(len(self.numeric), 1)
        words = [word for cell in row for word in re.split(r"[\s,;|]+", cell) if word]
        numeric, most = list(map(_any_number, words)), max(len(self.numeric) - 1, 2)
        if 2 * sum(numeric) > len(words):
            return True
        return sum(numeric) >= most and (numeric[0] or all(numeric[-most:]))

    def lacks_values(self, row: list[str]) -> bool:
        """Whether a row says n/a or #DIV/0! wherever the others have values."""
        cells = [row[k] for k in self.valued] if len(row) == self.width else []
        absent = all(cell.lower() in MISSING or cell.startswith("#") for cell in cells)
        return absent and any(cell.strip("-") for cell in cells)  # dashes may stand for units

    def heads(self, row: list[str]) -> bool:
        named = [k for k, cell in enumerate(row) if cell]
        return (
            self.filled <= len(row)
            and 2 * len(named) >= self.filled
            and (named[-1] < self.width)
            and not any(_any_number(row[k]) for k in self.valued)
            and not self.lacks_values(row)
        )


def _first_row(rows: list[list[str]], shape: _Shape, count_rows: Callable[[], int]) -> int:
    fitting = next((k for k, row in enumerate(rows) if shape.fits(row)), len(rows))
    header = max((k for k in range(fitting) if shape.heads(rows[k])), default=-1)
    doubtful = [k for k in range(header + 1, fitting) if shape.nearly_fits(rows[k])]
    # An instrument's settings: more values than a row has, under their names and above more words.
    words = set(range(header + 1, fitting)) - set(doubtful)
    doubtful = [k for k in doubtful if len(rows[k]) <= shape.width or not {k - 1, k + 1} <= words]
    if shape.width == 1 and 0 <= header == fitting - 2 and any(map(is_value, rows[fitting - 1])):
        doubtful.append(fitting - 1)  # such as "about 0.5", which has no other cell to vouch for it
    if not doubtful:
        return fitting
    # Instruments write numbers above a table. That is believed where one counts the rows below.
    total = count_rows()
    for stated in (int(rows[k][0]) for k in doubtful if rows[k][0].isdecimal()):
        first = total - stated
        if fitting <= first < len(rows) and not shape.fits(rows[first - 1]):
            return first
    return doubtful[0]


def _ipac_header(above: Sequence[str], shape: _Shape) -> tuple[list[str], list[str]] | None:
    """Lines of names, types and units between bars, over rows that have no bars."""
    barred = [line for line in above if line.startswith("|")]
    lines = [[cell.strip(" -") for cell in line.split("|")[1:-1]] for line in barred]
    lines = [cells for cells in lines if len(cells) == shape.width]
    if shape.dialect.separator or not lines or not all(lines[0]):
        return None
    return lines[0], lines[2] if lines[2:] else []


def _header(
    above: Sequence[str], shape: _Shape, rows: list[list[str]]
) -> tuple[list[str], list[str]]:
    """Names and units. A comment may be the header, as NumPy writes it, if no other line is."""
    lines = [line for line in above if is_row(line)]
    lines = [re.sub(rf"^\s*{COMMENT}+", "", line) for line in above if not is_row(line)] + lines
    numbered = [row[0] for row in rows[:2]] in (["0", "1"], ["1", "2"])
    units: list[str] = []
    for line in filter(is_row, reversed(lines)):
        loose = re.findall(r"[^\s,;|(\[]+(?:\s*[(\[][^)\]]*[)\]])?", line.replace('"', ""))
        if all(map(_TYPE.fullmatch, loose)):
            continue
        spellings = [shape.dialect.split(line), loose]
        if shape.dialect.separator is None:
            spellings.reverse()
        if numbered:  # R gives no name to its column of row numbers
            spellings.append(["", *shape.dialect.split(line)])
        for cells in spellings:
            padded = (cells + [""] * shape.width)[: shape.width]
            aligned = shape.heads(cells) or len(cells) == shape.width
            if aligned and not units and all(map(_UNIT.fullmatch, padded)):
                units = [cell.strip("()[]").lstrip("-") for cell in padded]
                break
            if shape.heads(cells):
                return padded, units
    return [""] * shape.width, units


def _any_number(cell: str) -> bool:
    return Dialect().is_number(cell.replace(",", ".", 1))


def _mostly(test: Callable[[str], bool], cells: list[str]) -> bool:
    return bool(cells) and 2 * sum(map(test, cells)) >= len(cells)
