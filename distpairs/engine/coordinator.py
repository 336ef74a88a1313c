"""Rank 0's role: it has the index sorted and spread, deals tile ranges, and enters the partials."""

import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache
from itertools import count
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from distpairs.base.errors import DeviceError, InputError, Interrupted, warn
from distpairs.base.host import require_memory, usable_cores
from distpairs.engine import messages
from distpairs.engine.checkpoint import Checkpoint, Saved
from distpairs.engine.ledger import Costs, Ledger, Partial, TileSet
from distpairs.engine.record import Progress, Record
from distpairs.engine.scheduler import LONGEST_WAIT, Scheduler
from distpairs.engine.worker import Worker
from distpairs.pairs.channels import Table
from distpairs.pairs.grid import as_counted
from distpairs.pairs.index import Index, Layout
from distpairs.pairs.kernel import PairKernel
from distpairs.pairs.query import Query
from distpairs.pairs.sorting import Sorter
from distpairs.pairs.tiles import number_tiles

SHORTEST_WAIT, TICK_SECONDS = 0.001, 0.05


@lru_cache(maxsize=1)
def _sorting_threads(threads: int, cores: frozenset[int]) -> ThreadPoolExecutor:
    """Kept for the next pool on the same cores: starting 16 is a fifth of a sort of 2e6 points."""
    return ThreadPoolExecutor(threads, "distpairs-sort")


os.register_at_fork(after_in_child=_sorting_threads.cache_clear)


@dataclass(frozen=True)
class _Sorted:
    key: int  # of its shard, on every worker
    order: np.ndarray


class Coordinator:
    """Outlives queries, and so remembers which devices are slow, and which have failed."""

    def __init__(
        self,
        worker: Worker,
        record: Record,
        threads: int | None,
        progress: Progress,
        checkpoint: Checkpoint | None,
    ) -> None:
        self.record, self._worker, self._ranks = record, worker, worker.world.size
        self._progress, self._checkpoint = progress, checkpoint
        self._working = set(range(self._ranks))
        self._behind: set[int] = set()  # still on a range of an earlier query, for all we know
        self._rates: dict[int, float] = {}  # as measured on earlier queries
        self._held: WeakKeyDictionary[Index, _Sorted] = WeakKeyDictionary()
        self._keys = count()
        self._node = [rank for rank in record.ranks if rank.host == record.ranks[0].host]
        # The node's other ranks are idle while rank 0 works alone, so it takes their threads too.
        cores, given = len(usable_cores()), sum(rank.threads for rank in self._node)
        self.threads = cores if threads is None else max(min(given, cores), int(threads))
        for_cpu = any(rank.kind == "cpu" for rank in record.ranks)
        executor = _sorting_threads(self.threads, usable_cores())
        self._sorter = Sorter(executor, self.threads, for_cpu, worker.stop)

    def count(self, query: Query, resumable: bool = True, hold: bool = False) -> dict[str, Table]:
        """The query's tables. With `hold`, its index stays sorted and loaded while it exists."""
        query = as_counted(query)
        kernel, checkpoint = PairKernel.of(query), self._checkpoint if resumable else None
        saved = checkpoint.resume(query) if checkpoint else None
        if saved:
            ledger = saved.ledger(query, kernel.empty_sums())
        else:
            tiling = number_tiles(query)
            self._require_memory(kernel, Layout.of(tiling.blocks, query.index.weighted))
            ledger = Ledger(query, tiling, kernel.empty_sums(), TileSet([range(tiling.tile_count)]))
        if ledger.missing:
            try:
                every = self._checkpoint.every_seconds if self._checkpoint else np.inf
                self._tell_all(messages.Prepare(kernel, every))
                index = self._held.get(query.index) or self._sort(ledger, saved)
                if hold:
                    self._held[query.index] = index
                self._complete(ledger, kernel, index, checkpoint)
            finally:
                self._tell_all(messages.Drop(frozenset(held.key for held in self._held.values())))
                self.record.update_shares()
        ledger.check()
        if checkpoint:
            checkpoint.finish(ledger)
        return query.tables(ledger.sums.values())

    def release(self, error: BaseException | None) -> None:
        serving = set(range(1, self._ranks))
        for rank in serving:
            self._worker.messenger.send(rank, messages.Release(error))
        while serving:
            if isinstance(message := self._receive(), messages.Released):
                serving.remove(message.rank)

    def _require_memory(self, kernel: PairKernel, layout: Layout) -> None:
        copies = 2 + 2 * len(self._node)  # the ledger, a partial, and two for each device
        threads = sum(rank.threads for rank in self._node if rank.kind == "cpu")
        private = 4 * kernel.bins * sum(channel.words for channel in kernel.channels)
        require_memory(
            layout.nbytes + copies * kernel.sums_nbytes + threads * private,
            f"counting into {kernel.shape[0]:,} rows (by label) of {kernel.bins:,} bins",
        )

    def _sort(self, ledger: Ledger, saved: Saved | None) -> _Sorted:
        key, index, blocks = next(self._keys), ledger.query.index, ledger.tiling.blocks
        with self.record.phase("sort"):
            self._tell_all(messages.Allocate(key, Layout.of(blocks, index.weighted)))
            shard = self._worker.shards[key]
            order = self._sorter.fill(shard, index, blocks, saved.order if saved else None)
        with self.record.phase("broadcast"):
            self._tell_all(messages.Spread(key))
        return _Sorted(key, order)

    def _complete(
        self, ledger: Ledger, kernel: PairKernel, index: _Sorted, checkpoint: Checkpoint | None
    ) -> None:
        strips, shard = ledger.tiling.strips, self._worker.shards[index.key]
        costs = Costs(strips["first_tile"], self._sorter.strip_costs(kernel, shard, strips))
        scheduler = Scheduler(costs, ledger.missing, self._ranks)

        def tick() -> None:
            self._progress(scheduler.done)
            if checkpoint and checkpoint.is_due():
                checkpoint.save(ledger, index.order)

        try:
            if not self._working:
                raise DeviceError("every device has failed")
            self._tell_all(messages.Load(index.key, strips))
            with self.record.phase("compile"):
                # All must take the query. Those that are behind join when they can.
                while self._working - self._behind - scheduler.holdings.keys():
                    self._handle(self._listen(), scheduler, ledger)
            self._deal(scheduler, ledger, tick)
        except (Interrupted, DeviceError) as error:
            if checkpoint and checkpoint.save_now(ledger, index.order):
                kept = f"{scheduler.done:.0%} is kept in {checkpoint.path}"
                raise type(error)(f"{error}; {kept}, and the same command resumes") from None
            raise
        self._progress(1.0)

    def _deal(self, scheduler: Scheduler, ledger: Ledger, tick: Callable[[], None]) -> None:
        """Until the ledger is complete, calling `tick` now and then."""
        record, self._reducing = self.record, 0.0
        start = next_tick = record.now()

        def deal() -> None:
            for rank, tiles in scheduler.deal(record.now()):
                self._tell(rank, tiles)

        try:
            while ledger.missing:
                if record.now() >= next_tick:
                    next_tick = record.now() + TICK_SECONDS
                    tick()
                if (message := self._listen(wait=None)) is None:
                    scheduler.review(record.now())
                    deal()
                    message = self._listen(scheduler.wait)
                self._handle(message, scheduler, ledger)
                deal()
        finally:
            record.add_phase("count", record.now() - start - self._reducing)
            record.add_phase("reduce", self._reducing)
            holdings = scheduler.holdings.items()
            self._rates |= {rank: held.rate for rank, held in holdings if not held.guessed}
            self._behind |= {rank for rank, held in holdings if held.queued}

    def _handle(self, message: Any, scheduler: Scheduler, ledger: Ledger) -> None:
        if not isinstance(message, messages.Answer) or message.serial != self._worker.serial:
            return
        if (rank := message.rank) not in self._working:
            return
        self._behind.discard(rank)
        match message:
            case messages.Loaded(guessed_rate=rate):
                scheduler.join(rank, self._rates.get(rank, rate), rank not in self._rates)
            case messages.Counted(seconds=seconds, partial=partial, waited=waited):
                scheduler.finish(rank, seconds, self.record.now())
                self.record.add_range(rank, seconds, waited)
                if partial is not None:
                    self._enter(rank, partial, scheduler, ledger)
            case messages.Failed(reason=reason, refused=refused):
                # A device that was asked for must work at least once.
                if rank not in scheduler.holdings and (refused or rank not in self._rates):
                    raise InputError(f"{self._name(rank)} cannot take this job: {reason}")
                self._retire(rank, reason, scheduler)

    def _enter(self, rank: int, partial: Partial, scheduler: Scheduler, ledger: Ledger) -> None:
        start = time.perf_counter()
        try:
            pairs = ledger.enter(partial) if scheduler.welcomes_partial(rank) else None
        except DeviceError as error:
            return self._retire(rank, str(error), scheduler)
        scheduler.settle(rank, entered=pairs is not None)
        self.record.add_pairs(rank, pairs or 0)
        self._reducing += time.perf_counter() - start
        return None

    def _retire(self, rank: int, reason: str, scheduler: Scheduler) -> None:
        if rank in scheduler.holdings:
            scheduler.retire(rank)
        self._working.remove(rank)
        if not self._working:
            raise DeviceError(f"{self._name(rank)} failed, and no other device is left: {reason}")
        warn(f"{self._name(rank)} failed, so its tiles go to the other ranks: {reason}")

    def _tell(self, rank: int, order: messages.Order) -> None:
        if rank == 0:
            self._worker.obey(order)
        else:
            self._worker.messenger.send(rank, order)

    def _tell_all(self, order: messages.Order) -> None:
        for rank in reversed(range(self._ranks)):  # rank 0 last, since it may wait for the others
            self._tell(rank, order)

    def _listen(self, wait: float | None = 0.0) -> Any | None:
        if self._worker.stop.is_set():
            raise Interrupted("stopped by a signal")
        return self._receive(wait)

    def _receive(self, wait: float | None = 0.0) -> Any | None:
        """The next message from any rank. Without one, it waits a little, unless `wait` is None."""
        worker = self._worker
        message = worker.answer(0) or worker.messenger.receive()
        if message is None and wait is not None:
            wait = SHORTEST_WAIT if worker.messenger.is_sending() else max(wait, SHORTEST_WAIT)
            message = worker.answer(wait if self._ranks > 1 else LONGEST_WAIT)
        if isinstance(message, messages.Signalled):
            worker.stop.set()
        return message

    def _name(self, rank: int) -> str:
        own = self.record.ranks[rank]
        return own.device if self._ranks == 1 else f"rank {rank} on {own.host}, {own.device},"
