"""A pool: open devices and ranks, on which any number of counts run."""

import os
import socket
from collections.abc import Callable, Sequence
from threading import Event
from typing import Any, Self, TypeVar

from distpairs.backends.device import USE_SPAWN
from distpairs.backends.discovery import bind_device
from distpairs.base.errors import DeviceError, InputError, Interrupted
from distpairs.base.host import thread_limit, usable_cores
from distpairs.engine.checkpoint import Checkpoint
from distpairs.engine.coordinator import Coordinator
from distpairs.engine.record import Progress, RankRecord, Record
from distpairs.engine.worker import Worker
from distpairs.mpi.world import Comm, World, portable

T = TypeVar("T")


class Pool:
    """Every method is collective. `stop`, on any rank, saves the checkpoint and interrupts."""

    def __init__(
        self,
        devices: str | None = None,
        threads: int | None = None,
        bind: str | None = None,
        comm: Comm | None = None,
        progress: Progress = lambda done: None,
        checkpoint: Checkpoint | None = None,
        stop: Event | None = None,
    ) -> None:
        world = self.world = World(comm)
        self._process = os.getpid()
        device = bind_device(world, devices, threads, bind)
        own = RankRecord(world.rank, socket.gethostname(), str(device), device.kind, device.threads)
        ranks, cores = zip(*world.allgather((own, usable_cores())), strict=True)
        self.record = Record(list(ranks))
        helpers = device.threads if threads else _host_threads(own, ranks, cores)
        self._worker = Worker(world, device, stop or Event(), helpers)
        if world.rank == 0:
            self._coordinator = Coordinator(
                self._worker, self.record, threads, progress, checkpoint
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        if os.getpid() == self._process:
            self._worker.close()

    def run(self, work: Callable[[Coordinator], T], share: bool = True) -> T:
        """Call `work` on rank 0 while the other ranks serve it. Every rank raises its error.

        Every rank returns its value too or, without `share`, the others return None.
        """
        if os.getpid() != self._process:
            raise InputError(f"this counter was opened before the process was forked, {USE_SPAWN}")
        value: Any = None
        if self.world.rank == 0:
            try:
                try:
                    value = work(self._coordinator)
                except (Interrupted, DeviceError) as error:
                    raise self._coordinator.saved(error) from None
            except BaseException as error:
                self._coordinator.release(portable(error))
                raise
            self._coordinator.release(None, value if share else None)
        else:
            release = self._worker.serve()
            if release.error is not None:
                raise release.error
            value = release.value
        return self.world.bcast(value) if share and not self._worker.lost else value


def _host_threads(
    own: RankRecord, ranks: Sequence[RankRecord], cores: Sequence[frozenset[int]]
) -> int:
    """For a rank's reading and sorting. Accelerators share the cores that count nothing."""
    if own.kind == "cpu":
        return own.threads
    node = [rank for rank in ranks if rank.host == own.host]
    idle = len(frozenset().union(*(cores[rank.rank] for rank in node)))
    idle -= sum(rank.threads for rank in node if rank.kind == "cpu")
    share = idle // sum(rank.kind != "cpu" for rank in node)
    return int(max(min(share, len(cores[own.rank]), thread_limit(len(node))), 1))
