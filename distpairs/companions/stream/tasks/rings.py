"""Frames from and to rings, which other processes fill and empty."""

from pathlib import Path
from typing import Literal, Self

import numpy as np
from pydantic import Field

from distpairs.base.errors import warn
from distpairs.companions.stream.frames import Batch, Drain, Feed, Layout
from distpairs.companions.stream.ring import RingReader, RingWriter
from distpairs.companions.stream.task import Setting, Sink, Source
from distpairs.io.paths import require_writable


class RingIn(Source):
    """Live frames, from a ring that another process fills."""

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


class RingOut(Sink):
    """Frames to a ring, with the sequence numbers that they came with."""

    name: str = Field(min_length=1)
    slots: int = Field(64, ge=1, lt=2**32)
    when_full: Literal["hold", "drop"] = "hold"
    wait: bool = False  # for the reader, before the stream starts

    def resolved(self, setting: Setting) -> Self:
        require_writable(setting.rings / self.name)
        return self.model_copy(update={"name": str(setting.rings / self.name)})

    def writes(self) -> list[Path]:
        return [Path(self.name)]

    def open(self, layout: Layout, setting: Setting) -> Drain:
        writer = RingWriter(
            self.name,
            (layout.height, layout.width),
            layout.dtype,
            slots=self.slots,
            when_full=self.when_full,
            halt=setting.halt,
        )
        try:
            if self.wait:
                writer.wait_for_reader()
        except BaseException:
            writer.close(failed=True)
            raise
        return _Ring(self.name, writer)


class _Ring(Drain):
    def __init__(self, name: str, writer: RingWriter) -> None:
        self._name, self._writer = name, writer

    def put(self, batch: Batch) -> None:
        self._writer.write(batch.frames, batch.sequence)

    def end(self, failed: bool) -> None:
        self._writer.close(failed)
        if dropped := self._writer.dropped:
            warn(f"{dropped:,} frames were dropped: they found the ring {self._name} full")
