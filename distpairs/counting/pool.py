"""A pool: the ranks' devices, on which rank 0 runs any number of plans."""

import socket
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from threading import Event
from typing import Any, TypeVar

import numpy as np

from distpairs.counting import messages
from distpairs.counting.record import RankRecord, Record
from distpairs.counting.station import Station
from distpairs.devices.cpu import usable_cores
from distpairs.devices.memory import require_memory
from distpairs.errors import DeviceError, DistpairsWarning, InputError, Interrupted
from distpairs.pairs.grid import as_counted
from distpairs.pairs.histogram import Histogram
from distpairs.pairs.numbering import Numbering, number_tiles
from distpairs.pairs.plan import Plan
from distpairs.pairs.sorting import Sorter
from distpairs.pairs.tiles import Layout, lay_out
from distpairs.ranks.binding import bind_device
from distpairs.ranks.checkpoint import Checkpoint
from distpairs.ranks.dealing import Dealer
from distpairs.ranks.ledger import Ledger
from distpairs.ranks.runs import Costs, TileSet
from distpairs.ranks.world import Comm, World, portable

T = TypeVar("T")
Progress = Callable[[float], None]

REPORT_BYTES_A_SECOND = 50e6  # what rank 0 is asked to add up
LONGEST_UNREPORTED_SECONDS = 10.0


def run_on_pool(
    work: Callable[["Pool"], T],
    devices: str | None = None,
    threads: int | None = None,
    bind: str | None = None,
    comm: Comm | None = None,
    progress: Progress | None = None,
    checkpoint: Checkpoint | None = None,
    stop: Event | None = None,
    share: bool = True,
) -> T:
    """Run `work(pool)` on rank 0 while the other ranks serve it. Every rank raises its error.

    Every rank returns its value too or, without `share`, the others return None. Setting `stop`
    on any rank saves the checkpoint and raises Interrupted.
    """
    world = World(comm)
    device = bind_device(world, devices, threads, bind)
    own = RankRecord(world.rank, socket.gethostname(), str(device), device.kind, device.threads)
    record = Record(world.allgather(own))
    station = Station(world, device, stop or Event())
    value: Any = None
    try:
        if world.rank == 0:
            # The node's other ranks are idle while rank 0 sorts, so it takes all its cores.
            pool = Pool(station, record, threads or len(usable_cores()), progress, checkpoint)
            try:
                value = work(pool)
            except BaseException as error:
                pool.close(portable(error))
                raise
            pool.close(None)
        elif failure := station.serve():
            raise failure
    finally:
        station.close()
    return world.bcast(value) if share else value


class Pool:
    def __init__(
        self,
        station: Station,
        record: Record,
        threads: int,
        progress: Progress | None,
        checkpoint: Checkpoint | None,
    ) -> None:
        self.record, self.threads = record, int(threads)  # threads for rank 0's own work
        self._station, self._checkpoint = station, checkpoint
        self._progress = progress or (lambda done: None)
        self._executor = ThreadPoolExecutor(self.threads, "distpairs-sort")
        self._ranks = range(station.world.size)
        self._failed: set[int] = set()

    def count(self, plan: Plan, resumable: bool = True) -> dict[str, Histogram]:
        """The plan's tables, by name."""
        edges, plan = plan.bins.edges, as_counted(plan)
        checkpoint = self._checkpoint if resumable else None
        saved = checkpoint.resume(plan) if checkpoint else None
        numbering = saved.numbering if saved else number_tiles(plan)
        layout = lay_out(plan, numbering)
        self._require_memory(layout)
        every_tile = TileSet([range(numbering.tile_count)])
        ledger = (
            saved.ledger(plan)
            if saved
            else Ledger(plan, numbering, layout.empty_sums(), every_tile)
        )
        if ledger.missing:
            try:
                order, costs = self._prepare(
                    plan, numbering, layout, saved.order if saved else None
                )
                self._deal(ledger, costs, self._load(), checkpoint, order)
            finally:
                self._tell_all(messages.Drop())
                self.record.update_shares()
        ledger.check()
        if checkpoint:
            checkpoint.finish(ledger)
        rows = ledger.sums.histogram(edges)
        return {name: plan.table(name, rows) for name in plan.table_shapes}

    def close(self, error: BaseException | None) -> None:
        self._executor.shutdown(cancel_futures=True)
        serving = set(self._ranks[1:])
        for rank in serving:
            self._station.mail.send(rank, messages.Close(error))
        while serving:
            if isinstance(message := self._next_message(), messages.Closed):
                serving.remove(message.rank)

    def _require_memory(self, layout: Layout) -> None:
        host = self.record.ranks[0].host
        neighbours = [rank for rank in self.record.ranks if rank.host == host]
        copies = 2 + 2 * len(neighbours)  # the ledger, a report, and two for each device
        require_memory(
            layout.nbytes + copies * layout.sums_nbytes,
            f"counting into {layout.row_count:,} rows (by label) of {layout.bins:,} bins",
        )

    def _prepare(
        self, plan: Plan, numbering: Numbering, layout: Layout, order: np.ndarray | None
    ) -> tuple[np.ndarray, Costs]:
        report_seconds = min(
            layout.sums_nbytes * len(self._ranks) / REPORT_BYTES_A_SECOND,
            LONGEST_UNREPORTED_SECONDS,
            self._checkpoint.every_seconds if self._checkpoint else np.inf,
        )
        with self.record.phase("sort"):
            self._tell_all(messages.Prepare(layout, report_seconds))
            assert self._station.tiles is not None
            sorter = Sorter(self._executor, self.threads)
            order = sorter.fill(self._station.tiles, plan, numbering, order)
            strip_costs = sorter.strip_costs(self._station.tiles)
        return order, Costs(numbering.strips["first_tile"], strip_costs)

    def _load(self) -> dict[int, float]:
        """Wait until every device has the plan, and return their guessed rates."""
        with self.record.phase("broadcast"):
            self._tell_all(messages.Load())
        rates, refusals = {}, []
        waiting = set(self._ranks)
        with self.record.phase("compile"):
            while waiting:
                match self._next_message():
                    case messages.Loaded(rank, rate) if rank not in self._failed:
                        rates[rank] = rate
                    case messages.Failed(rank, reason, loading=True) if rank not in self._failed:
                        refusals.append(f"{self._name(rank)} cannot take this job: {reason}")
                    case messages.Loaded(rank) | messages.Failed(rank, loading=True):
                        pass
                    case _:  # left over from the last plan
                        continue
                waiting.remove(rank)
        if refusals:
            raise InputError(refusals[0])
        if not rates:
            raise DeviceError("every device has failed")
        return rates

    def _deal(
        self,
        ledger: Ledger,
        costs: Costs,
        rates: dict[int, float],
        checkpoint: Checkpoint | None,
        order: np.ndarray,
    ) -> None:
        dealer = Dealer(costs, ledger.missing, rates)
        total = costs.of([range(ledger.numbering.tile_count)])
        start, reduced = self.record.now(), self.record.phases.get("reduce", 0.0)
        shown = -np.inf
        try:
            while ledger.missing:
                if self._station.stop.is_set():
                    raise Interrupted("stopped by a signal")
                for rank, run in dealer.deal(self.record.now()):
                    self._tell(rank, run)
                if self.record.now() - shown > 0.1:
                    shown = self.record.now()
                    self._progress(max(1 - costs.of(ledger.missing) / total, 0))
                if checkpoint and checkpoint.is_due():
                    checkpoint.save(ledger, order)
                self._handle(self._next_message(), dealer, ledger)
        except (Interrupted, DeviceError) as error:
            if checkpoint and checkpoint.save_now(ledger, order):
                done = max(1 - costs.of(ledger.missing) / total, 0)
                advice = f"{done:.0%} is kept in {checkpoint.path}, and the same command resumes"
                raise type(error)(f"{error}; {advice}") from None
            raise
        reducing = self.record.phases.get("reduce", 0.0) - reduced
        self.record.add_phase("count", self.record.now() - start - reducing)
        self._progress(1.0)

    def _handle(self, message: Any, dealer: Dealer, ledger: Ledger) -> None:
        match message:
            case messages.Failed(rank, reason) if rank in dealer.hands:
                self._retire(rank, reason, dealer)
            case messages.Counted(rank, seconds, report) if rank in dealer.hands:
                dealer.finish(rank, seconds, self.record.now())
                self.record.add_run(rank, seconds)
                if report is None:
                    return
                start = time.perf_counter()
                try:
                    self.record.add_pairs(rank, ledger.enter(report) or 0)
                    dealer.settle(rank)
                except DeviceError as error:
                    self._retire(rank, str(error), dealer)
                self.record.add_phase("reduce", time.perf_counter() - start)

    def _retire(self, rank: int, reason: str, dealer: Dealer) -> None:
        self._failed.add(rank)
        dealer.retire(rank)
        if not dealer.hands:
            raise DeviceError(f"{self._name(rank)} failed, and no other device is left: {reason}")
        message = f"{self._name(rank)} failed, so its tiles go to the other ranks: {reason}"
        warnings.warn(message, DistpairsWarning, stacklevel=2)

    def _next_message(self) -> Any | None:
        """From any rank, after a short wait at most."""
        station = self._station
        message = station.answer(0) or station.mail.receive()
        if message is None:
            station.mail.is_sending()
            message = station.answer(0.001 if len(self._ranks) > 1 else 0.05)
        if isinstance(message, messages.Signalled):
            station.stop.set()
        return message

    def _tell(self, rank: int, order: Any) -> None:
        if rank == 0:
            self._station.obey(order)
        else:
            self._station.mail.send(rank, order)

    def _tell_all(self, order: Any) -> None:
        for rank in reversed(self._ranks):  # rank 0 last, since it may wait for the others
            self._tell(rank, order)

    def _name(self, rank: int) -> str:
        record = self.record.ranks[rank]
        return record.device if len(self._ranks) == 1 else f"rank {rank}, {record.device},"
