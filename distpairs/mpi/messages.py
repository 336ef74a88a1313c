"""Messages between ranks that never block: a waiting MPI call would spin a whole core."""

import time
from typing import Any

from distpairs.mpi.world import World


class Messenger:
    """Made and closed collectively, and used by the main thread alone."""

    def __init__(self, world: World) -> None:
        self._sending: list[Any] = []
        self._comm = None
        if world.size > 1:
            from mpi4py.util import pkl5

            self._comm = pkl5.Intracomm(world.comm.Dup())  # apart from the caller's own messages

    def send(self, rank: int, message: object) -> None:
        assert self._comm is not None
        self._sending.append(self._comm.isend(message, rank))

    def receive(self) -> Any | None:
        """The next message from any rank, if one has come."""
        if self._comm is None:
            return None
        # A probe that finds nothing may itself bring in a message.
        message = self._comm.improbe() or self._comm.improbe()
        return None if message is None else message.recv()

    def is_sending(self) -> bool:
        """Large messages move only while their sender keeps asking."""
        self._sending = [request for request in self._sending if not request.test()[0]]
        return bool(self._sending)

    def flush(self) -> None:
        while self.is_sending():
            time.sleep(0.001)

    def close(self) -> None:
        self.flush()
        if self._comm is not None:
            self._comm.Free()
