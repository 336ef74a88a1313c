"""Frames to HDF5, TIFF or raw files."""

import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
from pydantic import Field

from distpairs.companions.stream.formats.base import FrameWriter, format_of
from distpairs.companions.stream.frames import BIT_DEPTHS, Batch, Drain, Layout
from distpairs.companions.stream.task import BitDepth, Setting, Sink
from distpairs.errors import DistpairsError, InputError
from distpairs.extras import import_extra
from distpairs.files.paths import reason, require_writable, split_member
from distpairs.options import OutputPath

COUNTER = re.compile(r"%(0\d{1,2})?[diu]")
PLAIN_TIFF_BYTES = 4e9
TIFF_PAGE_BYTES = 512  # at most, beside its pixels


class Write(Sink):
    filename: OutputPath  # FILE.h5:/NAME for HDF5; with such as %05i, a file for each frame
    counter_start: int = Field(0, ge=0)
    counter_step: int = Field(1, ge=1)
    bits: BitDepth = 32
    rescale: bool = True
    minimum: float | None = None
    maximum: float | None = None

    @property
    def is_series(self) -> bool:
        return bool(COUNTER.search(split_member(self.filename)[0].name))

    def file(self, frame: int) -> Path:
        path, counter = (
            split_member(self.filename)[0],
            self.counter_start + frame * self.counter_step,
        )
        return path.with_name(COUNTER.sub(lambda field: f"{counter:{field[1] or ''}}", path.name))

    def writes(self) -> list[Path]:
        if not self.is_series:
            return [self.filename]
        path = split_member(self.filename)[0]
        names = re.compile(r"\d+".join(map(re.escape, COUNTER.split(path.name)[::2])))
        return list({self.file(0), *(f for f in path.parent.glob("*") if names.fullmatch(f.name))})

    def check(self, layout: Layout) -> None:
        kind, member = format_of(self.file(0)), split_member(self.filename)[1]
        require_writable(self.file(0))
        if self.minimum is not None and self.maximum is not None and self.minimum >= self.maximum:
            raise InputError("minimum must be below maximum")
        if kind == "tiff":
            import_extra("tifffile", "stream", "TIFF")
        elif kind == "hdf5":
            from distpairs.companions.stream.formats import hdf5

            if not (member or "").strip("/"):
                raise InputError(f"name a dataset, as in {self.file(0).name}:/frames")
            hdf5.check_writable(self.file(0), str(member))

    def open(self, layout: Layout, setting: Setting) -> Drain:
        return _Files(self, replace(layout, dtype=BIT_DEPTHS[self.bits]))

    def stored(self, frames: np.ndarray) -> np.ndarray:
        """As in UFO, integers span each frame's own range, unless another is given."""
        dtype = BIT_DEPTHS[self.bits]
        if self.bits == 32 or (frames.dtype == dtype and not self.rescale):
            return frames.astype(dtype, copy=False)
        top = np.iinfo(dtype).max
        frames = np.nan_to_num(frames.astype(np.float64), posinf=3e38, neginf=-3e38)
        if self.rescale:
            low = frames.min((1, 2), keepdims=True) if self.minimum is None else self.minimum
            high = frames.max((1, 2), keepdims=True) if self.maximum is None else self.maximum
            frames = (frames - low) * top / np.where(high > low, high - low, 1)
        return frames.clip(0, top).astype(dtype)


class _Files(Drain):
    def __init__(self, task: Write, layout: Layout) -> None:
        self._task, self._layout, self._count = task, layout, 0
        with self._reporting():
            self._writer = None if task.is_series else self._open(layout)

    def _open(self, layout: Layout) -> FrameWriter:
        path = self._task.file(self._count)
        match format_of(path):
            case "hdf5":
                from distpairs.companions.stream.formats import hdf5

                return hdf5.Writer(path, str(split_member(self._task.filename)[1]), layout)
            case "tiff":
                from distpairs.companions.stream.formats import tiff

                size = (layout.length or np.inf) * (layout.nbytes + TIFF_PAGE_BYTES)
                return tiff.Writer(path, big=size > PLAIN_TIFF_BYTES)
            case "raw":
                from distpairs.companions.stream.formats import raw

                return raw.Writer(path)

    def put(self, batch: Batch) -> None:
        frames = self._task.stored(batch.frames)
        with self._reporting():
            if self._writer is not None:
                self._writer.write(replace(batch, frames=frames))
                return
            for frame, number in zip(frames[:, None], batch.sequence[:, None], strict=True):
                with closing(self._open(replace(self._layout, length=1))) as writer:
                    writer.write(Batch(frame, number))
                self._count += 1

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            path = self._task.file(self._count)
            raise DistpairsError(f"cannot write {path}: {reason(error)}") from None

    def end(self, failed: bool) -> None:
        if self._writer is not None:
            self._writer.close()


TASK = Write
