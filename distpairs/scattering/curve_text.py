"""Text files of curves, as instruments write them: rows among titles, settings and remarks."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path

from distpairs.base.errors import InputError, warn
from distpairs.io.paths import open_text, reading, require_file, split_member
from distpairs.io.tables import Table, open_table

_NUMBER = re.compile(r"[-+−]?([.,]?\d.*|nan|inf(inity)?)", re.IGNORECASE)
_COMMENT = re.compile(r'[\s",;|]*(#|%|!|//|$)')
_UNDEFINED = re.compile(r"-?(1\.#(IND|QNAN)0*|nan\(ind\))")  # NaN, as Microsoft's C prints it
LEAST_ROWS = 3  # fewer lines of numbers, below words, are settings
MOST_SETTINGS = 10  # more such lines are a fault, for the table's reader to name


@contextmanager
def open_curve(path: Path) -> Iterator[tuple[Table, str]]:
    """The table, and all the text that stands around its rows."""
    file = split_member(path)[0]
    with reading(file):
        require_file(file)
        with open_text(file) as stream:
            start = stream.read(4096)
            is_text = "\0" not in start and not start.startswith("SIMPLE  =")  # as FITS does
            lines = (start + stream.read()).split("\n") if is_text else []
    mended = _without_remarks(path, lines)
    remarks = "\n".join(line for line in lines if not _cells(line))
    with open_table(path, "\n".join(mended) if is_text else None) as table:
        yield table, remarks


def _cells(line: str) -> list[str]:
    """Those of a line that may be a row: it starts with a number, and is not mostly words."""
    line = line.partition(" #")[0].replace('"', "")
    cells = re.split(r",?[\s;|]+,?", line.strip().strip(",;|"))
    if len(cells) == 1 or any(cell.count(",") > 1 for cell in cells):
        cells = re.split(r"[\s,]+", line.strip().strip(","))
    words = sum(cell[:1].isalpha() and not _NUMBER.fullmatch(cell) for cell in cells)
    return cells if _NUMBER.fullmatch(cells[0]) and 2 * words <= len(cells) else []


def _without_remarks(path: Path, lines: list[str]) -> list[str]:
    """Words between the rows, and all below them, become empty lines, which keeps the numbering."""
    lines = [_UNDEFINED.sub("nan", line.replace("\x1a", "")) for line in lines]  # DOS's last byte
    cells = {k: _cells(line) for k, line in enumerate(lines) if not _COMMENT.match(line)}
    runs = [list(run) for is_row, run in groupby(cells, lambda k: bool(cells[k])) if is_row]
    longest = max(runs, key=len, default=[])
    if len(longest) < 2:  # such as rows that start with a name
        return lines
    width = len(cells[longest[len(longest) // 2]])

    def rises(above: int, below: int) -> bool:
        return _number(cells[below][0]) > _number(cells[above][0])

    first, direction = longest, rises(longest[0], longest[-1])
    for run in (run for run in reversed(runs) if run < longest and len(cells[run[-1]]) == width):
        if len(run) >= LEAST_ROWS or rises(run[0], longest[0]) == direction:
            first = run
    header = max((k for k in cells if k < first[0]), default=None)

    rows = list(first)
    for run in (run for run in runs if run[0] > first[-1] and len(cells[run[0]]) == width):
        above = max(k for k in cells if k < run[0])
        is_joined = header is not None and lines[above] == lines[header]
        follows = all(not cells[k] for k in cells if rows[-1] < k < run[0])
        if follows and (is_joined or rises(rows[-1], run[0]) == direction):
            rows += run
        elif len(run) >= LEAST_ROWS:
            raise InputError(
                f"{path}, line {run[0] + 1}: a second curve seems to start below "
                f"{lines[above].strip()!r:.60}. Give it a file of its own or, if it is part of the "
                "first, start the lines of words with #"
            )

    end = _end_of(rows, cells, width)
    rows, settings = rows[:end], rows[end:]
    remarks = sorted({k for k in cells if k > rows[0]} - set(rows))
    # Settings such as "creator: almerge" close a file as a title opens it. Others may be rows.
    doubtful = [
        k
        for k in remarks
        if (k < rows[-1] and (header is None or lines[k] != lines[header]))
        or k in settings
        or (len(re.findall(r"(?<![^\s,;|])[-+]?\.?\d", lines[k])) > 1 and ":" not in lines[k])
    ]
    if doubtful:
        k, more = doubtful[0], f" and {len(doubtful) - 1} more" * (len(doubtful) > 1)
        warn(f"{path}: line {k + 1}{more} left out, as no row: {lines[k].strip()!r:.60}")
    for k in remarks:
        lines[k] = ""
    return lines


def _end_of(rows: list[int], cells: dict[int, list[str]], width: int) -> int:
    """Settings below a curve may start with a number, but do not go on as its first column does."""

    def numbers(k: int) -> int:
        return sum(not math.isnan(_number(cell)) for cell in cells[k])

    def is_whole(k: int) -> bool:
        return len(cells[k]) == width and numbers(k) >= numbers(rows[len(rows) // 2])

    for place in range(max(len(rows) - MOST_SETTINGS, LEAST_ROWS), len(rows)):
        first, last, own = (_number(cells[rows[k]][0]) for k in (0, place - 1, place))
        goes_on = abs(own - last) <= abs(last - first)
        steps = rows[place] - rows[place - 1], rows[place - 1] - rows[place - 2]
        is_set_apart = steps[0] > steps[1] and len(rows) - place < LEAST_ROWS
        ends_here = is_set_apart or not any(map(is_whole, rows[place:]))
        if ends_here and not goes_on and not math.isnan(first + last):
            return place
    return len(rows)


def _number(cell: str) -> float:
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return math.nan
