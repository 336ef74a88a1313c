"""TIFF files of one or many grey pages."""

import logging
import os
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from distpairs.base.errors import InputError, import_extra
from distpairs.companions.stream.formats import FrameReader
from distpairs.companions.stream.frames import Batch, Drain

tifffile = import_extra("tifffile", "stream", "TIFF")


@contextmanager
def _quietly() -> Iterator[None]:
    """tifffile only logs a broken chain of pages. We report it, or mend it."""
    log = logging.getLogger("tifffile")
    level = log.level
    log.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        log.setLevel(level)


class Reader(FrameReader):
    def __init__(self, path: Path) -> None:
        try:
            with _quietly():
                self._file = tifffile.TiffFile(path)
                self._survey()
        except InputError:
            self.close()
            raise
        except (ValueError, IndexError, struct.error) as error:
            raise InputError(f"{path} is truncated, or is no TIFF file: {error}") from None

    def _survey(self) -> None:
        pages, handle = self._file.pages, self._file.filehandle
        first = pages.first
        if first.samplesperpixel != 1 or first.imagedepth != 1:
            raise InputError(f"{handle.path} has pages of shape {first.shape}, not grey images")
        self.dtype, count = first.dtype, len(pages)
        # A page of which only the start is there still counts among the pages.
        handle.seek(pages.next_page_offset)
        link = handle.read(self._file.tiff.offsetsize)
        while count and not self._is_whole(count - 1):
            count -= 1
        if count < len(pages) or link != bytes(self._file.tiff.offsetsize):
            self.damage = "its last page is cut short, or leads to one that is missing"

        # ImageJ, past 4 GB, describes only the first frame, and the others follow it.
        self._run = None
        if count == 1 and (images := (self._file.imagej_metadata or {}).get("images", 1)) > 1:
            self._run = first.dataoffsets[0]
            count = min(images, (handle.size - self._run) // first.nbytes)
            self.damage = f"it should have {images:,} frames" if count < images else ""
        self.shape = (count, first.imagelength, first.imagewidth)
        if count and not first.is_final:  # so that a missing codec is found before any work
            self._decoded(first)

    def _is_whole(self, index: int) -> bool:
        try:
            page = self._file.pages[index]
        except (ValueError, IndexError, struct.error):
            return False
        ends = [a + b for a, b in zip(page.dataoffsets, page.databytecounts, strict=False)]
        return 0 < max(ends, default=0) <= self._file.filehandle.size

    def read(self, frames: range, rows: slice, out: np.ndarray) -> None:
        for place, frame in enumerate(frames):
            out[place] = self._frame(frame)[rows]

    def _frame(self, index: int) -> np.ndarray:
        handle, pixels = self._file.filehandle, self.shape[1] * self.shape[2]
        if self._run is not None:
            handle.seek(self._run + index * pixels * self.dtype.itemsize)
            values = handle.read_array(self._file.byteorder + self.dtype.char, pixels)
            return values.reshape(self.shape[1:])
        page = self._file.pages[index]
        if page.shape != self.shape[1:] or page.dtype != self.dtype:
            raise InputError(
                f"page {index + 1} of {handle.path} is {page.shape} of {page.dtype}, "
                f"and the first is {self.shape[1:]} of {self.dtype}"
            )
        return self._decoded(page)

    def _decoded(self, page: Any) -> np.ndarray:
        try:
            return page.asarray()
        except (ValueError, RuntimeError, ImportError, zlib.error) as error:
            what = f"page {page.index + 1} of {self._file.filehandle.path}"
            if "imagecodecs" in str(error) or isinstance(error, ImportError):
                name = getattr(page.compression, "name", page.compression)
                import_extra("imagecodecs", "codecs", f"{what}, whose compression is {name},")
            raise InputError(f"cannot decode {what}: {error}") from None

    def close(self) -> None:
        self._file.close()


class Writer(Drain):
    def __init__(self, path: Path, big: bool) -> None:
        self._path, self._file = path, path.open("wb")
        self._tiff = tifffile.TiffWriter(self._file, bigtiff=big)
        self._whole = 0  # bytes, up to the end of the last page that was written
        self._is_writing = False

    def put(self, batch: Batch) -> None:
        self._is_writing = True
        for frame in batch.frames:
            # As bytes, since NumPy's own writing loses the cause of a failure.
            self._tiff.write(
                iter([frame.tobytes()]),
                shape=frame.shape,
                dtype=frame.dtype,
                rowsperstrip=len(frame),
                photometric="minisblack",
                metadata=None,
                software="distpairs",
            )
            self._file.flush()
            self._whole = os.fstat(self._file.fileno()).st_size
        self._is_writing = False

    def end(self, failed: bool) -> None:
        with suppress(OSError), self._file:  # only after a failed write is anything left to do
            self._tiff.close()
        if not self._whole:
            self._path.unlink()  # a TIFF file has at least one page
        elif self._is_writing:
            self._drop_last_page()

    def _drop_last_page(self) -> None:
        os.truncate(self._path, self._whole)
        with _quietly(), tifffile.TiffFile(self._path) as file:
            link, size = file.pages.next_page_offset, file.tiff.offsetsize
        with self._path.open("r+b") as stream:
            os.pwrite(stream.fileno(), bytes(size), link)
