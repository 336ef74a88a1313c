"""Workers on other ranks. Rank 0 keeps the sources and sinks, and lends out batches."""

import pickle
import time
from collections import defaultdict
from concurrent.futures import Future, ThreadPoolExecutor
from queue import Empty, Queue
from threading import Event
from typing import Any

from distpairs.backends.device import Device
from distpairs.base.errors import InputError
from distpairs.companions.stream.stages import Step
from distpairs.companions.stream.workers import Frames, Seconds, Worker, open_worker, spares_for
from distpairs.mpi.messages import Messenger
from distpairs.mpi.world import World, portable

WAIT_SECONDS = 2e-4
Address = tuple[int, int]  # a rank, and a lane of it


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
        threads: dict[Address, ThreadPoolExecutor] = defaultdict(lambda: ThreadPoolExecutor(1))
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
        self._messages.is_sending()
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
        self.spares = spares_for(steps, capacity)
        try:
            pickled = pickle.dumps((steps, capacity))
        except (pickle.PicklingError, AttributeError, TypeError) as error:
            raise InputError(f"a Python function cannot go to other ranks: {error}") from None
        exchange.call(address, "open", pickled)

    def process(self, batches: Frames) -> Frames:
        return self._exchange.call(self._address, "process", batches)

    def finish(self) -> tuple[Frames, Seconds]:
        return self._exchange.call(self._address, "finish")
