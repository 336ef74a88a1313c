"""The GPU driver, on OpenCL."""

from distpairs.counting.gpu import GpuDriver
from distpairs.pairs.tiles import Tiles


class OpenClDriver(GpuDriver):
    def load(self, tiles: Tiles) -> None:
        super().load(tiles)
        # PoCL compiles at the first launch, for so long that its run would be dealt to others.
        if not self._device.info.by_default:
            self.count(range(min(tiles.arrays["strips"]["first_tile"][-1], 1)))
            self.hand_over()


make_driver = OpenClDriver
