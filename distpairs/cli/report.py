"""Summaries and tables, as plain text and as CSV."""

from __future__ import annotations

import csv
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from distpairs.cli.command import JobCommand
from distpairs.files.paths import replacing
from distpairs.files.results import Result
from distpairs.lazy import np

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

MOST_RANKS = 32  # beyond this, a summary has a row for each kind of device


def print_table(rows: Iterable[Sequence[Any]], right: Iterable[int] = ()) -> None:
    """Print rows in aligned columns; those listed in `right` are flush right."""
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    formats = [f"{'>' if k in right else '<'}{width}" for k, width in enumerate(widths)]
    for row in cells:
        print("  ".join(map(format, row, formats)).rstrip())


def print_summary(result: Result, command: JobCommand | None, *, every_rank: bool = False) -> None:
    lines = dict(command.summary(result) if command else result.attributes)
    if "seconds" in result.timings:
        phases = result.timings.get("phases", {}).items()
        split = ", ".join(f"{name} {seconds:.2f}" for name, seconds in phases if seconds >= 0.005)
        lines["time"] = f"{result.timings['seconds']:.2f} s" + (f" ({split})" if split else "")
    print_table(lines.items())
    if result.ranks:
        print()
        few = every_rank or len(result.ranks) <= MOST_RANKS
        _print_ranks(result.ranks if few else _by_device(result.ranks))


def write_csv(path: Path, columns: Mapping[str, ArrayLike]) -> None:
    """Write columns of equal length, with numbers that read back exactly. "-" is the terminal."""
    if path == Path("-"):
        return _write_rows(sys.stdout, columns)
    with replacing(path) as temporary, temporary.open("w", encoding="utf-8") as stream:
        return _write_rows(stream, columns)


def _write_rows(stream: TextIO, columns: Mapping[str, ArrayLike]) -> None:
    writer = csv.writer(stream, lineterminator="\n")
    writer.writerow(map(_inert, columns))
    rows = zip(*(np.asarray(values).tolist() for values in columns.values()), strict=True)
    writer.writerows(map(_inert, row) for row in rows)


def _inert(cell: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if formula else cell


def _print_ranks(ranks: list[dict[str, Any]]) -> None:
    columns: dict[str, tuple[str, Callable[[Any], str]]] = {
        "rank": ("rank", str),
        "host": ("host", str),
        "device": ("device", str),
        "share": ("share", "{:.1%}".format),
        "busy_seconds": ("busy", "{:.2f} s".format),
        "rate": ("Gpairs/s", lambda rate: f"{rate / 1e9:,.3f}"),
    }
    shown = [key for key in columns if key in ranks[0]]
    rows = [[columns[key][1](rank[key]) for key in shown] for rank in ranks]
    print_table([[columns[key][0] for key in shown], *rows], right=(0, 3, 4, 5))


def _by_device(ranks: list[dict[str, Any]]) -> list[dict[str, Any]]:
    groups: dict[str, list[dict[str, Any]]] = {}
    for rank in ranks:
        groups.setdefault(rank["kind"], []).append(rank)
    return [
        {
            "rank": f"{len(group)} of them",
            "host": f"{len({rank['host'] for rank in group})} of them",
            "device": kind,
            "busy_seconds": max(rank["busy_seconds"] for rank in group),
        }
        | {key: sum(rank[key] for rank in group) for key in ("share", "rate") if key in group[0]}
        for kind, group in groups.items()
    ]
