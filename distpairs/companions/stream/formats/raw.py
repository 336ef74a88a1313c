"""Frames back to back, little-endian, with no description."""

import os
from pathlib import Path

import numpy as np

from distpairs.base.errors import InputError
from distpairs.companions.stream.formats import FrameReader
from distpairs.companions.stream.frames import Batch, Drain


class Reader(FrameReader):
    def __init__(
        self, path: Path, shape: tuple[int, int], dtype: np.dtype, before: int, after: int
    ) -> None:
        """Each frame lies between `before` and `after` bytes of something else."""
        self._file, self._before = path.open("rb"), before
        self._stride = before + shape[0] * shape[1] * dtype.itemsize + after
        count, rest = divmod(os.fstat(self._file.fileno()).st_size, self._stride)
        self.shape, self.dtype = (count, *shape), dtype
        if rest:
            self.damage = f"it ends with {rest:,} of a frame's {self._stride:,} bytes"

    def read(self, frames: range, rows: slice, out: np.ndarray) -> None:
        if frames.step == 1 and out[0].nbytes == self._stride:
            self._fill(frames[0], out)
            return
        whole = np.empty(self.shape[1:], self.dtype)
        for place, frame in enumerate(frames):
            self._fill(frame, whole)
            out[place] = whole[rows]

    def _fill(self, frame: int, out: np.ndarray) -> None:
        self._file.seek(frame * self._stride + self._before)
        if self._file.readinto(out.data) != out.nbytes:
            raise InputError(f"{self._file.name} was truncated while it was read")

    def close(self) -> None:
        self._file.close()


class Writer(Drain):
    def __init__(self, path: Path) -> None:
        self._file, self._frame_bytes = path.open("wb", buffering=0), 1

    def put(self, batch: Batch) -> None:
        self._frame_bytes = batch.frames[0].nbytes
        rest = np.ascontiguousarray(batch.frames).data.cast("B")
        while rest:
            rest = rest[self._file.write(rest) :]

    def end(self, failed: bool) -> None:
        with self._file as file:
            file.truncate(file.tell() // self._frame_bytes * self._frame_bytes)
