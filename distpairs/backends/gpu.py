"""Drives the GPU kernels, which CUDA and OpenCL share."""

from typing import NamedTuple

import numpy as np

from distpairs.backends.device import Accelerator, DeviceArray, Driver
from distpairs.base.errors import InputError
from distpairs.base.kernels import Header
from distpairs.pairs.channels import Sums
from distpairs.pairs.index import Shard
from distpairs.pairs.kernel import PairKernel

BATCH = Header("pairs/gpu/range.cuh").constant("BATCH")  # the most tiles that a group takes
MAX_GROUPS = 1 << 20
MOST_COPIES = 32  # of a window: see kernels/pairs/gpu/fine_window.cuh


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


def _shape_for(kernel: PairKernel) -> Shape:
    if kernel.family == "coarse":
        return SHAPES["coarse"]
    if kernel.has("weighted") or kernel.has("offsets") or not kernel.has("per_width"):
        return SHAPES["float64"]
    return SHAPES["single" if kernel.has("single") else "exact"]


class GpuDriver(Driver):
    def __init__(self, device: Accelerator) -> None:
        self._device = device
        self.guessed_rate = 1e10 * device.units if device.info.by_default else 1e8

    def check(self, kernel: PairKernel) -> None:
        self._kernel = kernel
        shape = _shape_for(kernel)
        self._group_size = min(shape.group_size, self._device.max_group_size)
        # With offsets, a count has too few bits for a longer stage.
        roomy = self._device.on_chip_bytes >= 1 << 17 and not kernel.has("offsets")
        self._staged = 1024 if roomy else 256
        switches = ("weighted", "offsets", "periodic", "single")
        defines = {
            "GROUP_SIZE": self._group_size,
            "GROUPS_PER_UNIT": shape.groups_per_unit,
            "HELD": shape.held,
            "STAGED": self._staged,
            "EQUAL": kernel.has("per_width"),
            **{switch.upper(): kernel.has(switch) for switch in switches},
        }
        family = kernel.family
        self._launch = self._device.kernel(f"pairs/gpu/{family}.cu", f"count_{family}", defines)

    def load(self, shard: Shard, strips: np.ndarray) -> None:
        kernel, device = self._kernel, self._device
        needed = shard.layout.nbytes * (shard not in device.resident) + 2 * kernel.sums_nbytes
        if needed > (free := device.free_bytes):
            raise InputError(f"the job needs {needed / 1e9:.1f} GB, and {free / 1e9:.1f} are free")

        def upload(array: np.ndarray) -> DeviceArray:
            return device.upload(array.reshape(-1).view(np.uint8))

        if shard not in device.resident:
            device.resident[shard] = list(map(upload, shard.arrays.values()))
        plan = shard.as_struct(kernel.settings.tobytes(), strips=strips)
        settings = np.frombuffer(bytes(plan.settings), kernel.settings.dtype)[0]
        self._plan = [
            settings,
            *device.resident[shard],
            upload(strips),
            upload(kernel.squared_edges),
        ]
        self._renew_sums()
        self._window: list[np.int32] = []
        self._scratch = 0
        if kernel.family == "fine":
            slot_bytes = 4 * (1 + kernel.has("offsets") + 2 * kernel.has("weighted"))
            capacity = self._window_capacity(shard, slot_bytes)
            self._window, self._scratch = [np.int32(capacity)], capacity * slot_bytes

    def count(self, tiles: range) -> None:
        for start in range(0, len(tiles), BATCH * MAX_GROUPS):
            part = tiles[start : start + BATCH * MAX_GROUPS]
            # Many more groups than fit at once, so that the hardware evens out their work.
            groups = min(len(part), max(256 * self._device.units, -(-len(part) // BATCH)))
            bounds = np.int64(part.start), np.int64(part.stop)
            arguments = [*self._plan, *self._sums, *bounds, *self._window]
            self._launch(groups, self._group_size, *arguments, scratch=self._scratch)
        self._device.wait()

    def take_sums(self) -> Sums:
        sums = self._kernel.empty_sums()
        for span, array in zip(self._kernel.sums_arrays, self._sums, strict=True):
            sums.buffer[span] = self._device.download(array)
        self._renew_sums()
        return sums

    def _renew_sums(self) -> None:
        sizes = (span.stop - (span.start or 0) for span in self._kernel.sums_arrays)
        self._sums = [self._device.zeros((size,), np.dtype(np.int64)) for size in sizes]

    def _window_capacity(self, shard: Shard, slot_bytes: int) -> int:
        """Slots for the widest tile, and for its copies as far as there is room."""
        slots = self._kernel.bins + 2
        blocks = shard.arrays["blocks"]
        if self._kernel.has("per_width") and len(blocks):
            with np.errstate(over="ignore"):
                diagonal = np.linalg.norm(
                    blocks["bounds"]["high"] - blocks["bounds"]["low"], axis=1
                ).max()
                slots = int(min(slots, 2 * diagonal * self._kernel.settings["per_width"] + 8))
        fixed_bytes = 16 * self._staged + 8 * self._group_size + 3072  # queues, stages and batch
        room = (self._device.on_chip_bytes - fixed_bytes) // slot_bytes
        # Copies must not keep smaller groups from sharing a multiprocessor.
        own_room = room * self._group_size // _shape_for(self._kernel).group_size
        return max(min(slots, room), min(MOST_COPIES * slots, own_room))
