"""A grid cut into equal slabs along its first axis, and the exchange of their edges."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from itertools import pairwise

import numpy as np

from distpairs.base.errors import InputError
from distpairs.mpi.world import World

UPWARD, DOWNWARD = 7101, 7102  # tags; with two ranks on a ring, both neighbours are the same
POLL_SECONDS = 1e-4


def share(items: range, part: int, parts: int) -> range:
    return items[len(items) * part // parts : len(items) * (part + 1) // parts]


class Slabs:
    """One slab for each rank, with copies of its neighbours' nearest layers on either side.

    A device that takes `depth` steps in one pass needs that many of these ghost layers. All ranks
    settle on the least depth that any offers. A rank alone has no ghosts. Collective.
    """

    def __init__(self, world: World, length: int, depth: int, *, periodic: bool, of: str) -> None:
        if world.size > length:
            raise InputError(f"{world.size} ranks cannot share {length} {of}: use fewer ranks")
        self.world, self.length, self.periodic = world, length, periodic
        self._bounds = [length * rank // world.size for rank in range(world.size + 1)]
        self.start, self.stop = self._bounds[world.rank : world.rank + 2]
        self.depth = min(*world.allgather(depth), length // world.size)
        self.ghosts = self.depth if world.size > 1 else 0

    @property
    def own(self) -> range:
        """The rank's own layers, numbered within its slab."""
        return range(self.ghosts, self.ghosts + self.stop - self.start)

    def with_ghosts(self, whole: np.ndarray) -> np.ndarray:
        """This rank's slab of an array. Ghosts beyond the ends wrap around, or are 0."""
        return self._cut(whole, self.start, self.stop)

    def scatter(self, whole: np.ndarray | None) -> np.ndarray:
        """As `with_ghosts`, of an array that only rank 0 has."""
        if whole is None:
            return self.world.large.recv(source=0, tag=UPWARD)
        for rank, (start, stop) in list(enumerate(pairwise(self._bounds)))[1:]:
            self.world.large.send(self._cut(whole, start, stop), rank, UPWARD)
        return self.with_ghosts(whole)

    def gather(self, own: np.ndarray) -> np.ndarray:
        """On rank 0, the whole array from every rank's own layers. The others keep theirs."""
        if self.world.size == 1:
            return own
        parts = self.world.large.gather(own)
        return np.concatenate(parts) if parts else own

    def exchange(
        self, first: np.ndarray, last: np.ndarray, meanwhile: Callable[[], None]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Send the first and last own layers, and return the ghosts before and after them."""
        rank, size = self.world.rank, self.world.size
        previous, following = (
            other % size if self.periodic or 0 <= other < size else None
            for other in (rank - 1, rank + 1)
        )
        first, last = np.ascontiguousarray(first), np.ascontiguousarray(last)
        before, after = np.zeros_like(last), np.zeros_like(first)
        comm, requests = self.world.comm, []
        if previous is not None:
            requests += [
                comm.Irecv(before, previous, UPWARD),
                comm.Isend(first, previous, DOWNWARD),
            ]
        if following is not None:
            requests += [
                comm.Irecv(after, following, DOWNWARD),
                comm.Isend(last, following, UPWARD),
            ]
        # MPI moves a large message only while it is being called, so the work gets a thread.
        with ThreadPoolExecutor(1) as thread:
            work = thread.submit(meanwhile)
            while requests := [request for request in requests if not request.Test()]:
                if work.done():
                    time.sleep(POLL_SECONDS / 10)
                else:
                    wait([work], POLL_SECONDS)
            work.result()
        return before, after

    def _cut(self, whole: np.ndarray, start: int, stop: int) -> np.ndarray:
        if not self.ghosts:
            return whole
        layers = np.arange(start - self.ghosts, stop + self.ghosts)
        slab = whole.take(layers, axis=0, mode="wrap")
        if not self.periodic:
            slab[(layers < 0) | (layers >= self.length)] = 0
        return slab
