"""The GPU driver, on OpenCL."""

import numpy as np

from distpairs.backends.gpu import GpuDriver
from distpairs.pairs.index import Shard


class OpenClDriver(GpuDriver):
    def load(self, shard: Shard, strips: np.ndarray) -> None:
        super().load(shard, strips)
        # PoCL compiles at the first launch, for so long that its tiles would be dealt to others.
        if not self._device.info.by_default:
            self.count(range(min(strips["first_tile"][-1], 1)))
            self.take_sums()


make_driver = OpenClDriver
