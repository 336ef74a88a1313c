"""Drives the GPU kernels, which CUDA and OpenCL share."""

from typing import NamedTuple

import numpy as np

from distpairs.counting.driver import Driver
from distpairs.devices.base import Accelerator
from distpairs.errors import InputError
from distpairs.pairs.histogram import Sums
from distpairs.pairs.tiles import ARRAYS, Layout, Tiles

BATCH = 64  # the most tiles that a group takes: see kernels/pairs/gpu_run.h
MAX_GROUPS = 1 << 20
MOST_COPIES = 32  # of a window: see kernels/pairs/fine_window.cuh


class Shape(NamedTuple):
    group_size: int
    groups_per_unit: int  # meant to share a multiprocessor, which caps their registers
    held: int  # points in a thread's registers


# The fastest on an H100.
SHAPES = {
    "exact": Shape(1024, 1, 4),
    "single": Shape(512, 1, 16),
    "float64": Shape(1024, 1, 4),
    "coarse": Shape(256, 2, 2),
}


def _shape_for(layout: Layout) -> Shape:
    if layout.family == "coarse":
        return SHAPES["coarse"]
    if layout.has("weighted") or layout.has("offsets") or not layout.has("per_width"):
        return SHAPES["float64"]
    return SHAPES["single" if layout.has("single") else "exact"]


class GpuDriver(Driver):
    def __init__(self, device: Accelerator) -> None:
        self._device = device
        self.guessed_rate = 1e10 * device.units if device.info.by_default else 1e8

    def check(self, layout: Layout) -> None:
        needed, free = layout.nbytes + 2 * layout.sums_nbytes, self._device.free_bytes
        if needed > free:
            raise InputError(f"the job needs {needed / 1e9:.1f} GB, and {free / 1e9:.1f} are free")
        shape = _shape_for(layout)
        self._group_size = min(shape.group_size, self._device.max_group_size)
        # With offsets, a count has too few bits for a longer stage.
        roomy = self._device.on_chip_bytes >= 1 << 17 and not layout.has("offsets")
        self._staged = 1024 if roomy else 256
        switches = ("weighted", "offsets", "periodic", "single")
        defines = {
            "GROUP_SIZE": self._group_size,
            "GROUPS_PER_UNIT": shape.groups_per_unit,
            "HELD": shape.held,
            "STAGED": self._staged,
            "EQUAL": layout.has("per_width"),
            **{switch.upper(): layout.has(switch) for switch in switches},
        }
        family = layout.family
        self._kernel = self._device.kernel(f"pairs/{family}.cu", f"count_{family}", defines)

    def load(self, tiles: Tiles) -> None:
        layout = self._layout = tiles.layout
        arrays = [tiles.arrays[name].reshape(-1).view(np.uint8) for name in ARRAYS]
        self._plan = [layout.settings[()], *map(self._device.upload, arrays)]
        self._renew_sums()
        self._window: list[np.int32] = []
        self._scratch = 0
        if layout.family == "fine":
            slot_bytes = 4 * (1 + layout.has("offsets") + 2 * layout.has("weighted"))
            capacity = self._window_capacity(tiles, slot_bytes)
            self._window, self._scratch = [np.int32(capacity)], capacity * slot_bytes

    def count(self, run: range) -> None:
        for start in range(0, len(run), BATCH * MAX_GROUPS):
            part = run[start : start + BATCH * MAX_GROUPS]
            # Many more groups than fit at once, so that the hardware evens out their work.
            groups = min(len(part), max(256 * self._device.units, -(-len(part) // BATCH)))
            bounds = np.int64(part.start), np.int64(part.stop)
            arguments = [*self._plan, *self._sums, *bounds, *self._window]
            self._kernel(groups, self._group_size, *arguments, scratch=self._scratch)
        self._device.wait()

    def hand_over(self) -> Sums:
        sums = Sums(*map(self._device.download, self._sums))
        self._renew_sums()
        return sums

    def _renew_sums(self) -> None:
        self._sums = self._layout.empty_sums(self._device.zeros).arrays

    def _window_capacity(self, tiles: Tiles, slot_bytes: int) -> int:
        """Slots for the widest tile, and for its copies as far as there is room."""
        slots = tiles.layout.bins + 2
        blocks = tiles.arrays["blocks"]
        if tiles.layout.has("per_width") and len(blocks):
            with np.errstate(over="ignore"):
                diagonal = np.linalg.norm(blocks["high"] - blocks["low"], axis=1).max()
                slots = int(min(slots, 2 * diagonal * tiles.layout.settings["per_width"] + 8))
        fixed_bytes = 16 * self._staged + 8 * self._group_size + 3072  # queues, stages and batch
        room = (self._device.on_chip_bytes - fixed_bytes) // slot_bytes
        # Copies must not keep smaller groups from sharing a multiprocessor.
        own_room = room * self._group_size // _shape_for(tiles.layout).group_size
        return max(min(slots, room), min(MOST_COPIES * slots, own_room))


make_driver = GpuDriver
