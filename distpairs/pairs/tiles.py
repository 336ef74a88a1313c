"""A plan as devices take it: settings, and arrays that lie in one buffer."""

import ctypes
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from distpairs.native import pointer
from distpairs.pairs.bins import Bins
from distpairs.pairs.histogram import Sums
from distpairs.pairs.numbering import BLOCK, LEAF, STRIP, Numbering
from distpairs.pairs.plan import Plan

Family = Literal["fine", "coarse"]

# These mirror kernels/pairs/tiles.h.
COARSE_BINS = 128
SETTINGS = np.dtype(
    [("box", "f8", 3)]
    + [(name, "f8") for name in ("first_edge", "per_width", "unevenness", "scale")]
    + [(name, "i8") for name in ("point_stride", "leaf_stride", "strip_count")]
    + [(name, "i4") for name in ("bins", "rows", "single", "weighted", "offsets", "periodic")]
    + [("u16", "i8")]
)
ARRAYS = ("xyz", "weights", "leaves", "blocks", "strips", "squared_edges")

# Past this many equal bins, few leaves lie within one, and visiting every pair is faster.
COARSE_EQUAL_BINS = 48


@dataclass(frozen=True)
class Layout:
    """All that a rank needs to make sense of a plan's buffer."""

    settings: np.ndarray  # one SETTINGS
    family: Family
    row_count: int
    shapes: dict[str, tuple[tuple[int, ...], np.dtype]]

    @property
    def bins(self) -> int:
        return int(self.settings["bins"])

    def has(self, setting: str) -> bool:
        return bool(self.settings[setting])

    def empty_sums(self, zeros: Callable = np.zeros) -> Sums:
        return Sums.zeros(
            self.row_count, self.bins, self.has("weighted"), self.has("offsets"), zeros
        )

    @property
    def sums_nbytes(self) -> int:
        return 8 * self.row_count * self.bins * (1 + 2 * self.has("weighted") + self.has("offsets"))

    @cached_property
    def spans(self) -> dict[str, slice]:
        """Each array's bytes. They start on cache lines."""
        spans, start = {}, 0
        for name, (shape, dtype) in self.shapes.items():
            spans[name] = slice(start, start + math.prod(shape) * dtype.itemsize)
            start = -(-spans[name].stop // 64) * 64
        return spans

    @property
    def nbytes(self) -> int:
        return max(span.stop for span in self.spans.values())


class Tiles:
    """Views of a buffer that is laid out by `layout`."""

    def __init__(self, layout: Layout, buffer: np.ndarray) -> None:
        self.layout, self.buffer = layout, buffer
        self.arrays = {
            name: buffer[layout.spans[name]].view(dtype).reshape(shape)
            for name, (shape, dtype) in layout.shapes.items()
        }

    @cached_property
    def c_plan(self) -> ctypes.Array:
        """A `Plan` for the C kernels."""
        pointers = b"".join(bytes(pointer(self.arrays[name])) for name in ARRAYS)
        return ctypes.create_string_buffer(self.layout.settings.tobytes() + pointers)


def lay_out(plan: Plan, numbering: Numbering) -> Layout:
    # Kernels load whole leaves, and then ignore what lies past a short one.
    points, leaves = numbering.point_count + LEAF, numbering.leaf_count
    settings = np.zeros((), SETTINGS)
    for name, value in {
        **_describe_bins(plan.bins, plan.offsets),
        "box": 0 if plan.box is None else plan.box,
        "point_stride": points,
        "leaf_stride": leaves,
        "strip_count": len(numbering.strips) - 1,
        "rows": plan.rows,
        "single": plan.precision == "single",
        "u16": plan.precision == "u16",
        "weighted": plan.weighted,
        "offsets": plan.offsets,
        "periodic": plan.box is not None,
    }.items():
        settings[name] = value
    most = COARSE_EQUAL_BINS if settings["per_width"] else COARSE_BINS
    double = np.dtype(float)
    return Layout(
        settings,
        family="coarse" if len(plan.bins) <= most and not plan.offsets else "fine",
        row_count=plan.row_count,
        shapes={
            "xyz": ((3, points), double),
            "weights": ((points if plan.weighted else 0,), double),
            "leaves": ((8, leaves), double),
            "blocks": (numbering.blocks.shape, BLOCK),
            "strips": (numbering.strips.shape, STRIP),
            "squared_edges": (plan.bins.edges.shape, double),
        },
    )


def _describe_bins(bins: Bins, offsets: bool) -> dict[str, float]:
    """What the kernels may assume. At extreme scales, where squares under- or overflow, nothing."""
    first, last = bins.edges[[0, -1]]
    description = {"bins": len(bins), "first_edge": first}
    # Not the last edge, which may stand for infinity, and so leave the points no digits in float32.
    middle = bins.edges[(len(bins) + (first == 0)) // 2]
    if 1e-100 < middle < 1e100:
        description["scale"] = 2.0 ** -math.frexp(middle)[1]
    if 1e-100 < last < 1e100:
        # With the rounding of a float64 distance, and of the unevenness itself.
        unevenness = bins.unevenness + 2.0**-48 * last / bins.width
        if unevenness < (2.0**-23 if offsets else 0.01):  # offsets are taken from the ideal grid
            description |= {"per_width": 1 / bins.width, "unevenness": unevenness}
    return description
