"""What the coordinator deals: numbered units, whose sums add up in any order.

The tiles of a query are one kind of work, and whole frames another.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from distpairs.backends.device import Device, Driver
from distpairs.engine.store import Store
from distpairs.engine.units import Costs
from distpairs.pairs.channels import SparseSums
from distpairs.pairs.index import Shard
from distpairs.pairs.kernel import PairKernel


@dataclass(frozen=True)
class Site:
    """What a worker lends to the work."""

    driver: Driver
    kernel: PairKernel  # that the driver has checked
    shards: Mapping[int, Shard]  # that have been spread, by their keys
    store: Store
    device: Device
    threads: int  # of the host, to read and sort on

    @property
    def for_cpu(self) -> bool:
        return self.device.kind == "cpu"


class Counter(ABC):
    """A worker's side of the work.

    It is made, counts and closes on the counting thread, where it may take long and do I/O. An
    InputError in counting fails the job, and any other error only this device.
    """

    def __init__(self, driver: Driver) -> None:
        self.driver = driver

    @property
    def fetched_bytes(self) -> int:
        """From other ranks, so far."""
        return 0

    def expect(self, units: range) -> None:  # noqa: B027
        """From the main thread, at once: `count` will be given these, after those before."""

    @abstractmethod
    def count(self, units: range) -> int:
        """Returns the number of pairs that they have, to check the sums by."""

    def take_sums(self) -> Callable[[], SparseSums]:
        """As a driver's."""
        return self.driver.take_sums()

    def cancel(self) -> None:
        """From the main thread, at once: cut counting short, for good."""
        self.driver.cancel()

    def close(self) -> None:  # noqa: B027
        """Give back what garbage collection would not."""


Opener = Callable[[Site], Counter]


class Work(ABC):
    """Rank 0's side."""

    pair_count: int  # in all the units, and in none
    homes: Sequence[int] = ()  # the unit at which each rank does best to start
    needs_every_rank = False  # to answer, even with a failed device

    @property
    @abstractmethod
    def kernel(self) -> PairKernel: ...

    @abstractmethod
    def opener(self) -> Opener:
        """It is pickled, and each worker calls it."""

    @abstractmethod
    def costs(self) -> Costs: ...

    @abstractmethod
    def pairs_in(self, units: range) -> int: ...

    def layout(self) -> dict[str, np.ndarray]:
        """What a checkpoint must keep, for the units' numbers to mean the same after a resume."""
        return {}
