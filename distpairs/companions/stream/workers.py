"""Takes batches through the steps of a stage: on a CPU thread, on a queue of an accelerator, or on
another rank. Rank 0 keeps the sources and sinks, and lends out batches.
"""

import pickle
import time
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Collection
from concurrent.futures import Future
from itertools import pairwise
from queue import Empty, Queue
from threading import Event
from typing import Any

import numpy as np

from distpairs.backends.device import Device
from distpairs.backends.discovery import open_queue
from distpairs.base.errors import InputError
from distpairs.base.threads import Threads
from distpairs.companions.stream.graph import naming
from distpairs.companions.stream.stages import Step
from distpairs.companions.stream.task import Launch
from distpairs.mpi.messages import Messenger
from distpairs.mpi.world import World, portable

TIMED_EVERY = 8
Frames = list[np.ndarray]
Seconds = dict[str, float]  # by task

WAIT_SECONDS = 2e-4
Address = tuple[int, int]  # a rank, and a lane of it


class Worker(ABC):
    """Made and used by one thread. Lists follow the order of the steps of that role."""

    spares: Frames  # for each source, the best place for a batch

    @abstractmethod
    def process(self, batches: Frames) -> Frames:
        """From each source's frames to each sink's, which last until the next call."""

    @abstractmethod
    def finish(self) -> tuple[Frames, Seconds]:
        """Each reduction's sum, and the seconds that each task took."""


def open_worker(
    device: Device, steps: list[Step], capacity: int, direct: Collection[Step] = ()
) -> Worker:
    """A worker with all compiled and planned. `direct` are sources whose batches are pinned."""
    worker: Worker = (
        CpuWorker(steps, capacity)
        if device.kind == "cpu"
        else AcceleratorWorker(device, steps, capacity, direct)
    )
    worker.process([spare[:0] for spare in worker.spares])
    return worker


def _spares_for(steps: list[Step], capacity: int) -> Frames:
    sources = (step.layout for step in steps if step.role == "source")
    return [np.empty(layout.shape(capacity), layout.dtype) for layout in sources]


class CpuWorker(Worker):
    def __init__(self, steps: list[Step], capacity: int) -> None:
        self._steps = steps
        self.spares = _spares_for(steps, capacity)
        self._sums = {
            step: np.zeros(step.inputs[0].layout.shape(1))
            for step in steps
            if step.role == "reduction"
        }
        self._seconds: Seconds = defaultdict(float)
        self._last_user = {each: step for step in steps for each in step.inputs}

    @np.errstate(all="ignore")  # a dead pixel gives NaN on every device, and no warning
    def process(self, batches: Frames) -> Frames:
        arrays: dict[Step, np.ndarray] = {}
        sources, outputs, count = iter(batches), [], len(batches[0])
        for step in self._steps:
            started, inputs = time.perf_counter(), [arrays[each] for each in step.inputs]
            task: Any = step.task
            with naming(step.label):
                if step.role == "source":
                    arrays[step] = next(sources)
                elif step.role == "constant" and step.held:
                    arrays[step] = step.held.frame
                elif step.role == "filter":
                    arrays[step] = task.compute(*inputs)
                elif step.role == "reduction":
                    self._sums[step] += task.compute(*inputs)
                else:
                    outputs.append(inputs[0] if step.needs_frames else np.empty(0))
            for each in step.inputs:
                if self._last_user[each] is step:  # its memory is still in cache for the next
                    del arrays[each]
            self._seconds[step.label] += time.perf_counter() - started if count else 0
        return outputs

    def finish(self) -> tuple[Frames, Seconds]:
        return list(self._sums.values()), self._seconds


class AcceleratorWorker(Worker):
    """All its memory is taken at the start. Frames cross the bus at sources and sinks alone."""

    def __init__(
        self, device: Device, steps: list[Step], capacity: int, direct: Collection[Step]
    ) -> None:
        self._queue, self._name = open_queue(device), str(device)
        self._steps, self._direct = steps, direct
        self._arrays: dict[Step, Any] = {}
        self._pinned: dict[Step, np.ndarray] = {}
        self._launches: dict[Step, Launch] = {}
        self._seconds: Seconds = defaultdict(float)
        self._sampled: Seconds = defaultdict(float)
        self._batches = self._frames = self._sampled_frames = 0
        for step in steps:
            with naming(step.label):
                self._prepare(step, capacity)
        self._sources = [step for step in steps if step.role == "source"]
        self._sinks = [step for step in steps if step.role == "sink"]
        self.spares = [self._pinned[step] for step in self._sources]

    def _prepare(self, step: Step, capacity: int) -> None:
        queue, inputs = self._queue, [self._arrays[each] for each in step.inputs]
        shape, dtype = step.layout.shape(capacity), step.layout.dtype
        task: Any = step.task
        if step.role == "reduction":
            shape, dtype = step.inputs[0].layout.shape(1), np.dtype(np.float64)
        elif step.role == "constant":
            shape = step.layout.shape(1)
        if step.role != "sink":
            self._arrays[step] = queue.zeros(shape, dtype)

        if step.role == "source":
            self._pinned[step] = queue.pinned(shape, dtype)
        elif step.role == "constant" and step.held:
            queue.copy_in(step.held.frame, self._arrays[step])
        elif step.role != "sink":
            self._launches[step] = task.prepare(queue, self._arrays[step], *inputs)
        elif step.needs_frames:
            host = self._pinned[step] = queue.pinned(shape, dtype)
            self._launches[step] = lambda count: queue.copy_out(inputs[0], host[:count])

    def process(self, batches: Frames) -> Frames:
        queue, count = self._queue, len(batches[0])
        given = dict(zip(self._sources, batches, strict=True))
        for step, frames in given.items():
            if step not in self._direct and not np.may_share_memory(frames, self._pinned[step]):
                started = time.perf_counter()
                given[step] = self._pinned[step][:count]
                given[step][...] = frames
                self._seconds[step.label] += time.perf_counter() - started

        # Marks cost the host as much as launches do, so a sample of the batches stands for all.
        timed = count > 0 and self._batches % TIMED_EVERY == 0
        self._batches += count > 0
        labels, marks = [], [queue.mark()] if timed else []
        for step in self._steps:
            if step in given:
                queue.copy_in(given[step], self._arrays[step])
            elif step in self._launches:
                with naming(step.label):
                    self._launches[step](count)
            else:
                continue
            if timed:
                labels.append(step.label)
                marks.append(queue.mark())
        with naming(self._name):
            queue.wait()
        for label, pair in zip(labels, pairwise(marks), strict=True):
            self._sampled[label] += queue.seconds_between(*pair)
        self._frames += count
        self._sampled_frames += count * timed
        return [self._pinned.get(step, np.empty(0))[:count] for step in self._sinks]

    def finish(self) -> tuple[Frames, Seconds]:
        sums = []
        for step, array in self._arrays.items():
            if step.role == "reduction":
                sums.append(np.empty(array.shape))
                self._queue.copy_out(array, sums[-1])
        self._queue.wait()
        for label, seconds in self._sampled.items():
            self._seconds[label] += seconds * self._frames / self._sampled_frames
        return sums, self._seconds


class Exchange:
    """Carries the lanes' calls between ranks. Only the main thread may use MPI."""

    def __init__(self, world: World, halt: Event) -> None:
        self._world, self._halt, self._messages = world, halt, Messenger(world)
        # Not a SimpleQueue: in Python 3.11, its `get` can miss a short timeout and wait for ever.
        self._outbox: Queue[tuple[int, Any]] = Queue()
        self._awaited: dict[Address, Future[Any]] = {}

    def call(self, address: Address, method: str, *arguments: Any) -> Any:
        """From a lane of rank 0."""
        answer = self._awaited[address] = Future()
        self._outbox.put((address[0], (address, method, arguments)))
        return answer.result()

    def attend(self) -> None:
        """On rank 0, again and again while lanes run."""
        if self._world.size == 1:
            return time.sleep(0.002)
        match self._next_message():
            case "halt":
                self._halt.set()
            case (address, BaseException() as error):
                self._awaited.pop(address).set_exception(error)
            case (address, value):
                self._awaited.pop(address).set_result(value)
        return None

    def serve(self, device: Device) -> None:
        """On the other ranks, until rank 0 closes."""
        threads: dict[Address, Threads] = defaultdict(Threads)
        workers: dict[Address, Worker] = {}

        def answer(address: Address, method: str, arguments: tuple[Any, ...]) -> None:
            value: Any = None
            try:
                if method == "open":
                    workers[address] = open_worker(device, *pickle.loads(arguments[0]))
                elif method == "process":
                    value = workers[address].process(*arguments)
                else:
                    value = workers.pop(address).finish()
            except BaseException as error:
                value = portable(error)
            self._outbox.put((0, (address, value)))

        told = False
        while (message := self._next_message()) != "close":
            if message is not None:
                threads[message[0]].submit(answer, *message)
            if self._halt.is_set() and not told:
                told = True
                self._messages.send(0, "halt")
        for thread in threads.values():
            thread.shutdown()

    def close(self) -> None:
        if self._world.rank == 0:
            for rank in range(1, self._world.size):
                self._messages.send(rank, "close")
        self._messages.close()

    def _next_message(self) -> Any:
        self._messages.is_busy()
        if (message := self._messages.receive()) is None:
            try:
                self._messages.send(*self._outbox.get(timeout=WAIT_SECONDS))
            except Empty:
                return None
        return message


class RemoteWorker(Worker):
    def __init__(
        self, exchange: Exchange, address: Address, steps: list[Step], capacity: int
    ) -> None:
        self._exchange, self._address = exchange, address
        self.spares = _spares_for(steps, capacity)
        try:
            pickled = pickle.dumps((steps, capacity))
        except (pickle.PicklingError, AttributeError, TypeError) as error:
            raise InputError(f"a Python function cannot go to other ranks: {error}") from None
        exchange.call(address, "open", pickled)

    def process(self, batches: Frames) -> Frames:
        return self._exchange.call(self._address, "process", batches)

    def finish(self) -> tuple[Frames, Seconds]:
        return self._exchange.call(self._address, "finish")
