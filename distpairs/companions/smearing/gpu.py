"""APE smearing on a GPU, in the layout of kernels/companions/smearing/smear.cu."""

import math

import numpy as np

from distpairs.backends.device import Accelerator, DeviceArray
from distpairs.base.kernels import Header
from distpairs.companions.smearing.links import Links, Smearing
from distpairs.companions.stencil import Slabs, download, require_device_memory, upload

BLOCK = Header("companions/smearing/smear.cu").constant("BLOCK")  # sites
GROUP_SIZE = 384  # 96 sites, in whole blocks
GROUPS_PER_UNIT = {64: 1, 32: 2, 16: 2}  # by the bits stored
COLUMN_SITES = 4096  # of a slice: three slices of so many stay in the L2 cache


class GpuLinks(Links):
    def __init__(
        self, device: Accelerator, slabs: Slabs, smearing: Smearing, space: tuple[int, ...]
    ) -> None:
        super().__init__(slabs, smearing, space)
        self._device, self._sites = device, math.prod(space)
        self._group_size = min(GROUP_SIZE, device.max_group_size)
        shape = (self.nt, -(-self._sites // BLOCK), 4, 9, BLOCK, 2)
        # The third copy is the one in the files' order, on its way in or out.
        nbytes = 3 * math.prod(shape) * self.dtype.itemsize
        require_device_memory(device, nbytes, device.free_bytes)
        defines = {
            "STORAGE_BITS": smearing.bits,
            "SPATIAL": smearing.spatial,
            "ROUNDS": smearing.rounds,
            "GROUP_SIZE": self._group_size,
            "GROUPS_PER_UNIT": GROUPS_PER_UNIT[smearing.bits],
        }
        self._smear = device.kernel("companions/smearing/smear.cu", "smear", defines)
        self._reorder = device.kernel("companions/smearing/smear.cu", "reorder", defines)
        self._groups = device.units * defines["GROUPS_PER_UNIT"]
        self.source, self.target = (device.zeros(shape, self.dtype) for _ in range(2))
        self._measures = device.zeros((smearing.steps + 1, self._groups, 3), np.dtype(np.float64))

    def compute(self, layers: range, step: int, steps: int) -> None:
        tiles = -(-self._sites // (self._group_size // 4))
        column_tiles = -(-tiles // -(-self._sites // COLUMN_SITES))
        extents = self.nx, self.ny, self.nz, self.nt
        self._smear(
            *(self._groups, self._group_size, self.source, self.target, self._measures),
            *map(np.int32, (step, *extents, layers.start, layers.stop, column_tiles, steps)),
            *self.smearing.weights,
        )

    def read(self, copy: DeviceArray, layers: range) -> np.ndarray:
        plain = self._device.zeros((len(layers), *self.layer_shape), self.dtype)
        self._copy(copy, plain, layers.start, to_plain=True)
        return download(self._device, plain)

    def write(self, copy: DeviceArray, first: int, layers: np.ndarray) -> None:
        self._copy(copy, upload(self._device, layers), first, to_plain=False)

    def measures(self) -> np.ndarray:
        return self._device.download(self._measures)

    def _copy(self, blocked: DeviceArray, plain: DeviceArray, first: int, to_plain: bool) -> None:
        groups = -(-4 * len(plain) * self._sites // self._group_size)
        numbers = map(np.int32, (self._sites, first, len(plain), to_plain))
        self._reorder(groups, self._group_size, blocked, plain, *numbers)
