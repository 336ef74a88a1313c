"""Sources and sinks that touch no file."""

from collections import deque
from typing import Self

import numpy as np
from pydantic import Field

from distpairs.base.errors import InputError
from distpairs.base.host import require_memory
from distpairs.companions.stream.frames import (
    BIT_DEPTHS,
    Batch,
    CountedFeed,
    Drain,
    Layout,
    sample_type,
    stack_shape,
)
from distpairs.companions.stream.task import BitDepth, Setting, Sink, Source

RESULT_NAMES = ("run", "tasks", "latency", "frames_by_rank")


class DummyData(Source):
    """Frames of one value, which cost nothing to make."""

    width: int = Field(1, ge=1)
    height: int = Field(1, ge=1)
    depth: int = Field(1, ge=1, le=1)  # frames are flat
    number: int = Field(1, ge=1)
    init: float = 0
    bitdepth: BitDepth = 32

    def open(self, setting: Setting) -> "_Constant":
        if self.bitdepth < 32 and not 0 <= self.init < 2**self.bitdepth:
            raise InputError(f"init={self.init:g} does not fit {self.bitdepth} bits")
        layout = Layout(self.height, self.width, BIT_DEPTHS[self.bitdepth], self.number)
        return _Constant(layout, self.init)


class _Constant(CountedFeed):
    def __init__(self, layout: Layout, value: float) -> None:
        self.layout, self._value = layout, value
        self._filled: set[int] = set()  # no task changes its input, so once for each lane will do

    def frames(self, first: int, spare: np.ndarray) -> np.ndarray:
        if spare.ctypes.data not in self._filled:
            spare[...] = self._value
            self._filled.add(spare.ctypes.data)
        return spare


class MemoryIn(Source):
    """Frames from an array of the calling program."""

    name: str  # among the job's objects

    def open(self, setting: Setting) -> "_Array":
        if self.name not in setting.objects:
            raise InputError(f"the job's objects have no array named {self.name!r}")
        array = np.asarray(setting.objects[self.name])
        if not array.size:
            raise InputError(f"the array {self.name!r} is empty")
        return _Array(array.reshape(stack_shape(array.shape)))


class _Array(CountedFeed):
    def __init__(self, array: np.ndarray) -> None:
        self._array = array
        self.layout = Layout(array.shape[1], array.shape[2], sample_type(array.dtype), len(array))

    def frames(self, first: int, spare: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(self._array[first : first + len(spare)], spare.dtype)


class MemoryOut(Sink):
    """Keeps frames in the job's result."""

    name: str = Field(pattern=r"^[\w-]+$")
    last: int | None = Field(None, ge=1)  # keep only so many
    # For the summary and the plot: what the values are, and what a frame's columns stand for.
    label: str = ""
    x_label: str = "column"
    x_start: float = 0
    x_step: float = 1

    def resolved(self, setting: Setting) -> Self:
        if self.name in (*RESULT_NAMES, *setting.datasets):
            raise InputError(f"the result has a {self.name!r} already: choose another name")
        setting.datasets[self.name] = np.empty(0)
        return self

    def check(self, layout: Layout) -> None:
        if layout.length is None and self.last is None:
            raise InputError("a live stream has no end: say how many frames to keep, with last=N")
        frames = min(n for n in (layout.length, self.last) if n is not None)
        require_memory(2 * frames * layout.nbytes, f"keeping {frames:,} frames")

    def open(self, layout: Layout, setting: Setting) -> Drain:
        setting.attributes[f"{self.name}_labels"] = [self.label or self.name, self.x_label]
        setting.attributes[f"{self.name}_x"] = [self.x_start, self.x_step]
        return _Kept(self, layout, setting.datasets)


class _Kept(Drain):
    def __init__(self, task: MemoryOut, layout: Layout, datasets: dict[str, np.ndarray]) -> None:
        self._name, self._datasets = task.name, datasets
        self._most, self._count = task.last or layout.length or 0, 0
        self._batches = deque([np.empty(layout.shape(0), layout.dtype)])

    def put(self, batch: Batch) -> None:
        self._batches.append(batch.frames[-self._most :].copy())
        self._count += len(self._batches[-1])
        while self._count - len(self._batches[0]) >= self._most:
            self._count -= len(self._batches.popleft())

    def end(self, failed: bool) -> None:
        self._datasets[self._name] = np.concatenate(self._batches)[-self._most :]


class Null(Sink):
    """Discards frames."""

    download: bool = False  # bring them to the host first

    @property
    def needs_frames(self) -> bool:
        return self.download

    def open(self, layout: Layout, setting: Setting) -> Drain:
        return Drain()
