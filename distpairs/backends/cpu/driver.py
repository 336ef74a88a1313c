"""Drives the C kernels, on every thread of a CPU rank."""

import ctypes

import numpy as np

from distpairs.backends.cpu.device import Cpu
from distpairs.backends.device import Driver
from distpairs.base.kernels import aligned_zeros, pointer
from distpairs.pairs.channels import Sums
from distpairs.pairs.index import SHARED, Shard
from distpairs.pairs.kernel import PairKernel

RANGE = SHARED.struct("Range")


class CpuDriver(Driver):
    def __init__(self, device: Cpu) -> None:
        self._device, self._library = device, device.library("pairs")
        self._range = RANGE(threads=device.threads)
        self.guessed_rate = 1e9 * device.threads

    def check(self, kernel: PairKernel) -> None:
        self._kernel = kernel  # a CPU takes every query

    def load(self, shard: Shard, strips: np.ndarray) -> None:
        settings, edges = self._kernel.settings.tobytes(), self._kernel.squared_edges
        self._plan = ctypes.byref(shard.as_struct(settings, strips=strips, squared_edges=edges))
        size = getattr(self._library, f"{self._kernel.family}_workspace_bytes")
        size.restype = ctypes.c_int64
        shape = (size(self._plan),)
        self._workspaces = [aligned_zeros(shape, np.uint8) for _ in range(self._device.threads)]
        self._sums = self._kernel.empty_sums()

    def count(self, tiles: range) -> None:
        self._range.next, self._range.stop = tiles.start, tiles.stop
        self._on_every_thread(f"count_{self._kernel.family}", ctypes.byref(self._range))

    def take_sums(self) -> Sums:
        if self._kernel.family == "fine":
            self._on_every_thread("flush_fine")
        sums, self._sums = self._sums, self._kernel.empty_sums()
        return sums

    def cancel(self) -> None:
        self._range.cancelled = 1

    def _on_every_thread(self, name: str, *arguments: object) -> None:
        function, arrays = getattr(self._library, name), self._kernel.sums_arrays
        sums = (ctypes.c_void_p * 5)(*(pointer(self._sums.buffer[span]) for span in arrays))
        self._device.on_every_thread(
            lambda thread: function(self._plan, sums, pointer(self._workspaces[thread]), *arguments)
        )


make_driver = CpuDriver
