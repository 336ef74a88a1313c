"""Rank 0's role: it has an index sorted and spread, deals out the work, and enters the partials."""

import math
import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import count
from typing import Any

import numpy as np

from distpairs.backends import gpu_index
from distpairs.base.errors import (
    DeviceError,
    DistpairsError,
    InputError,
    Interrupted,
    Unsaved,
    warn,
)
from distpairs.base.host import require_memory, thread_limit, usable_cores
from distpairs.engine import messages
from distpairs.engine.checkpoint import Checkpoint, Saved, identity
from distpairs.engine.frames import Framed, Frames, FrameSums
from distpairs.engine.ledger import Ledger, Partial
from distpairs.engine.migration import from_version_1
from distpairs.engine.record import Progress, Record
from distpairs.engine.scheduler import LONGEST_WAIT, Scheduler
from distpairs.engine.tiled import Tiled, from_layout
from distpairs.engine.units import UnitSet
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
PATIENCE_SECONDS = 5.0  # for a rank to answer a roll call, which it does even while it counts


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
        self._unfinished: tuple[Ledger, Scheduler] | None = None  # that a checkpoint would save
        self._node = [rank for rank in record.ranks if rank.host == record.ranks[0].host]
        # The node's other ranks are idle while rank 0 works alone, so it takes their threads too.
        cores, given = len(usable_cores()), sum(rank.threads for rank in self._node)
        allowed = int(min(cores, thread_limit(len(self._node)) * len(self._node)))
        self.threads = allowed if threads is None else max(min(given, cores), int(threads))
        for_cpu = any(rank.kind == "cpu" for rank in record.ranks)
        executor = _sorting_threads(self.threads, usable_cores())
        self._sorter = Sorter(executor, self.threads, for_cpu, worker.stop)

    def count(self, query: Query, resumable: bool = True) -> dict[str, Table]:
        return query.tables(self._sums_of(query, resumable).values())

    def count_frames(self, frames: Frames, resumable: bool = True) -> FrameSums:
        """Every rank reads, sorts and counts whole frames, unless they are few and large."""
        work = Framed(frames, self._sorter)
        if not work.is_dealt_whole:
            return work.one_by_one(lambda query: self._sums_of(query, resumable).values())
        self._require_memory(work.kernel, [], frames.blocks)
        checkpoint = self._checkpoint if resumable else None
        saved = checkpoint.resume(frames.identity, work.empty_sums()) if checkpoint else None
        everything = UnitSet([range(len(frames.source))])
        ledger = Ledger(work, *(saved[:2] if saved else (work.empty_sums(), everything)))
        if ledger.missing:
            with self._counting():
                self._prepare(work.kernel, ledger.sums.buffer.nbytes)
                self._complete(ledger, checkpoint)
        ledger.check()
        if checkpoint:
            checkpoint.finish(ledger.sums)
        return work.result(ledger.sums)

    def would_resume(self, query: Query) -> bool:
        return self._checkpoint is not None and self._checkpoint.goes_on_with(as_counted(query))

    def hold(self, index: Index) -> None:
        """Sort an index now, and keep it on every rank and device until the pool closes."""
        self._held[index] = self._sort(self._sorter.cut(index))

    def saved(self, error: Interrupted | DeviceError) -> DistpairsError:
        """Save what the job has counted. Returns the error that ends it, which says how far."""
        checkpoint, (ledger, scheduler) = self._checkpoint, self._unfinished or (None, None)
        self._unfinished = None
        if checkpoint is None:
            return error
        if kept := checkpoint.save_now(ledger, scheduler.done if scheduler else 0.0):
            where = f"{checkpoint.path} keeps {kept}"
            return type(error)(f"{error}; {where}, and the same command resumes")
        if isinstance(error, Interrupted) and (ledger or "count" in self.record.phases):
            return Unsaved("stopped by a signal, and what was counted is not saved")
        return error

    def release(self, error: BaseException | None, value: Any = None) -> None:
        """`value` is for the other ranks, in case one is lost and so it cannot be broadcast."""
        worker = self._worker
        self._call_roll(set(range(1, self._ranks)), last=True)
        for rank in range(1, self._ranks):
            order = messages.Release(error, worker.lost, value if worker.lost else None)
            worker.messenger.send(rank, order)
        worker.messenger.flush(PATIENCE_SECONDS if worker.lost else math.inf)

    def _sums_of(self, query: Query, resumable: bool) -> Sums:
        query = as_counted(query)
        indexes = [query.index, query.other] if query.other else [query.index]
        with self.record.phase("sort"):
            cuts = [self._held[i].cut if i in self._held else self._sorter.cut(i) for i in indexes]
        kernel = PairKernel.of(query, cuts[0].exponents, cuts[-1].exponents)
        self._require_memory(kernel, cuts)
        checkpoint, saved = self._checkpoint if resumable else None, None
        if checkpoint:
            migrate = partial(from_version_1, cut=cuts[0])
            saved = checkpoint.resume(partial(identity, query), kernel.empty_sums(), migrate)
        if saved and not saved.missing:
            sums = saved.sums
        elif not query.pair_count:
            sums = kernel.empty_sums()
        else:
            with self._counting():
                sums = self._count_tiles(query, kernel, cuts, checkpoint, saved)
        if checkpoint:
            checkpoint.finish(sums)
        return sums

    @contextmanager
    def _counting(self) -> Iterator[None]:
        try:
            yield
        finally:
            self._tell_all(messages.Drop(frozenset(held.key for held in self._held.values())))
            self.record.update_shares()

    def _require_memory(self, kernel: PairKernel, cuts: list[Cut], blocks: int = 1) -> None:
        copies = blocks * (2 + 2 * len(self._node))  # the ledger, a partial, two for each device
        threads = sum(rank.threads for rank in self._node if rank.kind == "cpu")
        cells, terms = math.prod(kernel.shape[1:]), len(kernel.channels) - 1
        private = cells * (4 + 4 * terms if kernel.family != "pruned" else 4 + 36 * terms)
        require_memory(
            sum(cut.sizes.nbytes for cut in cuts) + copies * kernel.sums_nbytes + threads * private,
            f"counting into {kernel.shape[0]:,} rows (by label) of {cells:,} bins",
        )

    def _prepare(self, kernel: PairKernel, partial_bytes: int) -> None:
        every = self._checkpoint.every_seconds if self._checkpoint else math.inf
        self._tell_all(messages.Prepare(kernel, partial_bytes, every))

    def _sort(self, cut: Cut, order: np.ndarray | None = None) -> _Sorted:
        key, worker = next(self._keys), self._worker
        with self.record.phase("sort"):
            if not worker.lost:
                self._tell_all(messages.Allocate(key, cut.sizes))
            shard = Shard(cut.sizes) if worker.lost else worker.shards[key]
            if self._ranks == 1 and order is None and gpu_index.suits(worker.device, cut):
                made = gpu_index.fill(worker.device, shard, cut)
                order = worker.device.download(made if self._checkpoint else made[:0])
            else:
                order = self._sorter.fill(shard, cut, order)
        if self._ranks > 1:
            with self.record.phase("broadcast"):
                copy = messages.Copy(key, cut.sizes, shard.buffer)
                self._tell_all(copy if worker.lost else messages.Spread(key))
        return _Sorted(cut, key, shard, order)

    def _count_tiles(
        self,
        query: Query,
        kernel: PairKernel,
        cuts: list[Cut],
        checkpoint: Checkpoint | None,
        saved: Saved | None,
    ) -> Sums:
        is_small = self._ranks == 1 and not checkpoint and query.pair_count <= FEW_PAIRS
        if not is_small:
            self._call_roll(self._behind - {0})  # since spreading is collective
            self._prepare(kernel, kernel.sums_nbytes)
        if saved:
            cut, order, strips = from_layout(saved.layout, cuts[0])
            sides = [self._sort(cut, order)]
            tiling = Tiling(kernel, sides[0].shard, sides[0].shard, strips)
            sums, missing = saved.sums, saved.missing
        else:
            sides = [self._held.get(cut.index) or self._sort(cut) for cut in cuts]
            tiling, dismissed = list_tiles(
                query, kernel, sides[0].shard, sides[-1].shard, self._sorter
            )
            sums, missing = kernel.empty_sums(), UnitSet([range(tiling.tile_count)])
            sums.outside[0] = dismissed
            self.record.pairs += dismissed
        keys = {side.shard: side.key for side in sides}
        work = Tiled(query, tiling, self._sorter, (keys[tiling.a], keys[tiling.b]), sides[0].order)
        ledger = Ledger(work, sums, missing)
        if is_small:
            self._count_here(ledger, tiling)
        else:
            self._complete(ledger, checkpoint)
        ledger.check()
        return ledger.sums

    def _count_here(self, ledger: Ledger, tiling: Tiling) -> None:
        start = time.perf_counter()
        try:
            counted = self._worker.count_here(tiling)
        except Exception as error:
            raise InputError(f"{self._name(0)} cannot take this job: {reason_of(error)}") from error
        ledger.sums.add(counted.sums)
        ledger.missing = UnitSet()
        self.record.add_phase("count", seconds := time.perf_counter() - start)
        self.record.add_range(0, seconds, None)
        self.record.add_pairs(0, tiling.pair_count)
        self._progress(1.0)

    def _complete(self, ledger: Ledger, checkpoint: Checkpoint | None) -> None:
        scheduler = Scheduler(ledger.work.costs(), ledger.missing, self._ranks)
        self._unfinished = (ledger, scheduler) if checkpoint else None

        def tick() -> None:
            self._progress(scheduler.done)
            if checkpoint and checkpoint.is_due():
                checkpoint.save(ledger, scheduler.done)

        if not self._working:
            raise DeviceError("every device has failed")
        self._tell_all(messages.Load(ledger.work.opener()))
        with self.record.phase("compile"):
            # All must take the work. Those that are behind join when they can.
            while self._working - self._behind - scheduler.holdings.keys():
                self._handle(self._listen(), scheduler, ledger)
        self._deal(scheduler, ledger, tick)
        self._unfinished = None
        self._progress(1.0)

    def _deal(self, scheduler: Scheduler, ledger: Ledger, tick: Callable[[], None]) -> None:
        """Until the ledger is complete, calling `tick` now and then."""
        record, self._reducing = self.record, 0.0
        start = next_tick = record.now()

        def deal() -> None:
            for rank, units in scheduler.deal(record.now()):
                self._tell(rank, units)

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
                if refused:
                    raise InputError(reason)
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

    def _call_roll(self, ranks: set[int], last: bool = False) -> None:
        """A rank that does not answer is frozen or cut off, and is given up for good."""
        worker = self._worker
        for rank in ranks if last else ranks - worker.lost:
            worker.messenger.send(rank, messages.RollCall(last))
        silent, deadline = ranks - worker.lost, time.monotonic() + PATIENCE_SECONDS
        while silent:
            if isinstance(message := self._receive(), messages.Present):
                silent.discard(message.rank)
            if message is not None:
                deadline = time.monotonic() + PATIENCE_SECONDS
            elif time.monotonic() > deadline:
                break
        worker.lost |= silent
        self._working -= silent
        for rank in sorted(silent):
            warn(f"{self._name(rank)} has stopped answering, and the job goes on without it")

    def _tell(self, rank: int, order: messages.Order) -> None:
        if rank == 0:
            self._worker.obey(order)
        elif rank not in self._worker.lost:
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
            wait = SHORTEST_WAIT if worker.messenger.is_busy() else max(wait, SHORTEST_WAIT)
            message = worker.answer(wait if self._ranks > 1 else LONGEST_WAIT)
        if isinstance(message, messages.Signalled):
            worker.stop.set()
        return message

    def _name(self, rank: int) -> str:
        own = self.record.ranks[rank]
        return own.device if self._ranks == 1 else f"rank {rank} on {own.host}, {own.device},"
