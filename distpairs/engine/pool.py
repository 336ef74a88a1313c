"""A pool: open devices and ranks, on which any number of counts run."""

import socket
from collections.abc import Callable
from threading import Event
from typing import Any, Self, TypeVar

from distpairs.backends.discovery import bind_device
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
        device = bind_device(world, devices, threads, bind)
        own = RankRecord(world.rank, socket.gethostname(), str(device), device.kind, device.threads)
        self.record = Record(world.allgather(own))
        self._worker = Worker(world, device, stop or Event())
        if world.rank == 0:
            self._coordinator = Coordinator(
                self._worker, self.record, threads, progress, checkpoint
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._worker.close()

    def run(self, work: Callable[[Coordinator], T], share: bool = True) -> T:
        """Call `work` on rank 0 while the other ranks serve it. Every rank raises its error.

        Every rank returns its value too or, without `share`, the others return None.
        """
        value: Any = None
        if self.world.rank == 0:
            try:
                value = work(self._coordinator)
            except BaseException as error:
                self._coordinator.release(portable(error))
                raise
            self._coordinator.release(None)
        elif (failure := self._worker.serve()) is not None:
            raise failure
        return self.world.bcast(value) if share else value
