"""A stencil's slab on a device, and the pass that takes all slabs some steps on."""

import math
from abc import ABC, abstractmethod
from importlib import import_module
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from distpairs.backends.device import Accelerator, Device
from distpairs.backends.fpga.design import Design
from distpairs.backends.fpga.device import Buffer, Fpga
from distpairs.base.errors import InputError
from distpairs.companions.slabs import Slabs
from distpairs.mpi.world import World

D = TypeVar("D", bound=Design)


class Stencil(ABC):
    """Holds a slab twice: a pass reads the source, and writes the target. Then they swap.

    Layers go in and out in a form that all devices share, so that any two can be neighbours.
    """

    periodic: ClassVar[bool]
    layers_are: ClassVar[str]  # for messages
    source: Any
    target: Any

    def __init__(self, slabs: Slabs, layer_shape: tuple[int, ...], dtype: DTypeLike) -> None:
        self.slabs, self.layer_shape, self.dtype = slabs, layer_shape, np.dtype(dtype)

    @classmethod
    def open(cls, world: World, device: Device, length: int, *job: Any) -> Self:
        """Collective. This rank's slab of `length` layers, as `DRIVER(device, slabs, *job)`.

        DRIVER is the subclass that cpu.py, gpu.py or fpga.py names, beside this class's module.
        """
        kind = "gpu" if isinstance(device, Accelerator) else device.kind
        with world.together():
            driver = import_module(f"..{kind}", cls.__module__).DRIVER
            depth = driver.depth(device, *job)
        slabs = Slabs(world, length, depth, periodic=cls.periodic, of=cls.layers_are)
        with world.together():
            return driver(device, slabs, *job)

    @staticmethod
    def depth(*args: Any, **kwargs: Any) -> int:
        """From `(device, *job)`, the most steps that one pass can take."""
        return 1

    @abstractmethod
    def compute(self, layers: range, step: int, steps: int) -> None:
        """Make these layers of the target, `steps` after the source, which is at `step`."""

    @abstractmethod
    def read(self, copy: Any, layers: range) -> np.ndarray:
        """Layers of the source or the target."""

    @abstractmethod
    def write(self, copy: Any, first: int, layers: np.ndarray) -> None: ...

    def advance(self, step: int, steps: int) -> None:
        """One pass of at most `slabs.depth` steps. The edges travel while the interior is made."""
        own, ghosts = self.slabs.own, self.slabs.ghosts

        def compute(layers: range) -> None:
            if layers:
                self.compute(layers, step, steps)

        if ghosts:
            compute(own[:ghosts])
            compute(own[ghosts:][-ghosts:])
            before, after = self.slabs.exchange(
                self.read(self.target, own[:ghosts]),
                self.read(self.target, own[-ghosts:]),
                meanwhile=lambda: compute(own[ghosts:-ghosts]),
            )
            self.write(self.target, 0, before)
            self.write(self.target, own.stop, after)
        else:
            compute(own)
        self.source, self.target = self.target, self.source


def require_device_memory(device: Device, nbytes: int, free: int) -> None:
    if nbytes > free:
        raise InputError(
            f"a slab needs {nbytes / 1e9:,.1f} GB, and {device} has {free / 1e9:,.1f} GB: "
            "use more ranks"
        )


class FpgaStencil(Stencil):
    """The board's memory holds layers just as they go in and out."""

    device: Fpga

    @property
    def layer_bytes(self) -> int:
        return math.prod(self.layer_shape) * self.dtype.itemsize

    def read(self, copy: Buffer, layers: range) -> np.ndarray:
        into = np.empty((len(layers), *self.layer_shape), self.dtype)
        return self.device.read(copy, into, offset=layers.start * self.layer_bytes)

    def write(self, copy: Buffer, first: int, layers: np.ndarray) -> None:
        self.device.write(copy, layers, offset=first * self.layer_bytes).wait()


def suited_build(emulated: D, device: Fpga, *needs: Any) -> D:
    """The first of the device's binaries that has no objection. With none, the emulator's."""
    builds: list[Any] = emulated.builds(device) if device.binaries else [emulated]
    if not builds:
        raise emulated.missing()
    for build in builds:
        if not build.objection(*needs):
            return build
    raise InputError(f"the {emulated.name} design {builds[0].objection(*needs)}")
