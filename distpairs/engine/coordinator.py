"""Rank 0's role: it has the index sorted and spread, deals tile ranges, and enters the partials."""

import math
import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache
from itertools import count
from typing import Any

import numpy as np

from distpairs.backends import gpu_index
from distpairs.base.errors import DeviceError, InputError, Interrupted, warn
from distpairs.base.host import require_memory, thread_limit, usable_cores
from distpairs.engine import messages
from distpairs.engine.checkpoint import Checkpoint, Saved
from distpairs.engine.ledger import Costs, Ledger, Partial, TileSet
from distpairs.engine.record import Progress, Record
from distpairs.engine.scheduler import LONGEST_WAIT, Scheduler
from distpairs.engine.worker import Worker, reason_of
from distpairs.pairs.channels import Sums, Table
from distpairs.pairs.grid import as_counted
from distpairs.pairs.index import Index, Shard
from distpairs.pairs.kernel import PairKernel
from distpairs.pairs.query import Query
from distpairs.pairs.sorting import Cut, Sorter
from distpairs.pairs.tiles import Tiling, list_tiles

SHORTEST_WAIT, TICK_SECONDS = 0.001, 0.05
FEW_PAIRS = 1 << 22  # are counted before a thread and a scheduler would have begun


@lru_cache(maxsize=1)
def _sorting_threads(threads: int, cores: frozenset[int]) -> ThreadPoolExecutor:
    """Kept for the next pool on the same cores: starting 16 is a fifth of a sort of 2e6 points."""
    return ThreadPoolExecutor(threads, "distpairs-sort")


os.register_at_fork(after_in_child=_sorting_threads.cache_clear)


@dataclass(frozen=True)
class _Sorted:
    cut: Cut
    key: int  # of its shard, on every worker
    shard: Shard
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
        self._held: dict[Index, _Sorted] = {}
        self._keys = count()
        self._node = [rank for rank in record.ranks if rank.host == record.ranks[0].host]
        # The node's other ranks are idle while rank 0 works alone, so it takes their threads too.
        cores, given = len(usable_cores()), sum(rank.threads for rank in self._node)
        allowed = int(min(cores, thread_limit(len(self._node)) * len(self._node)))
        self.threads = allowed if threads is None else max(min(given, cores), int(threads))
        for_cpu = any(rank.kind == "cpu" for rank in record.ranks)
        executor = _sorting_threads(self.threads, usable_cores())
        self._sorter = Sorter(executor, self.threads, for_cpu, worker.stop)

    def count(self, query: Query, resumable: bool = True) -> dict[str, Table]:
        query = as_counted(query)
        indexes = [query.index, query.other] if query.other else [query.index]
        with self.record.phase("sort"):
            cuts = [self._held[i].cut if i in self._held else self._sorter.cut(i) for i in indexes]
        kernel = PairKernel.of(query, cuts[0].exponents, cuts[-1].exponents)
        self._require_memory(kernel, cuts)
        checkpoint = self._checkpoint if resumable else None
        saved = checkpoint.resume(query, kernel, cuts[0]) if checkpoint else None
        if saved and not saved.missing:
            sums = saved.sums
        elif not query.pair_count:
            sums = kernel.empty_sums()
        else:
            try:
                sums = self._count(query, kernel, cuts, checkpoint, saved)
            finally:
                self._tell_all(messages.Drop(frozenset(held.key for held in self._held.values())))
                self.record.update_shares()
        if checkpoint:
            checkpoint.finish(sums)
        return query.tables(sums.values())

    def would_resume(self, query: Query) -> bool:
        return self._checkpoint is not None and self._checkpoint.goes_on_with(as_counted(query))

    def hold(self, index: Index) -> None:
        """Sort an index now, and keep it on every rank and device until the pool closes."""
        self._held[index] = self._sort(self._sorter.cut(index))

    def release(self, error: BaseException | None) -> None:
        serving = set(range(1, self._ranks))
        for rank in serving:
            self._worker.messenger.send(rank, messages.Release(error))
        while serving:
            if isinstance(message := self._receive(), messages.Released):
                serving.remove(message.rank)

    def _require_memory(self, kernel: PairKernel, cuts: list[Cut]) -> None:
        copies = 2 + 2 * len(self._node)  # the ledger, a partial, and two for each device
        threads = sum(rank.threads for rank in self._node if rank.kind == "cpu")
        cells, terms = math.prod(kernel.shape[1:]), len(kernel.channels) - 1
        private = cells * (4 + 4 * terms if kernel.family != "pruned" else 4 + 36 * terms)
        require_memory(
            sum(cut.sizes.nbytes for cut in cuts) + copies * kernel.sums_nbytes + threads * private,
            f"counting into {kernel.shape[0]:,} rows (by label) of {cells:,} bins",
        )

    def _sort(self, cut: Cut, order: np.ndarray | None = None) -> _Sorted:
        key = next(self._keys)
        with self.record.phase("sort"):
            self._tell_all(messages.Allocate(key, cut.sizes))
            shard, device = self._worker.shards[key], self._worker.device
            if self._ranks == 1 and order is None and gpu_index.suits(device, cut):
                made = gpu_index.fill(device, shard, cut)
                order = device.download(made if self._checkpoint else made[:0])
            else:
                order = self._sorter.fill(shard, cut, order)
        if self._ranks > 1:
            with self.record.phase("broadcast"):
                self._tell_all(messages.Spread(key))
        return _Sorted(cut, key, self._worker.shards[key], order)

    def _count(
        self,
        query: Query,
        kernel: PairKernel,
        cuts: list[Cut],
        checkpoint: Checkpoint | None,
        saved: Saved | None,
    ) -> Sums:
        is_small = self._ranks == 1 and not checkpoint and query.pair_count <= FEW_PAIRS
        if not is_small:
            every = self._checkpoint.every_seconds if self._checkpoint else math.inf
            self._tell_all(messages.Prepare(kernel, every))
        if saved:
            sides = [self._sort(saved.cut, saved.order)]
            tiling = Tiling(kernel, sides[0].shard, sides[0].shard, saved.strips)
            ledger = Ledger(query, tiling, saved.sums, saved.missing)
        else:
            sides = [self._held.get(cut.index) or self._sort(cut) for cut in cuts]
            tiling, dismissed = list_tiles(
                query, kernel, sides[0].shard, sides[-1].shard, self._sorter
            )
            ledger = Ledger(query, tiling, kernel.empty_sums(), TileSet([range(tiling.tile_count)]))
            ledger.sums.outside[0] = dismissed
            self.record.pairs += dismissed
        if is_small:
            self._count_here(ledger)
        else:
            self._complete(ledger, sides, checkpoint)
        ledger.check()
        return ledger.sums

    def _count_here(self, ledger: Ledger) -> None:
        start = time.perf_counter()
        try:
            partial = self._worker.count_here(ledger.tiling)
        except Exception as error:
            raise InputError(f"{self._name(0)} cannot take this job: {reason_of(error)}") from error
        ledger.sums.add(partial.sums)
        ledger.missing = TileSet()
        self.record.add_phase("count", seconds := time.perf_counter() - start)
        self.record.add_range(0, seconds, None)
        self.record.add_pairs(0, ledger.tiling.pair_count)
        self._progress(1.0)

    def _complete(
        self, ledger: Ledger, sides: list[_Sorted], checkpoint: Checkpoint | None
    ) -> None:
        tiling, order = ledger.tiling, sides[0].order
        keys = {side.shard: side.key for side in sides}
        costs = Costs(tiling.strips["first_tile"], tiling.strip_costs(self._sorter))
        scheduler = Scheduler(costs, ledger.missing, self._ranks)

        def tick() -> None:
            self._progress(scheduler.done)
            if checkpoint and checkpoint.is_due():
                checkpoint.save(ledger, order)

        try:
            if not self._working:
                raise DeviceError("every device has failed")
            self._tell_all(messages.Load((keys[tiling.a], keys[tiling.b]), tiling.strips))
            with self.record.phase("compile"):
                # All must take the query. Those that are behind join when they can.
                while self._working - self._behind - scheduler.holdings.keys():
                    self._handle(self._listen(), scheduler, ledger)
            self._deal(scheduler, ledger, tick)
        except (Interrupted, DeviceError) as error:
            if checkpoint and checkpoint.save_now(ledger, order):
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
