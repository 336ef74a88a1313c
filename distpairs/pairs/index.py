"""An index: sets of points, cut into compact blocks. It knows no bins, and serves many queries."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from distpairs.base.kernels import address
from distpairs.pairs.box import BOX
from distpairs.pairs.points import SHARED, PointSet

LEAF, WEIGHT_BITS = SHARED.constant("LEAF"), SHARED.constant("WEIGHT_BITS")
SMALLEST_BLOCK, LARGEST_BLOCK = 256, LEAF * SHARED.constant("BLOCK_LEAVES")
BLOCK, POINTS = np.dtype(SHARED.struct("Block")), SHARED.struct("Points")


@dataclass(frozen=True, eq=False)
class Index:
    """If any set has weights, a set without them weighs 1 a point."""

    sets: Sequence[PointSet]
    box: np.ndarray | None = None  # from `periodic_box`
    own_boxes: Sequence[np.ndarray] = ()  # in its place, for frames, which pair only within
    fixed_block_size: int | None = None

    @property
    def boxes(self) -> Sequence[np.ndarray]:
        """All that there are."""
        return self.own_boxes if self.box is None else [self.box]

    @property
    def weighted(self) -> bool:
        return any(points.weights is not None for points in self.sets)

    @property
    def bit_words(self) -> int:
        return max((0 if s.bits is None else s.bits.shape[1] for s in self.sets), default=0)

    @property
    def block_size(self) -> int:
        """Large blocks suit the kernels, but there must be enough tiles to share out."""
        size = 1 << (sum(map(len, self.sets)) // 128).bit_length()
        return self.fixed_block_size or min(max(size, SMALLEST_BLOCK), LARGEST_BLOCK)


class Sizes(NamedTuple):
    """All that a rank needs to make sense of a shard's buffer."""

    points: int  # with a leaf of padding: kernels load whole leaves, and ignore what lies past one
    leaves: int
    blocks: int
    sets: int
    weighted: bool
    bit_words: int

    @property
    def nbytes(self) -> int:
        return _places(self)["boxes"][0].stop


@lru_cache(maxsize=64)
def _places(sizes: Sizes) -> dict[str, tuple[slice, tuple[int, ...], np.dtype]]:
    """Each array's bytes, shape and type, in the order of `Points`. They start on cache lines."""
    places: dict[str, tuple[slice, tuple[int, ...], np.dtype]] = {}
    start = 0
    for name, shape, dtype in (
        ("xyz", (3, sizes.points), np.dtype(float)),
        ("weights", (sizes.points * sizes.weighted,), np.dtype(float)),
        ("bits", (sizes.points, sizes.bit_words), np.dtype(np.uint64)),
        ("leaves", (8, sizes.leaves), np.dtype(float)),
        ("blocks", (sizes.blocks,), BLOCK),
        ("boxes", (sizes.sets,), np.dtype(BOX)),
    ):
        stop = start + math.prod(shape) * dtype.itemsize
        places[name], start = (slice(start, stop), shape, dtype), -(-stop // 64) * 64
    return places


class Shard:
    """An index's sorted points and their boxes, in one buffer that is copied whole to each node."""

    def __init__(self, sizes: Sizes, buffer: np.ndarray | None = None) -> None:
        self.sizes, self._places = sizes, _places(sizes)
        self.buffer = np.empty(sizes.nbytes, np.uint8) if buffer is None else buffer
        start = address(self.buffer)
        self.struct: Any = POINTS(
            sizes, *(start + span.start for span, _, _ in self._places.values())
        )
        self.struct.buffer = self.buffer

    def __getitem__(self, name: str) -> np.ndarray:
        span, shape, dtype = self._places[name]
        return np.ndarray(shape, dtype, self.buffer, span.start if span.stop > span.start else 0)

    def pieces(self) -> dict[str, np.ndarray]:
        """The bytes of each array."""
        return {name: self.buffer[span] for name, (span, _, _) in self._places.items()}
