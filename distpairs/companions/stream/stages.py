"""Cuts a graph into stages, and gives each its lanes and its size of batch.

Within a stage all frames advance together. A stream ends at an average, and where a single frame
serves a longer stream. That frame is held, and a later stage starts from it.
"""

from dataclasses import dataclass, field, replace
from graphlib import TopologicalSorter
from typing import Literal, Self

import numpy as np

from distpairs.backends.device import Accelerator, Device
from distpairs.base.errors import InputError
from distpairs.companions.stream.frames import Batch, CountedFeed, Drain, Feed, Layout
from distpairs.companions.stream.graph import MOST_VALUES, Node
from distpairs.companions.stream.task import Filter, Reduction, Sink, Task

# A processor wants a batch in its cache; a GPU wants it worth the cost of its launches.
CPU_BATCH_BYTES = 1 << 20
GPU_BATCH_BYTES = 1 << 26
GROWTH = 4  # allowed between the source and the sink, as from 16 bits to complex
GPU_LANES = 3  # one batch arrives, one is worked on, and one leaves
MOST_FRAMES = 1 << 16


class Held(CountedFeed, Drain):
    """One frame, between the stage that makes it and the stage that uses it."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.frame = np.empty(0)

    def put(self, batch: Batch) -> None:
        self.frame = batch.frames.copy()

    def frames(self, first: int, spare: np.ndarray) -> np.ndarray:
        spare[...] = self.frame
        return spare


@dataclass(eq=False)
class Step:
    """What a worker does for one task. It goes to every rank."""

    role: Literal["source", "constant", "filter", "reduction", "sink"]
    layout: Layout
    label: str = ""  # none for the steps that only pass a held frame on
    task: Task | None = None
    inputs: list["Step"] = field(default_factory=list)
    held: Held | None = None

    @property
    def needs_frames(self) -> bool:
        return not isinstance(self.task, Sink) or self.task.needs_frames


@dataclass(eq=False)
class Stage:
    steps: list[Step]  # each after its inputs
    feeds: dict[Step, Feed]
    after: list[Step] = field(default_factory=list)  # of earlier stages, whose frames it needs

    @property
    def length(self) -> int | None:
        return next(iter(self.feeds)).layout.length

    @property
    def is_epilogue(self) -> bool:
        """Whether it only passes on what earlier stages have made."""
        return all(isinstance(feed, Held) for feed in self.feeds.values())


def cut(nodes: list[Node]) -> list[Stage]:
    """The stages, in an order in which they can run."""
    stage_of: dict[Step, Stage] = {}
    outlet: dict[Node, Step] = {}

    def start(step: Step, feed: Feed, after: list[Step]) -> Step:
        stage_of[step] = Stage([step], {step: feed}, after)
        return step

    def append(step: Step) -> Step:
        stage, *others = (stage_of[each] for each in step.inputs if each.role != "constant")
        for other in others:
            stage.steps += other.steps
            stage.feeds |= other.feeds
            stage.after += other.after
        stage.steps += [*(each for each in step.inputs if each.role == "constant"), step]
        stage_of.update(dict.fromkeys(stage.steps, stage))
        return step

    def maker_of(step: Step) -> Step:
        """The step that holds this one's single frame."""
        if step.held is not None:  # an average's frame is held already
            return stage_of.pop(step).after[0]
        return append(Step("sink", step.layout, inputs=[step], held=Held(step.layout)))

    for node in nodes:
        step = Step("filter", node.layout, node.label, node.task, [outlet[n] for n in node.inputs])
        if node.feed is not None:
            outlet[node] = start(replace(step, role="source", task=None), node.feed, [])
        elif isinstance(node.task, Sink):
            append(replace(step, role="sink"))
        elif isinstance(node.task, Reduction):
            held = Held(node.layout)
            maker = append(replace(step, role="reduction", held=held))
            outlet[node] = start(Step("source", node.layout, held=held), held, [maker])
        else:
            makers = []
            for k, each in enumerate(step.inputs):
                if each.layout.length == 1 != node.layout.length:
                    makers.append(maker_of(each))
                    step.inputs[k] = Step("constant", each.layout, held=makers[-1].held)
            outlet[node] = append(step)
            stage_of[step].after += makers

    needs = {stage: [stage_of[step] for step in stage.after] for stage in stage_of.values()}
    return list(TopologicalSorter(needs).static_order())


@dataclass(frozen=True)
class Preference:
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
    stage: Stage, preferences: list[Preference], batch: int | None
) -> tuple[list[tuple[int, int]], int]:
    """The lanes, each a rank and its number there, and the most frames in a batch."""
    most = max(preference.lanes for preference in preferences)
    lanes = [(rank, k) for k in range(most) for rank, p in enumerate(preferences) if k < p.lanes]
    batch = batch or min(_limits(stage, preferences, len(lanes)))
    batch = max(1, min(batch, *(MOST_VALUES // step.layout.pixels for step in stage.steps)))
    if stage.length is None:
        return lanes, batch
    return lanes[: -(-stage.length // batch)], min(batch, stage.length)


def _limits(stage: Stage, preferences: list[Preference], lanes: int) -> list[int]:
    size, limits = max(preference.batch_bytes for preference in preferences), [MOST_FRAMES]
    for step in stage.steps:
        limits.append(size * (GROWTH if step.role == "filter" else 1) // step.layout.nbytes)
        if isinstance(step.task, Filter) and not step.task.batched:
            limits.append(1)
    for feed in stage.feeds.values():
        if feed.buffers is not None:  # leave the detector a share while every lane is full
            limits.append(len(feed.buffers) // (lanes + 1))
    if stage.length is not None:  # something for every rank
        limits.append(-(-stage.length // len(preferences)))
    return limits
