"""A pool: the ranks' devices, on which rank 0 runs any number of plans."""

import os
import socket
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from threading import Event
from typing import Any, TypeVar

import numpy as np

from distpairs.counting import messages
from distpairs.counting.crew import Crew
from distpairs.counting.foreman import Foreman
from distpairs.counting.record import Progress, RankRecord, Record
from distpairs.counting.station import Station
from distpairs.devices.cpu import usable_cores
from distpairs.errors import DeviceError, Interrupted
from distpairs.memory import require_memory
from distpairs.pairs.grid import as_counted
from distpairs.pairs.histogram import Histogram
from distpairs.pairs.numbering import number_tiles
from distpairs.pairs.plan import Plan
from distpairs.pairs.sorting import Sorter
from distpairs.pairs.tiles import Layout, lay_out
from distpairs.ranks.binding import bind_device
from distpairs.ranks.checkpoint import Checkpoint
from distpairs.ranks.ledger import Ledger
from distpairs.ranks.runs import Costs, TileSet
from distpairs.ranks.world import Comm, World, portable

T = TypeVar("T")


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
            pool = Pool(Crew(station, record), threads, progress, checkpoint)
            try:
                value = work(pool)
            except BaseException as error:
                pool.close(portable(error))
                raise
            pool.close(None)
        elif (failure := station.serve()) is not None:
            raise failure
    finally:
        station.close()
    return world.bcast(value) if share else value


@lru_cache(maxsize=1)
def _sorting_threads(threads: int, cores: frozenset[int]) -> ThreadPoolExecutor:
    """Kept for the next pool on the same cores: starting 16 is a fifth of a sort of 2e6 points."""
    return ThreadPoolExecutor(threads, "distpairs-sort")


os.register_at_fork(after_in_child=_sorting_threads.cache_clear)


class Pool:
    def __init__(
        self,
        crew: Crew,
        threads: int | None,
        progress: Progress | None,
        checkpoint: Checkpoint | None,
    ) -> None:
        self.record, self._crew, self._checkpoint = crew.record, crew, checkpoint
        self._progress = progress or (lambda done: None)
        self._node = [rank for rank in self.record.ranks if rank.host == self.record.ranks[0].host]
        # The node's other ranks are idle while rank 0 works alone, so it takes their threads too.
        cores, given = len(usable_cores()), sum(rank.threads for rank in self._node)
        self.threads = cores if threads is None else max(min(given, cores), int(threads))
        self._executor = _sorting_threads(self.threads, usable_cores())

    def count(self, plan: Plan, resumable: bool = True) -> dict[str, Histogram]:
        """The plan's tables, by name."""
        edges, plan = plan.bins.edges, as_counted(plan)
        checkpoint = self._checkpoint if resumable else None
        saved = checkpoint.resume(plan) if checkpoint else None
        numbering = saved.numbering if saved else number_tiles(plan)
        layout = lay_out(plan, numbering)
        self._require_memory(layout)
        if saved:
            ledger = saved.ledger(plan, layout.empty_sums())
        else:
            every_tile = TileSet([range(numbering.tile_count)])
            ledger = Ledger(plan, numbering, layout.empty_sums(), every_tile)
        if ledger.missing:
            try:
                order, costs = self._sort(ledger, layout, saved.order if saved else None)
                self._complete(ledger, costs, checkpoint, order)
            finally:
                self._crew.tell_all(messages.Drop())
                self.record.update_shares()
        ledger.check()
        if checkpoint:
            checkpoint.finish(ledger)
        rows = ledger.sums.histogram(edges)
        return {name: plan.table(name, rows) for name in plan.table_shapes}

    def close(self, error: BaseException | None) -> None:
        self._crew.dismiss(error)

    def _require_memory(self, layout: Layout) -> None:
        copies = 2 + 2 * len(self._node)  # the ledger, a report, and two for each device
        threads = sum(rank.threads for rank in self._node if rank.kind == "cpu")
        private = layout.bins * (4 + 8 * layout.has("weighted") + 4 * layout.has("offsets"))
        require_memory(
            layout.nbytes + copies * layout.sums_nbytes + threads * private,
            f"counting into {layout.row_count:,} rows (by label) of {layout.bins:,} bins",
        )

    def _sort(
        self, ledger: Ledger, layout: Layout, order: np.ndarray | None
    ) -> tuple[np.ndarray, Costs]:
        checkpoint_seconds = self._checkpoint.every_seconds if self._checkpoint else np.inf
        with self.record.phase("sort"):
            self._crew.tell_all(messages.Prepare(layout, self._crew.size, checkpoint_seconds))
            for_cpu = any(rank.kind == "cpu" for rank in self.record.ranks)
            sorter = Sorter(self._executor, self.threads, for_cpu, self._crew.station.stop)
            tiles = self._crew.station.tiles
            assert tiles is not None
            order = sorter.fill(tiles, ledger.plan, ledger.numbering, order)
            return order, Costs(ledger.numbering.strips["first_tile"], sorter.strip_costs(tiles))

    def _complete(
        self, ledger: Ledger, costs: Costs, checkpoint: Checkpoint | None, order: np.ndarray
    ) -> None:
        foreman = Foreman(self._crew, ledger, costs)

        def tick() -> None:
            self._progress(foreman.done)
            if checkpoint and checkpoint.is_due():
                checkpoint.save(ledger, order)

        try:
            with self.record.phase("broadcast"):
                self._crew.tell_all(messages.Load())
            with self.record.phase("compile"):
                foreman.wait_for_devices()
            foreman.count(tick)
        except (Interrupted, DeviceError) as error:
            if checkpoint and checkpoint.save_now(ledger, order):
                kept = f"{foreman.done:.0%} is kept in {checkpoint.path}"
                raise type(error)(f"{error}; {kept}, and the same command resumes") from None
            raise
        self._progress(1.0)
