"""An index: sets of points, cut into compact blocks. It knows no bins, and serves many queries."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from distpairs.base.errors import InputError
from distpairs.base.kernels import Header
from distpairs.pairs.points import PointSet, real_array

SHARED = Header("pairs/tiles.h")
LEAF, BLOCK, PLAN = SHARED.constant("LEAF"), np.dtype(SHARED.struct("Block")), SHARED.struct("Plan")
SMALLEST_BLOCK, LARGEST_BLOCK = 256, LEAF * SHARED.constant("BLOCK_LEAVES")


@dataclass(frozen=True, eq=False)
class Index:
    """If any set has weights, a set without them weighs 1 a point."""

    sets: Sequence[PointSet]
    box: np.ndarray | None = None  # from `periodic_box`

    @property
    def weighted(self) -> bool:
        return any(points.weights is not None for points in self.sets)

    @cached_property
    def block_size(self) -> int:
        """Large blocks suit the kernels, but there must be enough tiles to share out."""
        points = sum(map(len, self.sets))
        return min(max(1 << (points // 128).bit_length(), SMALLEST_BLOCK), LARGEST_BLOCK)

    @cached_property
    def blocks(self) -> np.ndarray:
        """Full blocks for each label of each set, then one for its remainder."""
        by_set = [_label_sizes(points) for points in self.sets]
        sizes, labels = np.concatenate(by_set), np.concatenate([np.arange(len(s)) for s in by_set])
        counts = -(-sizes // self.block_size)
        groups = np.repeat(np.arange(len(sizes)), counts)
        before = (np.arange(len(groups)) - running_total(counts)[groups]) * self.block_size
        return blocks_of(np.minimum(sizes[groups] - before, self.block_size), labels[groups])


@dataclass(frozen=True)
class Layout:
    """All that a rank needs to make sense of the buffer of a shard."""

    points: int
    leaves: int
    blocks: int
    weighted: bool

    @classmethod
    def of(cls, blocks: np.ndarray, weighted: bool) -> "Layout":
        sizes = blocks["size"].astype(np.int64)
        # Kernels load whole leaves, and then ignore what lies past a short one.
        return cls(int(sizes.sum()) + LEAF, int((-(-sizes // LEAF)).sum()), len(blocks), weighted)

    @cached_property
    def arrays(self) -> dict[str, tuple[slice, tuple[int, ...], np.dtype]]:
        """Each array's bytes, shape and type. They start on cache lines."""
        arrays: dict[str, tuple[slice, tuple[int, ...], np.dtype]] = {}
        start = 0
        for name, shape, dtype in (
            ("xyz", (3, self.points), np.dtype(float)),
            ("weights", (self.points * self.weighted,), np.dtype(float)),
            ("leaves", (8, self.leaves), np.dtype(float)),
            ("blocks", (self.blocks,), BLOCK),
        ):
            stop = start + math.prod(shape) * dtype.itemsize
            arrays[name], start = (slice(start, stop), shape, dtype), -(-stop // 64) * 64
        return arrays

    @property
    def nbytes(self) -> int:
        return self.arrays["blocks"][0].stop


class Shard:
    """An index's sorted points and their boxes, in one buffer that is copied whole to each node."""

    def __init__(self, layout: Layout, buffer: np.ndarray) -> None:
        self.layout, self.buffer = layout, buffer
        self.arrays = {
            name: buffer[span].view(dtype).reshape(shape)
            for name, (span, shape, dtype) in layout.arrays.items()
        }

    def as_struct(self, settings: bytes = b"", **more: np.ndarray) -> Any:
        """A `Plan` for the C kernels, which keeps its arrays alive."""
        plan = PLAN.from_buffer_copy(settings.ljust(len(bytes(PLAN())), b"\0"))
        plan.settings.point_stride, plan.settings.leaf_stride = (
            self.layout.points,
            self.layout.leaves,
        )
        plan.settings.strip_count = len(more.get("strips", "_")) - 1
        plan.arrays = self.arrays | more
        for name, array in plan.arrays.items():
            setattr(plan, name, array.ctypes.data)
        return plan


def blocks_of(sizes: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Without their boxes and weights, which the sort fills in."""
    blocks = np.zeros(len(sizes), BLOCK)
    blocks["size"], blocks["label"] = sizes, labels
    blocks["start"] = running_total(sizes)[:-1]
    blocks["first_leaf"] = running_total(-(-sizes // LEAF))[:-1]
    return blocks


def running_total(values: ArrayLike) -> np.ndarray:
    """Starts with 0, so that it is one longer."""
    return np.concatenate([[0], np.cumsum(values, dtype=np.int64)])


def periodic_box(box: ArrayLike | None) -> np.ndarray | None:
    """The three sides of a box that is given as one length or three."""
    if box is None:
        return None
    sides = real_array(box, "box")
    if sides.shape not in ((), (1,), (3,)) or not (np.isfinite(sides) & (sides > 0)).all():
        raise InputError(f"box must be one or three finite lengths above 0, not {sides.tolist()}")
    return np.broadcast_to(sides, 3).copy()


def wrap(coordinates: np.ndarray, side: float | np.ndarray) -> None:
    """Move coordinates into [0, side), in place."""
    np.mod(coordinates, side, out=coordinates)
    coordinates[coordinates >= side] = 0  # a tiny negative value rounds up to the side


def _label_sizes(points: PointSet) -> np.ndarray:
    if points.labels is None:
        return np.array([len(points)])
    sizes = np.zeros(points.label_count, np.int64)
    for start in range(0, len(points), 1 << 22):  # bincount widens what it is given to 64 bits
        sizes += np.bincount(points.labels[start : start + (1 << 22)], minlength=len(sizes))
    return sizes
