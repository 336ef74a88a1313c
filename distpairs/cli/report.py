"""Summaries and tables, as plain text."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from distpairs.jobs.progress import in_bytes
from distpairs.jobs.result import Result, display_of

MOST_RANKS = 32  # beyond this, a summary has a row for each kind of device
MOST_NOTES = 20
USAGE = ("peak_bytes", "network_bytes")
SUMMED = ("share", "rate", *USAGE)


def print_table(rows: Iterable[Sequence[Any]], right: Iterable[int] = ()) -> None:
    """Print rows in aligned columns; those listed in `right` are flush right."""
    cells = [[*map(_printable, row)] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    formats = [f"{'>' if k in right else '<'}{width}" for k, width in enumerate(widths)]
    for row in cells:
        print("  ".join(map(format, row, formats)).rstrip())


def _printable(cell: Any) -> str:
    """A label or a name may hold what a terminal would obey."""
    return re.sub(r"[\0-\x1f\x7f-\x9f]", lambda found: repr(found[0])[1:-1], str(cell))


def print_summary(result: Result, *, whole: bool = False) -> None:
    lines = display_of(result, "summary")(result)
    if "seconds" in result.timings:
        phases = result.timings.get("phases", {}).items()
        split = ", ".join(f"{name} {seconds:.2f}" for name, seconds in phases if seconds >= 0.005)
        lines["time"] = f"{result.timings['seconds']:.2f} s" + (f" ({split})" if split else "")
    print_table(lines.items())
    shown = result.notes if whole else result.notes[:MOST_NOTES]
    for note in shown:
        print(f"note: {_printable(note)}")
    if more := len(result.notes) - len(shown):
        print(f"note: and {more:,} more, which `distpairs show` lists")
    if result.ranks:
        print()
        few = whole or len(result.ranks) <= MOST_RANKS
        _print_ranks(result.ranks if few else _by_device(result.ranks))


def _print_ranks(ranks: list[dict[str, Any]]) -> None:
    columns: dict[str, tuple[str, Callable[[Any], str]]] = {
        "rank": ("rank", str),
        "host": ("host", str),
        "device": ("device", str),
        "share": ("share", "{:.1%}".format),
        "busy_seconds": ("busy", "{:.2f} s".format),
        "rate": ("Gpairs/s", lambda rate: f"{rate / 1e9:,.3f}"),
        "peak_bytes": ("memory", in_bytes),
        "network_bytes": ("received", in_bytes),
    }
    shown = [key for key in columns if key in ranks[0]]
    shown = [key for key in shown if key not in USAGE or any(rank[key] for rank in ranks)]
    rows = [[columns[key][1](rank[key]) for key in shown] for rank in ranks]
    print_table([[columns[key][0] for key in shown], *rows], right=(0, *range(3, len(shown))))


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
        | {key: sum(rank[key] for rank in group) for key in SUMMED if key in group[0]}
        for kind, group in groups.items()
    ]
