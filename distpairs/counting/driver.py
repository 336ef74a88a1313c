"""What a kind of device must do to count pairs."""

from abc import ABC, abstractmethod
from importlib import import_module

from distpairs.devices.base import Device
from distpairs.pairs.histogram import Sums
from distpairs.pairs.tiles import Layout, Tiles

_MODULES = {"cpu": "cpu", "cuda": "gpu", "opencl": "opencl", "fpga": "fpga"}


class Driver(ABC):
    """Serves one plan on one device. One thread calls it, but for `cancel`."""

    guessed_rate: float  # pairs a second in the fine kernel, which sizes the first run

    @abstractmethod
    def check(self, layout: Layout) -> None:
        """Compile for a plan, or raise InputError with what the device cannot do."""

    @abstractmethod
    def load(self, tiles: Tiles) -> None: ...

    @abstractmethod
    def count(self, run: range) -> None:
        """Add these tiles to the sums, and return when that is done."""

    @abstractmethod
    def hand_over(self) -> Sums:
        """The sums so far. The device's own start again from zero."""

    def cancel(self) -> None:  # noqa: B027
        """Cut counting short, for good, if the device can. The sums are then worthless."""


def driver_for(device: Device) -> Driver:
    return import_module(f"distpairs.counting.{_MODULES[device.kind]}").make_driver(device)
