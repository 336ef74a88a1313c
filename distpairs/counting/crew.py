"""Rank 0's line to every rank of a pool, itself included."""

from typing import Any

from distpairs.counting import messages
from distpairs.counting.record import Record
from distpairs.counting.station import Order, Station
from distpairs.errors import DeviceError, warn
from distpairs.ranks.pace import LONGEST_NAP

SHORTEST_NAP = 0.001


class Crew:
    """Outlives plans, and so remembers which devices are slow, and which have failed."""

    def __init__(self, station: Station, record: Record) -> None:
        self.station, self.record = station, record
        self.size = station.world.size
        self.working = set(range(self.size))
        self.rates: dict[int, float] = {}  # as measured on earlier plans

    def tell(self, rank: int, order: Order) -> None:
        if rank == 0:
            self.station.obey(order)
        else:
            self.station.mail.send(rank, order)

    def tell_all(self, order: Order) -> None:
        for rank in reversed(range(self.size)):  # rank 0 last, since it may wait for the others
            self.tell(rank, order)

    def listen(self, nap: float | None = 0.0) -> Any | None:
        """The next message from any rank. Without one, it sleeps a little, unless `nap` is None."""
        station = self.station
        message = station.answer(0) or station.mail.receive()
        if message is None and nap is not None:
            nap = SHORTEST_NAP if station.mail.is_sending() else max(nap, SHORTEST_NAP)
            message = station.answer(nap if self.size > 1 else LONGEST_NAP)
        if isinstance(message, messages.Signalled):
            station.stop.set()
        return message

    def retire(self, rank: int, reason: str) -> None:
        self.working.remove(rank)
        if not self.working:
            raise DeviceError(f"{self.name(rank)} failed, and no other device is left: {reason}")
        warn(f"{self.name(rank)} failed, so its tiles go to the other ranks: {reason}")

    def dismiss(self, error: BaseException | None) -> None:
        serving = set(range(1, self.size))
        for rank in serving:
            self.station.mail.send(rank, messages.Close(error))
        while serving:
            if isinstance(message := self.listen(), messages.Closed):
                serving.remove(message.rank)

    def name(self, rank: int) -> str:
        record = self.record.ranks[rank]
        return (
            record.device if self.size == 1 else f"rank {rank} on {record.host}, {record.device},"
        )
