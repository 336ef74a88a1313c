"""Frames from HDF5, TIFF or raw files."""

import glob
import re
from bisect import bisect_right
from collections.abc import Callable
from pathlib import Path

import numpy as np
from pydantic import Field

from distpairs.base.errors import InputError
from distpairs.companions.stream.formats import SUFFIXES, Format, FrameReader, format_of, raw
from distpairs.companions.stream.frames import BIT_DEPTHS, CountedFeed, Layout, sample_type
from distpairs.companions.stream.task import BitDepth, Setting, Source
from distpairs.io.paths import reason, split_member
from distpairs.jobs.options import InputPath


class Read(Source):
    path: InputPath  # a file, a folder or a glob; FILE.h5:/NAME for HDF5
    start: int = Field(0, ge=0)
    number: int | None = Field(None, ge=1)
    step: int = Field(1, ge=1)
    y: int = Field(0, ge=0)
    height: int = Field(0, ge=0)
    y_step: int = Field(1, ge=1)
    type: Format | None = None
    frame_height: int | None = Field(None, ge=1)  # cuts an HDF5 dataset of rows into frames
    raw_width: int | None = Field(None, ge=1)
    raw_height: int | None = Field(None, ge=1)
    raw_bitdepth: BitDepth | None = None
    raw_pre_offset: int = Field(0, ge=0)
    raw_post_offset: int = Field(0, ge=0)

    def reads(self) -> list[Path]:
        """In natural order: frame-9 comes before frame-10."""
        path = split_member(self.path)[0]
        if path.is_dir():
            shown = (file for file in path.iterdir() if not file.name.startswith("."))
            files = [file for file in shown if self.type or file.suffix.lower() in SUFFIXES]
        else:
            files = [path] if path.exists() else [*map(Path, glob.glob(str(path)))]  # noqa: PTH207
        return sorted(files, key=lambda file: re.sub(r"\d+", lambda n: n[0].zfill(24), str(file)))

    def open(self, setting: Setting) -> "_Files":
        if not (files := self.reads()):
            raise InputError(f"no file of frames matches {split_member(self.path)[0]}")
        starts = [0]  # of each file, among all frames
        for file in files:
            reader = self._reader(file)
            reader.close()
            if len(starts) == 1:
                first = reader
            if (reader.shape[1:], reader.dtype) != (first.shape[1:], first.dtype):
                raise InputError(
                    f"{file} has frames of {reader.shape[1:]} {reader.dtype}, "
                    f"and {files[0]} of {first.shape[1:]} {first.dtype}"
                )
            starts.append(starts[-1] + reader.shape[0])
            chosen = range(self.start, starts[-1], self.step)[: self.number]
            if len(chosen) == self.number:
                break
            if reader.damage:
                hint = f"; number={len(chosen)} reads up to there" if chosen else ""
                raise InputError(
                    f"{file} is truncated after {reader.shape[0]:,} frames: {reader.damage}{hint}"
                )
        if not chosen or len(chosen) < (self.number or 0):
            wanted = f"{self.number:,}" if self.number else "any"
            raise InputError(
                f"there are {starts[-1]:,} frames: not {wanted} from {self.start:,} on"
            )

        _, height, width = first.shape
        if self.y + max(self.height, 1) > height:
            raise InputError(f"y and height reach past the {height} rows of a frame")
        rows = slice(self.y, self.y + self.height if self.height else height, self.y_step)
        layout = Layout(len(range(height)[rows]), width, sample_type(first.dtype), len(chosen))
        return _Files(lambda k: self._reader(files[k]), starts, chosen, rows, layout)

    def _reader(self, file: Path) -> FrameReader:
        kind = self.type or format_of(file)
        if self.frame_height and kind != "hdf5":
            raise InputError(f"frame-height is for HDF5, and {file} is {kind}")
        try:
            match kind:
                case "hdf5":
                    from distpairs.companions.stream.formats import hdf5

                    return hdf5.Reader(file, split_member(self.path)[1], self.frame_height)
                case "tiff":
                    from distpairs.companions.stream.formats import tiff

                    return tiff.Reader(file)
                case "raw":
                    if not (self.raw_height and self.raw_width and self.raw_bitdepth):
                        raise InputError("a raw file needs raw-width, raw-height and raw-bitdepth")
                    shape, dtype = (self.raw_height, self.raw_width), BIT_DEPTHS[self.raw_bitdepth]
                    return raw.Reader(file, shape, dtype, self.raw_pre_offset, self.raw_post_offset)
        except OSError as error:
            raise InputError(f"cannot read {file}: {reason(error)}") from None


class _Files(CountedFeed):
    """The frames of several files as one stream, with one file open at a time."""

    def __init__(
        self,
        opener: Callable[[int], FrameReader],
        starts: list[int],
        chosen: range,
        rows: slice,
        layout: Layout,
    ) -> None:
        self._opener, self._chosen, self._rows, self.layout = opener, chosen, rows, layout
        self._starts = starts
        self._open: dict[int, FrameReader] = {}

    def frames(self, first: int, spare: np.ndarray) -> np.ndarray:
        done = 0
        while rest := self._chosen[first + done : first + len(spare)]:
            file = bisect_right(self._starts, rest[0]) - 1
            if file not in self._open:
                self.close()
                self._open[file] = self._opener(file)
            start, stop = self._starts[file : file + 2]
            frames = range(rest[0] - start, min(rest[-1] + 1, stop) - start, rest.step)
            self._open[file].read(frames, self._rows, spare[done : done + len(frames)])
            done += len(frames)
        return spare

    def close(self) -> None:
        while self._open:
            self._open.popitem()[1].close()
