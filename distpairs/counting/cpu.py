"""Drives the C kernels, on every thread of a CPU rank."""

import ctypes

import numpy as np

from distpairs.counting.driver import Driver
from distpairs.devices.cpu import Cpu
from distpairs.native import aligned_zeros, pointer
from distpairs.pairs.histogram import Sums
from distpairs.pairs.tiles import Layout, Tiles


class _Run(ctypes.Structure):
    """As in kernels/pairs/cpu_run.h."""

    _fields_ = tuple((name, ctypes.c_int64) for name in ("next", "stop", "threads", "cancelled"))


class CpuDriver(Driver):
    def __init__(self, device: Cpu) -> None:
        self._device = device
        self._kernels = device.library("pairs")
        self._run = _Run(threads=device.threads)
        self.guessed_rate = 1e9 * device.threads

    def check(self, layout: Layout) -> None:
        """A CPU takes every plan."""

    def load(self, tiles: Tiles) -> None:
        self._tiles, self._family = tiles, tiles.layout.family
        size = getattr(self._kernels, f"{self._family}_workspace_bytes")
        size.restype = ctypes.c_int64
        shape = (size(tiles.c_plan),)
        self._workspaces = [aligned_zeros(shape, np.uint8) for _ in range(self._device.threads)]
        self._renew_sums()

    def count(self, run: range) -> None:
        self._run.next, self._run.stop = run.start, run.stop
        self._on_every_thread(f"count_{self._family}", ctypes.byref(self._run))

    def hand_over(self) -> Sums:
        if self._family == "fine":
            self._on_every_thread("flush_fine")
        sums = self._sums
        self._renew_sums()
        return sums

    def cancel(self) -> None:
        self._run.cancelled = 1

    def _renew_sums(self) -> None:
        self._sums = self._tiles.layout.empty_sums()
        self._c_sums = (ctypes.c_void_p * 5)(*map(pointer, self._sums.arrays))

    def _on_every_thread(self, name: str, *arguments: object) -> None:
        function, plan = getattr(self._kernels, name), self._tiles.c_plan
        self._device.on_every_thread(
            lambda thread: function(
                plan, self._c_sums, pointer(self._workspaces[thread]), *arguments
            )
        )


make_driver = CpuDriver
