"""Keeps frames in the job's result."""

from collections import deque
from typing import Self

import numpy as np
from pydantic import Field

from distpairs.base.errors import InputError
from distpairs.base.host import require_memory
from distpairs.companions.stream.frames import Batch, Drain, Layout
from distpairs.companions.stream.task import Setting, Sink

RESULT_NAMES = ("run", "tasks", "latency", "frames_by_rank")


class MemoryOut(Sink):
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


TASK = MemoryOut
