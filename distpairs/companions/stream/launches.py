"""How tasks launch the kernels of kernels/stream."""

from collections.abc import Callable
from typing import Any

import numpy as np

from distpairs.backends.device import DeviceArray, Queue
from distpairs.companions.stream.frames import SAMPLE_TYPES
from distpairs.companions.stream.task import Launch

GROUP_SIZE = 256
PER_THREAD = 4


def task_kernel(
    queue: Queue, name: str, out: DeviceArray, *inputs: DeviceArray, **defines: int
) -> Callable[..., None]:
    """`launch(groups, *arguments)` for the kernel in NAME.cu, with these arrays' types defined.

    A Python int among the arguments is a u32.
    """
    arrays = {"OUT": out} | {f"IN{k}": array for k, array in enumerate(inputs)}
    for key, array in arrays.items():
        if array.dtype in SAMPLE_TYPES:
            defines[key] = SAMPLE_TYPES.index(array.dtype)
    defines |= {"GROUP_SIZE": GROUP_SIZE, "PER_THREAD": PER_THREAD}
    kernel = queue.kernel(f"companions/stream/{name}.cu", name, defines)

    def launch(groups: int, *arguments: Any) -> None:
        kernel(groups, GROUP_SIZE, *(np.uint32(a) if type(a) is int else a for a in arguments))

    return launch


def groups_for(items: int, per_group: int) -> int:
    """At least one, since some drivers finish compiling only at the first launch."""
    return max(-(-items // per_group), 1)


def each_value(
    queue: Queue, name: str, arrays: tuple[DeviceArray, ...], *arguments: Any, **defines: int
) -> Launch:
    """For a kernel `name(count, out, inputs..., arguments...)` that uses FOR_EACH_VALUE."""
    kernel = task_kernel(queue, name, *arrays, **defines)
    _, height, width = arrays[0].shape
    per_frame = height * width // defines.get("OUT_PARTS", 1)

    def launch(frames: int) -> None:
        count = frames * per_frame
        kernel(groups_for(count, GROUP_SIZE * PER_THREAD), count, *arrays, *arguments)

    return launch


def window(
    queue: Queue,
    out: DeviceArray,
    frames: DeviceArray,
    corner: tuple[int, int] = (0, 0),
    parts: tuple[int, int] = (1, 1),
) -> Launch:
    """Crop or pad, and convert. `parts` is 2 for whichever of `out` and `frames` is complex."""
    sizes = out.shape[1], out.shape[2] // parts[0], frames.shape[1], frames.shape[2] // parts[1]
    return each_value(
        queue, "window", (out, frames), *sizes, *corner, OUT_PARTS=parts[0], IN_PARTS=parts[1]
    )
