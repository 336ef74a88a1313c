"""A rank's counting thread. It leaves the main thread free for messages and signals."""

import time
from queue import Queue
from threading import Lock, Thread

from distpairs.counting.driver import Driver, driver_for
from distpairs.counting.messages import Counted, Delayed, Failed, Loaded, Prepare
from distpairs.devices.base import Device
from distpairs.errors import DistpairsError, InputError
from distpairs.pairs.tiles import Tiles
from distpairs.ranks.ledger import Report
from distpairs.ranks.pace import report_seconds

PATIENCE_SECONDS = 0.05  # for the last plan's worker to let go of the device


class Worker:
    """Lives for one plan. It is given the tiles and then runs, and answers into `outbox`."""

    def __init__(
        self,
        sender: tuple[int, int],  # the rank and plan of its answers
        device: Device,
        device_lock: Lock,
        order: Prepare,
        outbox: Queue,
    ) -> None:
        self._sender, self._device, self._order, self._outbox = sender, device, order, outbox
        self._inbox: Queue[Tiles | range | None] = Queue()
        self._driver: Driver | None = None
        self._dropped = False
        # A daemon, so that a device that hangs cannot keep a finished job alive.
        Thread(target=self._work, args=[device_lock], name="distpairs-worker", daemon=True).start()

    def give(self, item: Tiles | range) -> None:
        self._inbox.put(item)

    def drop(self) -> None:
        """Abandon the plan, without waiting for the device."""
        self._dropped = True
        self._inbox.put(None)
        if driver := self._driver:
            driver.cancel()

    def _work(self, device_lock: Lock) -> None:
        if not device_lock.acquire(timeout=PATIENCE_SECONDS):
            self._outbox.put(Delayed(*self._sender))
            while not device_lock.acquire(timeout=PATIENCE_SECONDS):
                if self._dropped:
                    return
        try:
            if not self._dropped:
                self._serve()
        except Exception as error:
            named = "" if isinstance(error, DistpairsError) else f"{type(error).__name__}: "
            reason = f"{named}{error}"
            self._outbox.put(Failed(*self._sender, reason, isinstance(error, InputError)))
        finally:
            self._driver = None  # with its memory
            device_lock.release()

    def _serve(self) -> None:
        driver = self._driver = driver_for(self._device)
        driver.check(self._order.layout)
        if not isinstance(tiles := self._inbox.get(), Tiles):
            return
        driver.load(tiles)
        self._outbox.put(Loaded(*self._sender, driver.guessed_rate))

        unreported: list[range] = []
        ended: float | None = None
        report_due = self._next_report(began := time.perf_counter())
        while isinstance(run := self._inbox.get(), range) and not self._dropped:
            start = time.perf_counter()
            driver.count(run)
            if self._dropped:
                return
            unreported.append(run)
            report = None
            if self._inbox.empty() or time.perf_counter() >= report_due:
                report, unreported = Report(unreported, driver.hand_over()), []
                report_due = self._next_report(began)
            waited, ended = ended and start - ended, time.perf_counter()
            self._outbox.put(Counted(*self._sender, ended - start, report, waited))

    def _next_report(self, began: float) -> float:
        order, now = self._order, time.perf_counter()
        seconds = report_seconds(order.ranks, order.layout.sums_nbytes, now - began)
        return now + min(seconds, order.checkpoint_seconds)
