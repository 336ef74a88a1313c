"""What flows through a graph, where it comes from and where it goes."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import DTypeLike

from distpairs.base.errors import InputError

FLOAT = np.dtype(np.float32)
SAMPLE_TYPES = [np.dtype(code) for code in ("f4", "u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8")]
BIT_DEPTHS: dict[int, np.dtype] = {8: np.dtype("u1"), 16: np.dtype("u2"), 32: FLOAT}  # as in UFO


def sample_type(dtype: DTypeLike) -> np.dtype:
    """Integers travel as they are, which spares the bus; other real numbers as float32."""
    dtype = np.dtype(dtype)
    if dtype.kind not in "buif":
        raise InputError(f"frames must be of real numbers, not {dtype}")
    return dtype.newbyteorder("=") if dtype.kind in "ui" else FLOAT


def stack_shape(shape: tuple[int, ...]) -> tuple[int, int, int]:
    """An array's shape as (frames, height, width): one of two axes is a frame, as is one row."""
    if not 1 <= len(shape) <= 3:
        raise InputError(f"frames have the shape (frames, height, width), not {shape}")
    frames, height, width = (1, 1, *shape)[-3:]
    return frames, height, width


@dataclass(frozen=True)
class Layout:
    """The frames between two tasks. Complex values are pairs of floats, in twice the width."""

    height: int
    width: int
    dtype: np.dtype
    length: int | None  # how many frames; None for a live stream

    @property
    def pixels(self) -> int:
        return self.height * self.width

    @property
    def nbytes(self) -> int:
        return self.pixels * self.dtype.itemsize

    def shape(self, frames: int) -> tuple[int, int, int]:
        return frames, self.height, self.width

    def floats(self, height: int = 0, width: int = 0) -> Self:
        """As many frames, of float32, and of another size if one is given."""
        return replace(self, height=height or self.height, width=width or self.width, dtype=FLOAT)

    def __str__(self) -> str:
        return f"{self.width} wide and {self.height} high"


@dataclass(frozen=True)
class Batch:
    frames: np.ndarray
    sequence: np.ndarray  # each frame's number in its stream
    arrivals: np.ndarray | None = None  # when each entered a ring, by time.monotonic_ns


class Feed(ABC):
    """An open source. One thread at a time takes from it."""

    layout: Layout
    buffers: np.ndarray | None = None  # if all its batches are views of these frames
    lost = 0

    @abstractmethod
    def take(self, spare: np.ndarray) -> Batch | None:
        """The next frames, in `spare` or elsewhere, but no more than fit it; None at the end."""

    def release(self, batch: Batch) -> None:  # noqa: B027
        """The oldest batch is needed no longer."""

    def close(self) -> None:  # noqa: B027
        pass


class CountedFeed(Feed):
    """A source of known length, whose batches are full until the last."""

    _taken = 0

    @abstractmethod
    def frames(self, first: int, spare: np.ndarray) -> np.ndarray:
        """As many frames as fit `spare`, from the one numbered `first`."""

    def take(self, spare: np.ndarray) -> Batch | None:
        first = self._taken
        self._taken = min(first + len(spare), self.layout.length or 0)
        if self._taken == first:
            return None
        return Batch(
            self.frames(first, spare[: self._taken - first]), np.arange(first, self._taken)
        )


class Drain:
    """An open sink, which gets batches in order and may not keep their arrays. This drops them."""

    def put(self, batch: Batch) -> None: ...

    def end(self, failed: bool) -> None: ...


def require_pairs(layout: Layout) -> Layout:
    """For frames of complex values, the layout of one float for each."""
    if layout.width % 2:
        raise InputError(f"it needs pairs of real and imaginary parts, but frames are {layout}")
    return layout.floats(width=layout.width // 2)
