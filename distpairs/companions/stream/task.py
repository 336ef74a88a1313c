"""The four kinds of task. Each task is a module of `tasks/` that names its class `TASK`.

A task's fields are its properties. It keeps no state: every lane of every rank shares it.
"""

import pkgutil
from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from importlib import import_module
from pathlib import Path
from threading import Event
from typing import Any, ClassVar, Literal, Self

import numpy as np

from distpairs.backends.device import DeviceArray, Queue
from distpairs.base.errors import InputError
from distpairs.base.options import Options
from distpairs.companions.stream.frames import Drain, Feed, Layout

TASKS = "distpairs.companions.stream.tasks"
Launch = Callable[[int], None]  # queues the work on the first so many frames of a batch
BitDepth = Literal[8, 16, 32]


@dataclass
class Setting:
    """What the tasks of one run share, on rank 0."""

    folder: Path  # where relative paths start
    rings: Path  # where rings with a plain name lie
    objects: Mapping[str, Any]
    halt: Event  # whoever waits looks at this
    datasets: dict[str, np.ndarray] = field(default_factory=dict)  # for the result
    attributes: dict[str, Any] = field(default_factory=dict)


class Task(Options):
    inputs: ClassVar[int | None] = 1  # None for any number

    def resolved(self, setting: Setting) -> Self:
        """The task, with what its properties name loaded, so that it can go to other ranks."""
        return self

    def reads(self) -> list[Path]:
        return []

    def writes(self) -> list[Path]:
        return []


class Source(Task):
    inputs = 0

    @abstractmethod
    def open(self, setting: Setting) -> Feed: ...


class Sink(Task):
    @property
    def needs_frames(self) -> bool:
        return True

    def check(self, layout: Layout) -> None:
        """Refuse now what `open` or the drain would fail on."""

    @abstractmethod
    def open(self, layout: Layout, setting: Setting) -> Drain: ...


class Filter(Task):
    """Makes one frame from one frame of each input.

    Arrays are (frames, height, width). An input that is a single frame has a first axis of 1.
    Before the stream starts, each method is tried on a batch of no frames.
    """

    batched: ClassVar[bool] = True  # False if frames should come singly

    @abstractmethod
    def layout(self, *inputs: Layout) -> Layout:
        """What comes out, or an InputError."""

    @abstractmethod
    def compute(self, *frames: np.ndarray) -> np.ndarray:
        """The work on the CPU. It leaves its inputs as they are."""

    def prepare(self, queue: Queue, out: DeviceArray, *frames: DeviceArray) -> Launch:
        """The work on an accelerator. Unless a task has better, a round trip to `compute`."""
        *inputs, result = (queue.pinned(array.shape, array.dtype) for array in (*frames, out))

        def launch(count: int) -> None:
            for array, host in zip(frames, inputs, strict=True):
                queue.copy_out(array, host[:count])
            queue.wait()
            result[:count] = self.compute(*(host[:count] for host in inputs))
            queue.copy_in(result[:count], out)

        return launch


class Reduction(Filter):
    """Makes frames from a whole stream, by way of a sum over its frames, in float64.

    `compute` returns a batch's sum, and `prepare` adds that to `out`.
    """

    @abstractmethod
    def finish(self, total: np.ndarray, count: int) -> np.ndarray:
        """The frame that comes out, from the sum over `count` frames."""


def task_names() -> list[str]:
    return [
        module.name.replace("_", "-")
        for module in pkgutil.iter_modules(import_module(TASKS).__path__)
    ]


def task_class(name: str) -> type[Task]:
    names, plain = task_names(), name.lower().replace("_", "-")
    if plain not in names:
        near = get_close_matches(plain, names, n=1)
        hint = f"did you mean {near[0]}?" if near else f"there are {', '.join(names)}"
        raise InputError(f"there is no such task; {hint}")
    return import_module(f"{TASKS}.{plain.replace('-', '_')}").TASK
