"""Every rank's end of a pool: it carries out rank 0's orders on the rank's device."""

import atexit
from contextlib import suppress
from queue import Empty, Queue
from threading import Event, Lock
from typing import Any

from distpairs.counting.messages import Close, Closed, Counted, Drop, Load, Prepare, Signalled
from distpairs.counting.worker import Worker
from distpairs.devices.base import Device
from distpairs.pairs.tiles import Tiles
from distpairs.ranks.mail import Mail
from distpairs.ranks.pace import nap_seconds
from distpairs.ranks.sharing import Nodes
from distpairs.ranks.world import World

# A rank with no run in hand looks at the mail less often the longer that it has waited.
SHORTEST_NAP, LONGEST_IDLE_NAP = 0.0001, 0.005
# How long a device may take over an abandoned run: as the pool closes, and then as Python exits.
CLOSING_SECONDS, EXITING_SECONDS = 0.2, 10.0

Order = Prepare | Load | Drop | range


class Station:
    def __init__(self, world: World, device: Device, stop: Event) -> None:
        self.world, self.device, self.stop = world, device, stop
        self.mail = Mail(world)
        self.tiles: Tiles | None = None
        self.plan = 0  # how many have begun
        self._device_lock = Lock()
        self._nodes = Nodes(world)
        # Not a SimpleQueue: in Python 3.11, its `get` can miss a short timeout and wait for ever.
        self._answers: Queue[Any] = Queue()
        self._worker: Worker | None = None

    def obey(self, order: Order) -> None:
        match order:
            case Prepare(layout):
                self.plan += 1
                sender = self.world.rank, self.plan
                self._worker = Worker(sender, self.device, self._device_lock, order, self._answers)
                self.tiles = Tiles(layout, self._nodes.allocate(layout.nbytes))
            case Load() if self._worker and self.tiles:
                self._nodes.spread(self.tiles.buffer)
                self._worker.give(self.tiles)
            case range() if self._worker:
                self._worker.give(order)
            case Drop() if self._worker:
                self._worker.drop()
                self._worker = self.tiles = None

    def answer(self, timeout: float) -> Any | None:
        """The worker's next message, as soon as there is one."""
        with suppress(Empty):
            return self._answers.get(timeout=timeout)
        return None

    def serve(self) -> BaseException | None:
        """The life of a rank other than 0. Returns the error that rank 0 closed the pool with."""
        runs, waited, run_seconds, signalled = 0, 0.0, 0.0, False
        while not isinstance(order := self.mail.receive(), Close):
            if order is not None:
                with suppress(MemoryError):  # which rank 0 has too, and closes the pool with
                    self.obey(order)
                runs, waited = runs + 1 if isinstance(order, range) else 0, 0.0
                continue
            if self.stop.is_set() and not signalled:
                signalled = True
                self.mail.send(0, Signalled(self.world.rank))
            busy_nap = nap_seconds(max(run_seconds, waited)) if runs else 0.0
            nap = max(busy_nap, min(waited / 4, LONGEST_IDLE_NAP), SHORTEST_NAP)
            try:
                answer = self.answer(SHORTEST_NAP if self.mail.is_sending() else nap)
            except KeyboardInterrupt:
                self.stop.set()
                continue
            waited += nap
            if answer is not None:
                self.mail.send(0, answer)
                runs, waited = max(runs - 1, 0), 0.0
                run_seconds = answer.seconds if isinstance(answer, Counted) else 0.0
        self.mail.send(0, Closed(self.world.rank))
        return order.error

    def close(self) -> None:
        self.obey(Drop())
        self.mail.close()
        self._nodes.close()
        if self._device_lock.acquire(timeout=CLOSING_SECONDS):
            self.device.close()
        else:
            atexit.register(self._device_lock.acquire, timeout=EXITING_SECONDS)
