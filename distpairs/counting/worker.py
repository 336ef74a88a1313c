"""A rank's counting thread. It leaves the main thread free for messages and signals."""

import time
from queue import SimpleQueue
from threading import Thread

from distpairs.counting.driver import Driver, driver_for
from distpairs.counting.messages import Counted, Failed, Loaded, Prepare
from distpairs.devices.base import Device
from distpairs.errors import DistpairsError
from distpairs.pairs.tiles import Tiles
from distpairs.ranks.ledger import Report


class Worker:
    """Lives for one plan. It is given the tiles and then runs, and answers into `outbox`."""

    def __init__(self, rank: int, device: Device, order: Prepare, outbox: SimpleQueue) -> None:
        self._rank, self._device, self._order, self._outbox = rank, device, order, outbox
        self._inbox: SimpleQueue[Tiles | range | None] = SimpleQueue()
        self._driver: Driver | None = None
        self._dropped = False
        self._thread = Thread(target=self._work, name="distpairs-worker")
        self._thread.start()

    def give(self, item: Tiles | range) -> None:
        self._inbox.put(item)

    def drop(self) -> None:
        """Abandon the plan, without waiting for the device."""
        self._dropped = True
        self._inbox.put(None)
        if driver := self._driver:
            driver.cancel()

    def join(self) -> None:
        self.drop()
        self._thread.join()

    def _work(self) -> None:
        loading = True
        try:
            driver = self._driver = driver_for(self._device)
            driver.check(self._order.layout)
            if isinstance(tiles := self._inbox.get(), Tiles):
                driver.load(tiles)
                loading = False
                self._outbox.put(Loaded(self._rank, driver.guessed_rate))
                self._count(driver)
        except Exception as error:
            reason = str(error) if isinstance(error, DistpairsError) else repr(error)
            self._outbox.put(Failed(self._rank, reason, loading))
        finally:
            self._driver = None  # with its memory

    def _count(self, driver: Driver) -> None:
        unreported: list[range] = []
        last_report = time.perf_counter()
        while isinstance(run := self._inbox.get(), range) and not self._dropped:
            start = time.perf_counter()
            driver.count(run)
            if self._dropped:
                return
            unreported.append(run)
            report = None
            if (
                self._inbox.empty()
                or time.perf_counter() - last_report >= self._order.report_seconds
            ):
                report, unreported = Report(unreported, driver.hand_over()), []
                last_report = time.perf_counter()
            self._outbox.put(Counted(self._rank, time.perf_counter() - start, report))
