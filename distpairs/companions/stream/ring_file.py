"""A ring of frames in a mapped file, as both of its ends see it. docs/stream.md has the layout."""

import ctypes
import mmap
import os
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import BinaryIO

import numpy as np

from distpairs.base.errors import InputError
from distpairs.base.kernels import library
from distpairs.companions.stream.frames import SAMPLE_TYPES

MAGIC, VERSION = b"distpairs ring", 1
PAGE = 4096
HEADER = np.dtype(
    {
        "names": ["magic", "version", "slots", "height", "width", "dtype"],
        "formats": ["S16", "<u4", "<u4", "<u4", "<u4", "S8"],
    }
)
ENTRY = np.dtype([("sequence", "<i8"), ("arrival", "<i8")])
# The places of 64-bit counters. Each end has a cache line that it alone writes.
WRITTEN, OFFERED, ENDED = 64, 72, 80
RELEASED, LISTENING = 128, 136
WRITER, READER = 0, 1  # the byte that each end keeps locked while it lives
SLEEPS = 200  # about 15 ms, after which a waiting end looks around


def ring_folder() -> Path:
    return Path(os.environ.get("DISTPAIRS_RINGS") or "/dev/shm").absolute()


def frames_offset(slots: int) -> int:
    return PAGE + -(-slots * ENTRY.itemsize // PAGE) * PAGE


class RingFile:
    def __init__(self, path: Path, file: BinaryIO) -> None:
        self.path, self._file = path, file
        head = os.pread(file.fileno(), HEADER.itemsize, 0).ljust(HEADER.itemsize, b"\0")
        magic, version, slots, height, width, code = np.frombuffer(head, HEADER)[0].item()
        types = {dtype.str.encode(): dtype for dtype in SAMPLE_TYPES}
        if magic != MAGIC:
            raise InputError(f"{path} is not a ring")
        if version != VERSION:
            raise InputError(f"the ring {path} has version {version}, and this one is {VERSION}")
        size = slots * height * width * types[code].itemsize if code in types else 0
        if not size or os.fstat(file.fileno()).st_size < frames_offset(slots) + size:
            raise InputError(f"the ring {path} is truncated, or its header is damaged")

        memory = np.frombuffer(mmap.mmap(file.fileno(), 0), np.uint8)  # mapped while it has views
        self.slots: int = slots
        self.entries = memory[PAGE:][: slots * ENTRY.itemsize].view(ENTRY)
        self.frames = memory[frames_offset(slots) :][:size].view(types[code])
        self.frames = self.frames.reshape(slots, height, width)
        self._address = memory.ctypes.data

    def load(self, counter: int, wanted: int = 0) -> int:
        """A counter's value, after a short wait if it is below `wanted`."""
        return _native().ring_await(self._address + counter, wanted, SLEEPS)

    def store(self, counter: int, value: int) -> None:
        _native().ring_store(self._address + counter, value)

    def become(self, end: int) -> bool:
        return bool(_native().ring_lock(self._file.fileno(), end))

    def has(self, end: int) -> bool:
        """Whether someone else is that end now."""
        return bool(_native().ring_is_locked(self._file.fileno(), end))

    @property
    def is_closed(self) -> bool:
        return self._file.closed

    def close(self, remove: bool = False) -> None:
        with suppress(OSError):
            if remove and os.path.samestat(self.path.stat(), os.fstat(self._file.fileno())):
                self.path.unlink()
        _native().ring_unlock(self._file.fileno())  # the mapping would keep the locks
        self._file.close()


@cache
def _native() -> ctypes.CDLL:
    native = library("stream", "portable")
    native.ring_await.argtypes = ctypes.c_void_p, ctypes.c_uint64, ctypes.c_int
    native.ring_await.restype = ctypes.c_uint64
    native.ring_store.argtypes = ctypes.c_void_p, ctypes.c_uint64
    return native
