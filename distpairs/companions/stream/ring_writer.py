"""The end of a ring that fills it."""

import os
import time
from pathlib import Path
from threading import Event
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from distpairs.base.errors import DistpairsError, InputError, Interrupted
from distpairs.base.host import require_memory
from distpairs.companions.stream import ring_file as ring
from distpairs.companions.stream.frames import SAMPLE_TYPES
from distpairs.io.paths import reason


class RingWriter:
    """Makes a ring of `slots` frames of the shape (height, width), for one reader.

    A frame that finds the ring full waits (`"hold"`), or is dropped and leaves a gap in the
    sequence numbers (`"drop"`). No frame is ever overwritten while it is being read.
    Setting `halt` ends any wait.
    """

    def __init__(
        self,
        name: str | Path,
        shape: tuple[int, int],
        dtype: DTypeLike,
        *,
        slots: int = 64,
        when_full: Literal["hold", "drop"] = "hold",
        halt: Event | None = None,
    ) -> None:
        dtype = np.dtype(dtype)
        if dtype not in SAMPLE_TYPES:
            raise InputError(f"a ring holds integers or float32, not {dtype}")
        if len(shape) != 2 or min(slots, *shape) < 1:
            raise InputError(f"a ring needs slots of (height, width), not {slots} of {shape}")
        if when_full not in ("hold", "drop"):
            raise InputError(f"when_full is 'hold' or 'drop', not {when_full!r}")
        self._file = _create(ring.ring_folder() / name, slots, shape, dtype)
        self._holds, self._halt = when_full == "hold", halt or Event()
        self._written = self._offered = 0
        self.dropped = 0

    def wait_for_reader(self) -> None:
        """Return once a reader asks for frames."""
        while not self._file.load(ring.LISTENING, 1):
            self._stop_if_halted()

    def write(self, frames: ArrayLike, sequence: ArrayLike | None = None) -> None:
        """Add one frame or several. Their numbers must rise; by default they count on."""
        frames, shape = np.asarray(frames), self._file.frames.shape[1:]
        if frames.shape[-2:] != shape:
            raise InputError(f"the ring holds frames of shape {shape}, not {frames.shape}")
        casting: Any = "same_kind" if self._file.frames.dtype.kind == "f" else "safe"
        if not np.can_cast(frames.dtype, self._file.frames.dtype, casting):
            raise InputError(f"the ring holds {self._file.frames.dtype}, not {frames.dtype}")
        frames = frames.reshape(-1, *shape)
        numbers = self._offered + np.arange(len(frames)) if sequence is None else np.ravel(sequence)
        if len(numbers) != len(frames) or (np.diff(numbers, prepend=self._offered - 1) < 1).any():
            raise InputError("each frame needs a sequence number, higher than the one before")
        done = 0
        while done < len(frames) and len(slots := self.reserve(len(frames) - done)):
            slots[...] = frames[done : done + len(slots)]
            self.publish(len(slots), numbers[done : done + len(slots)])
            done += len(slots)
        if done < len(frames):
            self.dropped += len(frames) - done
            self._offer(int(numbers[-1]) + 1)

    def reserve(self, most: int) -> np.ndarray:
        """The next free slots, to fill in place. There are none if the ring is full and drops."""
        file = self._file
        needed = max(self._written + 1 - file.slots, 0) if self._holds else 0
        while (released := file.load(ring.RELEASED, needed)) < needed:
            self._stop_if_halted()
            if file.load(ring.LISTENING) and not file.has(ring.READER):
                raise DistpairsError(f"the ring {file.path} is full, and its reader has gone")
        first = self._written % file.slots
        return file.frames[first : first + min(most, file.slots - self._written + released)]

    def publish(self, count: int, sequence: np.ndarray | None = None) -> None:
        """Give the first `count` of the reserved slots to the reader."""
        entries = self._file.entries[self._written % self._file.slots :][:count]
        entries["sequence"] = self._offered + np.arange(count) if sequence is None else sequence
        entries["arrival"] = time.monotonic_ns()
        self._written += count
        self._file.store(ring.WRITTEN, self._written)
        if count:
            self._offer(int(entries["sequence"][-1]) + 1)

    def close(self, failed: bool = False) -> None:
        """End the stream. If it has `failed`, the reader says so after the last frame."""
        if self._file.is_closed:
            return
        self._file.store(ring.ENDED, 0 if failed else 1)
        abandoned = failed or self._file.load(ring.LISTENING) > 0
        self._file.close(remove=abandoned and not self._file.has(ring.READER))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, *details: object) -> None:
        self.close(failed=kind is not None)

    def _offer(self, offered: int) -> None:
        self._offered = offered
        self._file.store(ring.OFFERED, offered)

    def _stop_if_halted(self) -> None:
        if self._halt.is_set():
            raise Interrupted(f"stopped while waiting for the reader of {self._file.path}")


def _create(path: Path, slots: int, shape: tuple[int, int], dtype: np.dtype) -> ring.RingFile:
    """A reader finds the ring whole or not at all. It replaces only a ring that has no writer."""
    size = ring.frames_offset(slots) + slots * shape[0] * shape[1] * dtype.itemsize
    require_memory(size, f"the ring {path}")
    temporary = path.with_name(f".{path.name}.{os.urandom(4).hex()}.partial")
    try:
        if path.exists():
            with path.open("r+b") as earlier:
                if ring.RingFile(path, earlier).has(ring.WRITER):
                    raise InputError(f"the ring {path} has a writer already")
        file = temporary.open("x+b", buffering=0)
        try:
            os.posix_fallocate(file.fileno(), 0, size)  # or a full /dev/shm is a bus error later
            header = ring.MAGIC, ring.VERSION, slots, *shape, dtype.str
            file.write(np.array(header, ring.HEADER).tobytes())
            made = ring.RingFile(path, file)
            made.become(ring.WRITER)
            temporary.replace(path)
        except BaseException:
            file.close()
            temporary.unlink()
            raise
    except OSError as error:
        raise InputError(
            f"cannot make the ring {path} of {size:,} bytes: {reason(error)}"
        ) from None
    return made
