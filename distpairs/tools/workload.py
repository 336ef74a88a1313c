"""A job's pairs as the devices would get them, found without counting any."""

import math
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from distpairs.backends.device import Device
from distpairs.backends.discovery import driver_for
from distpairs.base.errors import InputError
from distpairs.base.host import usable_cores
from distpairs.engine.ranges import Costs
from distpairs.engine.record import Record
from distpairs.jobs.context import Context
from distpairs.jobs.options import PairJobOptions
from distpairs.pairs.grid import as_counted
from distpairs.pairs.index import Layout, Shard
from distpairs.pairs.kernel import PairKernel
from distpairs.pairs.query import Query
from distpairs.pairs.sorting import Sorter
from distpairs.pairs.tiles import number_tiles

TIMED_RUNS, TIMED_SECONDS = 12, 1.0


@dataclass(frozen=True)
class Workload:
    query: Query
    kernel: PairKernel
    shard: Shard
    strips: np.ndarray
    tile_count: int
    costs: Costs
    setup_seconds: float  # reading and sorting, here

    @property
    def coordinate_bits(self) -> int:
        """Of a fixed-point coordinate whose step is the narrowest bin."""
        blocks = self.shard.arrays["blocks"]
        span = (blocks["bounds"]["high"].max(axis=0) - blocks["bounds"]["low"].min(axis=0)).max()
        return _bits(span, np.diff(self.query.bins.edges).min())

    @property
    def edge_bits(self) -> int:
        """Of a fixed-point squared distance that keeps all the edges apart."""
        edges = self.query.bins.edges / self.query.bins.edges[-1]
        return _bits(1, np.diff(edges * edges).min())


class _Planned(Exception):
    pass


class _Planner:
    """Stands where a job expects a pool, and stops the job at its first query."""

    def __init__(self, threads: int) -> None:
        self.record, self.threads = Record([]), threads

    def count(self, query: Query, resumable: bool = True) -> NoReturn:
        raise _Planned(query)


def workload_of(compute: Callable[..., Any], options: PairJobOptions) -> Workload:
    if getattr(options, "mean_separation", False):  # a small query, which would come first
        options = options.model_copy(update={"mean_separation": False})
    started, threads = time.perf_counter(), options.threads or len(usable_cores())
    try:
        context: Any = Context()
        context.pool = _Planner(threads)
        compute(options, context)
    except _Planned as planned:
        query = as_counted(planned.args[0])
    else:
        raise InputError("this job counts no pairs, so there is nothing to predict")
    if not query.pair_count:
        raise InputError("this job has no pairs, so there is nothing to predict")
    tiling = number_tiles(query)
    kernel, layout = PairKernel.of(query), Layout.of(tiling.blocks, query.index.weighted)
    shard, strips = Shard(layout, np.empty(layout.nbytes, np.uint8)), tiling.strips
    with ThreadPoolExecutor(threads) as executor:
        sorter = Sorter(executor, threads)
        sorter.fill(shard, query.index, tiling.blocks)
        costs = Costs(strips["first_tile"], sorter.strip_costs(kernel, shard, strips))
    return Workload(
        query, kernel, shard, strips, tiling.tile_count, costs, time.perf_counter() - started
    )


def measured_seconds(workload: Workload, device: Device) -> float:
    """Counts runs from all over the job, ever longer until they take a second, and scales up."""
    driver, costs = driver_for(device), workload.costs
    driver.check(workload.kernel)
    driver.load(workload.shard, workload.strips)
    everything = range(workload.tile_count)
    total = costs.of([everything])
    cuts = [
        0,
        *(costs.head(everything, total * (k + 1) / TIMED_RUNS).stop for k in range(TIMED_RUNS - 1)),
    ]
    strata = [range(*ends) for ends in zip(cuts, [*cuts[1:], everything.stop], strict=True)]
    driver.count(everything[:1])  # some drivers compile at the first launch
    cost = 0.002 * driver.guessed_rate
    while True:
        runs = [costs.head(stratum, cost) for stratum in strata if stratum]
        started = time.perf_counter()
        for run in runs:
            driver.count(run)
        seconds = time.perf_counter() - started
        if seconds > TIMED_SECONDS or sum(map(len, runs)) == len(everything):
            return seconds * total / costs.of(runs)
        cost *= min(max(1.3 * TIMED_SECONDS / seconds, 2), 10)


def _bits(largest: float, step: float) -> int:
    return math.ceil(math.log2(largest + step) - math.log2(max(step, 5e-324)))
