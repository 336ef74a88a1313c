"""Discards frames."""

from distpairs.companions.stream.frames import Batch, Drain, Layout
from distpairs.companions.stream.task import Setting, Sink


class Null(Sink):
    download: bool = False  # bring them to the host first

    @property
    def needs_frames(self) -> bool:
        return self.download

    def open(self, layout: Layout, setting: Setting) -> Drain:
        return _Nowhere()


class _Nowhere(Drain):
    def put(self, batch: Batch) -> None:
        pass


TASK = Null
