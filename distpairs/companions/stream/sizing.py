"""How many lanes a stage gets, and how many frames a batch."""

from dataclasses import dataclass
from typing import Self

from distpairs.backends.device import Accelerator, Device
from distpairs.base.errors import InputError
from distpairs.companions.stream.graph import MOST_VALUES
from distpairs.companions.stream.stages import Stage
from distpairs.companions.stream.task import Filter

# A processor wants a batch in its cache; a GPU wants it worth the cost of its launches.
CPU_BATCH_BYTES = 1 << 20
GPU_BATCH_BYTES = 1 << 26
GROWTH = 4  # allowed between the source and the sink, as from 16 bits to complex
GPU_LANES = 3  # one batch arrives, one is worked on, and one leaves
MOST_FRAMES = 1 << 16


@dataclass(frozen=True)
class Appetite:
    """What one rank's device works best with."""

    lanes: int
    batch_bytes: int

    @classmethod
    def of(cls, device: Device, lanes: int | None) -> Self:
        if device.kind == "fpga":
            raise InputError("stream runs on cpu, cuda and opencl, not on fpga")
        if not isinstance(device, Accelerator):
            return cls(lanes or device.threads, CPU_BATCH_BYTES)
        size = GPU_BATCH_BYTES if device.info.by_default else CPU_BATCH_BYTES  # as for PoCL
        return cls(lanes or GPU_LANES, min(size, device.free_bytes // 256))


def share_out(
    stage: Stage, appetites: list[Appetite], batch: int | None
) -> tuple[list[tuple[int, int]], int]:
    """The lanes, each a rank and its number there, and the most frames in a batch."""
    most = max(appetite.lanes for appetite in appetites)
    lanes = [(rank, k) for k in range(most) for rank, a in enumerate(appetites) if k < a.lanes]
    batch = batch or min(_limits(stage, appetites, len(lanes)))
    batch = max(1, min(batch, *(MOST_VALUES // step.layout.pixels for step in stage.steps)))
    if stage.length is None:
        return lanes, batch
    return lanes[: -(-stage.length // batch)], min(batch, stage.length)


def _limits(stage: Stage, appetites: list[Appetite], lanes: int) -> list[int]:
    size, limits = max(appetite.batch_bytes for appetite in appetites), [MOST_FRAMES]
    for step in stage.steps:
        limits.append(size * (GROWTH if step.role == "filter" else 1) // step.layout.nbytes)
        if isinstance(step.task, Filter) and not step.task.batched:
            limits.append(1)
    for feed in stage.feeds.values():
        if feed.buffers is not None:  # leave the detector a share while every lane is full
            limits.append(len(feed.buffers) // (lanes + 1))
    if stage.length is not None:  # something for every rank
        limits.append(-(-stage.length // len(appetites)))
    return limits
