"""Copies of hundreds of megabytes between ordinary host memory and an accelerator.

CUDA's driver moves them on one core, which also takes every page fault of a fresh array. Here
several threads each move pieces through a little pinned memory.
"""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from distpairs.backends.device import Accelerator, DeviceArray
from distpairs.backends.discovery import open_queue
from distpairs.base.host import usable_cores

PIECE_BYTES = 4 << 20
LARGE_BYTES = 64 << 20
MOST_THREADS = 12


def upload(device: Accelerator, array: np.ndarray) -> DeviceArray:
    if device.kind != "cuda" or array.nbytes < LARGE_BYTES:
        return device.upload(array)
    copy = device.zeros(array.shape, array.dtype)
    _move(device, np.ascontiguousarray(array), copy, inward=True)
    return copy


def download(device: Accelerator, array: DeviceArray) -> np.ndarray:
    if device.kind != "cuda" or array.nbytes < LARGE_BYTES:
        return device.download(array)
    copy = np.empty(array.shape, array.dtype)
    _move(device, copy, array, inward=False)
    return copy


def _move(device: Accelerator, host: np.ndarray, array: DeviceArray, inward: bool) -> None:
    host, array = host.reshape(-1), array.reshape(-1)
    # Not `device.threads`: a GPU's rank is given one, and these others are needed only briefly.
    size, threads = PIECE_BYTES // host.itemsize, min(len(usable_cores()), MOST_THREADS)

    def work(thread: int) -> None:
        queue = open_queue(device)
        staging = queue.pinned((size,), host.dtype)
        for first in range(thread * size, len(host), threads * size):
            piece = host[first : first + size]
            staged = staging[: len(piece)]
            if inward:
                staged[:] = piece
                queue.copy_in(staged, array[first:])
                queue.wait()
            else:
                queue.copy_out(array[first:], staged)
                queue.wait()
                piece[:] = staged

    device.wait()
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(work, range(threads)))
