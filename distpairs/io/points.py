"""Points in space, from a table."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from distpairs.base.errors import InputError, warn
from distpairs.base.host import require_memory
from distpairs.base.units import DEGREES, require_one_length, short_unit
from distpairs.io.columns import plain_name
from distpairs.io.portions import ALL_ROWS, Portion
from distpairs.io.sky import named_sky_columns
from distpairs.io.tables import Table, open_table

BYTES_PER_POINT = 52  # the least that a job holds: its position, a sorted copy, and the order
_VECTORS = ("xyz", "pos", "position", "positions", "coordinates", "coords", "points")
_ANGLES = ("glon", "glat", "lon", "lat", "long", "longitude", "latitude", "theta", "phi", "l", "b")


class PointColumns(NamedTuple):
    positions: np.ndarray
    weights: np.ndarray | None
    labels: np.ndarray | None
    units: dict[str, str]  # for `require_one_length`


def read_points(
    path: Path,
    columns: Sequence[str] | None = None,
    weights: str | None = None,
    labels: str | None = None,
    portion: Portion = ALL_ROWS,
) -> PointColumns:
    """Columns are as a user names them. With fewer than three, the other coordinates are 0."""
    with open_table(path) as table:
        weight = [] if weights is None else [table.column(weights)]
        label = [] if labels is None else [table.column(labels)]
        axes = [table.column(c) for c in columns] if columns else find_axes(table, weight + label)
        if len(set(axes)) < len(axes):
            raise InputError(f"{table.source}: one column is named for two coordinates")
        require_one_length(units := stated_lengths(table, axes))
        table = portion.of(table, axes[0])
        require_room(table.rows(axes[0]), table.source)
        values = table.numbers(axes + weight)
        positions = values[:, : len(axes)]
        classes = table.labels(label[0]) if label else None
    if classes is not None and len(classes) != len(values):
        raise InputError(f"{path}: the labels and the coordinates differ in length")
    if not len(values) and portion.whole == len(portion.run):
        warn(f"{path} has no rows")
    if len(axes) < 3:
        positions = np.pad(positions, [(0, 0), (0, 3 - len(axes))])
    return PointColumns(positions, values[:, -1] if weight else None, classes, units)


def require_room(points: int, source: str) -> None:
    """Refuses, before they are loaded, points that could not be counted."""
    require_memory(BYTES_PER_POINT * points, f"{source}: a job of {points:,} points")


def find_axes(table: Table, taken: list[int]) -> list[int]:
    """Those named x, y and z; or a vector of positions; or the only three columns of numbers."""
    found = [table.find(a, f"pos_{a}", f"{a}_pos", f"position_{a}") for a in "xyz"]
    named = [column for column in found if column is not None]
    vectors = [table.matches(name) for name in _VECTORS]
    others = [k for k in table.numeric if k not in taken]
    for axes in (named, *vectors, [] if named else others):
        if len(axes) == 3:
            if axes is others:
                _require_cartesian(table, axes)
            return axes
    raise InputError(
        f"cannot tell which three columns of {table.source} are x, y and z, as {len(others)} hold "
        f"numbers. {table.describe()}. Choose with --columns; two will do for points in a plane"
    )


def _require_cartesian(table: Table, axes: list[int]) -> None:
    angles = [
        table.names[k] or str(k + 1)
        for k in axes
        if short_unit(table.unit(k)) in DEGREES or plain_name(table.names[k]) in _ANGLES
    ]
    if set(sky := named_sky_columns(table, [None, None])) <= set(axes):
        angles = [table.names[k] for k in axes if k in sky]
    if len(angles) > 1:
        raise InputError(
            f"{table.source}: {' and '.join(angles)} are angles, not Cartesian coordinates. For "
            "the sky there is wtheta; to take them as lengths, name them with --columns"
        )


def stated_lengths(table: Table, axes: Sequence[int]) -> dict[str, str]:
    """For `require_one_length`."""
    return {f"column {table.names[k] or k + 1} of {table.source}": table.unit(k) for k in axes}
