"""What every device has in common, and what the accelerators do."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

# An array on an accelerator: CuPy's or pyopencl's. Both have shape, dtype, size, get and slices.
DeviceArray = Any


class Absent(Exception):
    """Why there is no device of some kind. If `mendable`, the hardware itself is there."""

    def __init__(self, reason: str, mendable: bool = False) -> None:
        super().__init__(reason)
        self.mendable = mendable


@dataclass(frozen=True)
class DeviceInfo:
    kind: str  # cpu, cuda, opencl or fpga
    index: int  # among those of its kind that this process sees
    name: str
    identity: str  # the same for every process of a node that sees this device
    by_default: bool = True  # False for what is used only when asked for, such as an emulator

    def __str__(self) -> str:
        return f"{self.kind}:{self.index} ({self.name})"


class Device:
    """An open device, which one rank drives."""

    def __init__(self, info: DeviceInfo, threads: int) -> None:
        self.info, self.kind, self.name = info, info.kind, info.name
        self.threads = threads  # of the host

    def __str__(self) -> str:
        return str(self.info)

    def close(self) -> None:
        """Give back what garbage collection would not."""


class Kernel(Protocol):
    def __call__(self, groups: int, group_size: int, *arguments: Any, scratch: int = 0) -> None:
        """Queue a launch. Scalars have NumPy types; `scratch` is in bytes of on-chip memory."""


class Accelerator(Device, ABC):
    """A device that runs kernels written in the dialect of kernels/common/dialect.h.

    Copies and launches go in order through one queue, and may be called from any one thread.
    """

    units: int  # multiprocessors, or compute units
    max_group_size: int
    on_chip_bytes: int  # the most that one group can have

    @property
    @abstractmethod
    def free_bytes(self) -> int: ...

    @abstractmethod
    def kernel(self, path: str, name: str, defines: Mapping[str, int]) -> Kernel:
        """A kernel of the file `kernels/<path>`, compiled once for each set of defines."""

    @abstractmethod
    def upload(self, array: np.ndarray) -> DeviceArray: ...

    @abstractmethod
    def zeros(self, shape: tuple[int, ...], dtype: np.dtype) -> DeviceArray: ...

    @abstractmethod
    def download(self, array: DeviceArray) -> np.ndarray: ...

    @abstractmethod
    def wait(self) -> None:
        """Sleep until the queue is empty."""
