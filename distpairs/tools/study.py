"""Runs a scaling study on ever more of the ranks that were launched."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from distpairs.backends.discovery import bind_device
from distpairs.count.api import count_on
from distpairs.engine.coordinator import Coordinator
from distpairs.engine.pool import Pool
from distpairs.engine.record import Record
from distpairs.mpi.world import World
from distpairs.tools.overheads import BINS
from distpairs.tools.scaling import DeviceKey, Run, Studies

RADIUS = 108
EDGES = np.linspace(0, 2 * RADIUS, BINS + 1)


def ball(pairs: float) -> np.ndarray:
    """Random points with about this many pairs, all of which cost the same to count."""
    return ball_of(max(math.isqrt(int(2 * pairs)) + 1, 2))


def ball_of(count: int) -> np.ndarray:
    rng = np.random.default_rng(0)
    points = rng.normal(size=(count, 3))
    return points * (RADIUS * np.cbrt(rng.random(count)) / np.linalg.norm(points, axis=1))[:, None]


class Study:
    """Every method is collective. Each rank keeps the device and threads that it has among all."""

    def __init__(
        self, world: World, devices: str | None, threads: int | None, bind: str | None
    ) -> None:
        device = bind_device(world, devices, threads, bind)
        device.close()
        self._world, self._threads = world, device.threads if device.kind == "cpu" else threads
        self._names = world.allgather(f"{device.kind}:{device.info.index}")
        self._devices: list[DeviceKey] = world.allgather((str(device), device.threads))
        self._alone: dict[DeviceKey, Run] = {}

    def run(self, sizes: Sequence[int], seconds: float) -> Studies:
        """Each weak job should take `seconds`, and the strong one as long on the fewest ranks."""
        for rank, device in enumerate(self._devices[: max(sizes)]):
            if device not in self._alone:
                self._alone[device] = self._run_alone(rank, seconds)
        first = self._alone[self._devices[0]]
        load = first.pairs / first.rate

        def on(ranks: int, pairs: float | None = None) -> Run:
            rates = [self._alone[device].rate for device in self._devices[:ranks]]
            run = first if ranks == 1 else self._time(range(ranks), pairs or load * sum(rates))
            return replace(run, rates_alone=rates)

        weak = [on(ranks) for ranks in sizes]
        return {"strong": [weak[0], *(on(k, weak[0].pairs) for k in sizes[1:])], "weak": weak}

    def _run_alone(self, rank: int, seconds: float) -> Run:
        """The first runs compile the kernel, and find a job of the right length."""
        self._time([rank], 1e5)
        run = self._time([rank], 1e6)
        while run.seconds < seconds / 20:
            run = self._time([rank], 4 * run.pairs)
        return self._time([rank], run.rate * seconds)

    def _time(self, ranks: Sequence[int], pairs: float) -> Run:
        def work(pool: Coordinator) -> Record:
            count_on(pool, ball(pairs), edges=EDGES)
            return pool.record

        record, bind = None, ",".join(self._names[rank] for rank in ranks)
        with self._world.only(ranks) as part:
            if part is not None:
                with Pool(None, self._threads, bind, part.comm) as pool:
                    record = pool.run(work, share=False)
        record = self._world.bcast(record, root=ranks[0])
        return Run(record.pairs, record.phases, [self._devices[rank] for rank in ranks], [])
