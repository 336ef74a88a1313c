"""Frames to a ring, with the sequence numbers that they came with."""

from pathlib import Path
from typing import Literal, Self

from pydantic import Field

from distpairs.base.errors import warn
from distpairs.companions.stream.frames import Batch, Drain, Layout
from distpairs.companions.stream.ring_writer import RingWriter
from distpairs.companions.stream.task import Setting, Sink
from distpairs.io.paths import require_writable


class RingOut(Sink):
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


TASK = RingOut
