"""Frames to HDF5, TIFF or raw files."""

import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
from pydantic import Field

from distpairs.base.errors import DistpairsError, InputError
from distpairs.base.extras import import_extra
from distpairs.companions.stream.formats import SEQUENCE, FrameWriter, format_of, raw
from distpairs.companions.stream.frames import BIT_DEPTHS, Batch, Drain, Layout
from distpairs.companions.stream.task import BitDepth, Setting, Sink
from distpairs.io.paths import reason, require_writable, split_member
from distpairs.jobs.options import OutputPath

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
    def path(self) -> Path:
        return split_member(self.filename)[0]

    @property
    def member(self) -> str:
        return split_member(self.filename)[1] or ""

    @property
    def is_series(self) -> bool:
        return bool(COUNTER.search(self.path.name))

    def file(self, frame: int) -> Path:
        counter = self.counter_start + frame * self.counter_step
        name = COUNTER.sub(lambda field: f"{counter:{field[1] or ''}}", self.path.name)
        return self.path.with_name(name)

    def writes(self) -> list[Path]:
        """Of a series, the first file and those that exist already."""
        if self.is_series:
            names = re.compile(r"\d+".join(map(re.escape, COUNTER.split(self.path.name)[::2])))
            present = (file for file in self.path.parent.glob("*") if names.fullmatch(file.name))
            return sorted({self.file(0), *present})
        if self.member.strip("/"):
            return [self.filename, Path(f"{self.filename}{SEQUENCE}")]
        return [self.filename]

    def check(self, layout: Layout) -> None:
        kind = format_of(self.path)
        require_writable(self.file(0))
        if self.minimum is not None and self.maximum is not None and self.minimum >= self.maximum:
            raise InputError("minimum must be below maximum")
        if kind == "tiff":
            import_extra("tifffile", "stream", "TIFF")
        elif kind == "hdf5":
            from distpairs.companions.stream.formats import hdf5

            if not self.member.strip("/"):
                raise InputError(f"name a dataset, as in {self.path.name}:/frames")
            for file, member in map(split_member, self.writes()):
                hdf5.check_writable(file, member or self.member)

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

                return hdf5.Writer(path, self._task.member, layout)
            case "tiff":
                from distpairs.companions.stream.formats import tiff

                size = (layout.length or np.inf) * (layout.nbytes + TIFF_PAGE_BYTES)
                return tiff.Writer(path, big=size > PLAIN_TIFF_BYTES)
            case "raw":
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
