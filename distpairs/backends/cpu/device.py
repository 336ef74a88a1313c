"""The processor: its C kernels, and the threads that run them."""

import ctypes
import platform
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from pathlib import Path

from distpairs.backends.device import Device
from distpairs.base.kernels import chosen_instruction_set, library
from distpairs.mpi.binding import DeviceInfo


@cache
def find() -> list[DeviceInfo]:
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.+)", cpuinfo.read_text()) if cpuinfo.exists() else None
    return [DeviceInfo("cpu", 0, model[1] if model else platform.machine(), "cpu")]


class Cpu(Device):
    def __init__(self, info: DeviceInfo, threads: int) -> None:
        super().__init__(info, threads)
        self.instruction_set = chosen_instruction_set()
        self._executor = ThreadPoolExecutor(threads, "distpairs-cpu") if threads > 1 else None

    def __str__(self) -> str:
        return f"cpu ({self.name}, {self.instruction_set})"

    def library(self, name: str) -> ctypes.CDLL:
        """The C kernels of `kernels/<name>`. Calls into them release the GIL."""
        return library(name, self.instruction_set)

    def on_every_thread(self, work: Callable[[int], object], threads: int = 0) -> None:
        """Call `work(thread)` for every thread at once, or so many, and wait for them all."""
        if (threads := threads or self.threads) == 1 or not self._executor:
            work(0)
            return
        others = [self._executor.submit(work, thread) for thread in range(1, threads)]
        try:
            work(0)
        finally:
            wait(others)  # they may be using the caller's arrays
        for other in others:
            other.result()

    def close(self) -> None:
        if self._executor:
            self._executor.shutdown()


open_device = Cpu
