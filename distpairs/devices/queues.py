"""Further queues of an accelerator, so that one batch is copied while another is worked on."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from distpairs.devices.base import Device, DeviceArray, Kernel


class Queue(ABC):
    """Made and used by one thread. Only `wait` waits; arrays are contiguous."""

    @abstractmethod
    def kernel(self, path: str, name: str, defines: Mapping[str, int]) -> Kernel: ...

    @abstractmethod
    def zeros(self, shape: tuple[int, ...], dtype: DTypeLike) -> DeviceArray: ...

    @abstractmethod
    def pinned(self, shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
        """Host memory that the device reads and writes directly."""

    @abstractmethod
    def copy_in(self, host: np.ndarray, array: DeviceArray) -> None:
        """Copy all of `host` to the start of `array`."""

    @abstractmethod
    def copy_out(self, array: DeviceArray, host: np.ndarray) -> None:
        """Fill `host` from the start of `array`."""

    @abstractmethod
    def fft(self, array: DeviceArray, dimensions: int, inverse: bool) -> Callable[[], None]:
        """A transform in place, as NumPy's, of the last one or two axes of an array of frames.

        The array is of float32, with real and imaginary parts side by side.
        """

    @abstractmethod
    def mark(self) -> Any:
        """The moment when all that is queued so far is done."""

    @abstractmethod
    def seconds_between(self, earlier: Any, later: Any) -> float: ...

    @abstractmethod
    def wait(self) -> None: ...


def open_queue(device: Device) -> Queue:
    return import_module(f"distpairs.devices.{device.kind}_queue").open_queue(device)


@contextmanager
def pinning(device: Device, memory: np.ndarray | None) -> Iterator[bool]:
    """Let the device read memory that is not ours directly, and say whether it can."""
    if memory is None or device.kind != "cuda":
        yield False
        return
    from distpairs.devices.cuda_queue import registered

    with registered(device.info.index, memory) as done:
        yield done
