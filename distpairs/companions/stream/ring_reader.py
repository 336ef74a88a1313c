"""The end of a ring that empties it."""

import time
from collections.abc import Iterator
from pathlib import Path
from threading import Event
from typing import Self

import numpy as np

from distpairs.base.errors import DistpairsError, InputError, Interrupted
from distpairs.companions.stream import ring_file as ring
from distpairs.companions.stream.frames import Batch
from distpairs.io.paths import reason


class RingReader:
    """Joins a ring, waiting up to `timeout` seconds for its writer to make it.

    Iterating gives (sequence number, frame) until the writer closes, or `halt` is set.
    `lost` counts the gaps in the numbers.
    """

    def __init__(self, name: str | Path, *, timeout: float = 30, halt: Event | None = None) -> None:
        path, deadline = ring.ring_folder() / name, time.monotonic() + timeout
        self._halt = halt or Event()
        while (file := _join(path)) is None:
            if time.monotonic() >= deadline:
                raise InputError(f"nothing has made the ring {path} within {timeout:g} s")
            if self._halt.wait(0.01):
                raise Interrupted(f"stopped while waiting for the ring {path}")
        self._file, self.buffers = file, file.frames
        self._taken = self._released = file.load(ring.RELEASED)
        self._expected = None if self._taken else 0  # an earlier reader's frames are not lost
        self.lost = 0

    def __iter__(self) -> Iterator[tuple[int, np.ndarray]]:
        while (batch := self.take(1)) is not None:
            frame = batch.frames[0].copy()
            self.release(1)
            yield int(batch.sequence[0]), frame

    def take(self, most: int) -> Batch | None:
        """Wait for a frame, and lend those that are there, in place, until they are released."""
        file = self._file
        file.store(ring.LISTENING, 1)
        while (written := file.load(ring.WRITTEN, self._taken + 1)) <= self._taken:
            if self._halt.is_set():
                return None
            # In this order, since the writer may add frames and leave at any time.
            alive, ended = file.has(ring.WRITER), file.load(ring.ENDED)
            if (ended or not alive) and file.load(ring.WRITTEN) == self._taken:
                if not ended:
                    raise DistpairsError(f"the writer of {file.path} ended without closing it")
                self._count_gaps(file.load(ring.OFFERED), 0)
                return None
        first = self._taken % file.slots
        entries = file.entries[first : first + min(most, written - self._taken)].copy()
        self._taken += len(entries)
        if self._expected is None:
            self._expected = int(entries["sequence"][0])
        self._count_gaps(int(entries["sequence"][-1]) + 1, len(entries))
        frames = file.frames[first : first + len(entries)]
        return Batch(frames, entries["sequence"], entries["arrival"])

    def release(self, count: int) -> None:
        """Give the oldest slots back to the writer."""
        self._released += count
        self._file.store(ring.RELEASED, self._released)

    def close(self) -> None:
        """The last end to leave removes the ring, unless no frame of it was ever asked for."""
        if self._file.is_closed:
            return
        over = self._file.load(ring.ENDED) or not self._file.has(ring.WRITER)
        self._file.close(remove=bool(over and self._file.load(ring.LISTENING)))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _count_gaps(self, following: int, received: int) -> None:
        if self._expected is not None:
            self.lost += following - self._expected - received
        self._expected = following


def _join(path: Path) -> ring.RingFile | None:
    try:
        opened = path.open("r+b", buffering=0)
    except FileNotFoundError:
        return None
    except OSError as error:
        raise InputError(f"cannot open the ring {path}: {reason(error)}") from None
    try:
        file = ring.RingFile(path, opened)
        if not file.become(ring.READER):
            raise InputError(f"the ring {path} has a reader already")
    except InputError:
        opened.close()
        raise
    if file.has(ring.WRITER) or (file.load(ring.ENDED) and not file.load(ring.LISTENING)):
        return file
    file.close()  # what a killed run left behind
    return None
