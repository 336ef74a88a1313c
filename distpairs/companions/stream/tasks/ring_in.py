"""Live frames, from a ring that another process fills."""

import numpy as np
from pydantic import Field

from distpairs.companions.stream.frames import Batch, Feed, Layout
from distpairs.companions.stream.ring_reader import RingReader
from distpairs.companions.stream.task import Setting, Source


class RingIn(Source):
    name: str = Field(min_length=1)
    number: int | None = Field(None, ge=1)  # end after so many frames, if the writer does not
    timeout: float = Field(30, ge=0)  # seconds to wait for the ring to be made

    def open(self, setting: Setting) -> Feed:
        reader = RingReader(setting.rings / self.name, timeout=self.timeout, halt=setting.halt)
        return _Live(reader, self.number or np.inf)


class _Live(Feed):
    def __init__(self, reader: RingReader, wanted: float) -> None:
        self._reader, self._wanted = reader, wanted
        self.buffers = buffers = reader.buffers
        self.layout = Layout(buffers.shape[1], buffers.shape[2], buffers.dtype, None)

    def take(self, spare: np.ndarray) -> Batch | None:
        batch = self._reader.take(int(min(len(spare), self._wanted))) if self._wanted else None
        self._wanted -= len(batch.frames) if batch else 0
        self.lost = self._reader.lost
        return batch

    def release(self, batch: Batch) -> None:
        self._reader.release(len(batch.frames))

    def close(self) -> None:
        self._reader.close()


TASK = RingIn
