"""A plan's points and edges in the numbers of an FPGA build: float64, or steps of a grid."""

import math
from dataclasses import dataclass

import numpy as np

from distpairs.errors import InputError
from distpairs.pairs.tiles import Tiles

# This mirrors kernels/fpga/tasks.h.
GEOMETRY = np.dtype(
    [
        ("box", "f8", 3),
        ("first_edge", "f8"),
        ("per_width", "f8"),
        ("point_stride", "i8"),
        ("shift", "i4"),
        ("weighted", "i4"),
    ]
)
GRID_BITS = 31  # of a 32-bit coordinate
# Rounding both points moves a distance by up to √3 steps, the box by √3/2, and an edge by 1/2.
ERROR_STEPS = 3.2
SINGLE_ERROR = 2.0**-20  # of the last edge: what precision="single" may move a distance by


@dataclass(frozen=True)
class Numbers:
    arrays: list[np.ndarray]  # a unit's first arguments
    slack: float  # the most by which a distance moves


def in_bits(tiles: Tiles, bits: int) -> Numbers:
    layout, settings = tiles.layout, tiles.layout.settings
    xyz, squares = tiles.arrays["xyz"], tiles.arrays["squared_edges"]
    geometry = np.zeros(1, GEOMETRY)
    for name in ("box", "first_edge", "per_width", "point_stride", "weighted"):
        geometry[name] = settings[name]
    if not layout.has("periodic"):
        geometry["box"] = np.inf
    edges, slack = np.sqrt(squares), 0.0

    if bits < 64:
        origin, step = np.zeros(3), 1.0
        if not layout.has("u16"):
            origin, step, geometry["shift"] = _grid(tiles, edges)
            slack = ERROR_STEPS * step + settings["unevenness"] * (edges[1] - edges[0])
            edges = edges / step
            squares = np.minimum(np.ceil(edges * edges), 3.5 * 2.0**62)  # past any pair's
        points = tiles.arrays["blocks"]["size"].sum()  # what follows them is padding
        grid = np.zeros(xyz.shape, f"u{bits // 8}")
        grid[:, :points] = np.rint((xyz[:, :points] - origin[:, None]) / step)
        xyz, squares = grid, squares.astype(np.uint64)
        geometry["box"] = np.minimum(np.rint(geometry["box"] / step), 2.0 ** (bits + 1))
        geometry["first_edge"] = np.rint(geometry["first_edge"] / step)
        geometry["per_width"] *= step
    arrays = [geometry, xyz, tiles.arrays["weights"], squares, np.append(edges, np.inf)]
    return Numbers(arrays, slack)


def _grid(tiles: Tiles, edges: np.ndarray) -> tuple[np.ndarray, float, int]:
    """The origin and step of the finest grid on which a bin's mean width is 2^shift steps."""
    blocks, per_width = tiles.arrays["blocks"], float(tiles.layout.settings["per_width"])
    origin = blocks["low"].min(axis=0)
    span = float((blocks["high"].max(axis=0) - origin).max())
    width = 1 / per_width if per_width else (edges[-1] - edges[0]) / (len(edges) - 1)
    shift = GRID_BITS - math.frexp(max(span / width, 1) * (1 + 2.0**-20))[1]
    step = math.ldexp(width, -shift)
    if shift < 0 or not math.isfinite(span) or not ERROR_STEPS * step <= SINGLE_ERROR * edges[-1]:
        raise InputError(
            f"the points span {span:.3g}, too much for 32-bit coordinates with these bins: "
            "use a build with --coordinate-bits 64"
        )
    return origin, step, shift
