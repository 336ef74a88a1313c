"""A job's queries as the devices would get them, found without counting them."""

import math
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from distpairs.backends.device import Device
from distpairs.backends.discovery import driver_for
from distpairs.base.errors import InputError
from distpairs.engine.pool import Pool
from distpairs.engine.units import Costs
from distpairs.jobs.kinds import KINDS
from distpairs.jobs.options import PairJobOptions
from distpairs.pairs.grid import as_counted
from distpairs.pairs.query import Query
from distpairs.pairs.sorting import Sorter
from distpairs.pairs.tiles import Tiling, tiling_of

TIMED_RANGES, TIMED_SECONDS = 12, 1.0


@dataclass(frozen=True)
class Workload:
    """One query, which stands for all that are like it, such as the frames of a trajectory."""

    query: Query
    repeats: float  # the pairs of them all, over its own
    tiling: Tiling
    costs: Costs

    @property
    def pairs(self) -> float:
        return self.repeats * self.query.pair_count

    @property
    def coordinate_bits(self) -> int:
        """Of a fixed-point coordinate whose step is the narrowest bin."""
        bounds = self.tiling.a["blocks"]["bounds"]
        span = (bounds["high"].max(axis=0) - bounds["low"].min(axis=0)).max()
        return _bits(span, np.diff(self.query.bins.edges).min())

    @property
    def edge_bits(self) -> int:
        """Of a fixed-point squared distance that keeps all the edges apart."""
        edges = self.query.bins.edges / self.query.bins.edges[-1]
        return _bits(1, np.diff(edges * edges).min())


def workloads_of(kind: str, options: PairJobOptions) -> tuple[list[Workload], float]:
    """The largest first, and the seconds that reading and sorting take here."""
    stated = KINDS[kind].load("queries")
    with Pool(options.devices, options.threads, options.bind) as pool:
        started = time.perf_counter()
        queries, threads = pool.run(lambda opened: (stated(options, opened), opened.threads))
    alike, workloads, seconds = defaultdict(list), [], time.perf_counter() - started
    for query in queries:
        if query.pair_count:
            alike[len(query.bins), query.also, tuple(query.products)].append(query)
    if not alike:
        raise InputError("this job counts no pairs, so there is nothing to predict")
    for group in alike.values():
        repeats = sum(query.pair_count for query in group) / group[0].pair_count
        started = time.perf_counter()
        workloads.append(_sorted(as_counted(group[0]), repeats, threads))
        seconds += (time.perf_counter() - started) * len(group)
    return sorted(workloads, key=lambda workload: -workload.pairs), seconds


def _sorted(query: Query, repeats: float, threads: int) -> Workload:
    with ThreadPoolExecutor(threads) as executor:
        tiling = tiling_of(query, sorter := Sorter(executor, threads))
        costs = Costs(tiling.strips["first_tile"], tiling.strip_costs(sorter))
    return Workload(query, repeats, tiling, costs)


def measured_seconds(workload: Workload, device: Device) -> float:
    """Counts tile ranges from all over, ever longer until they take a second, and scales up."""
    driver, costs = driver_for(device), workload.costs
    driver.check(workload.tiling.kernel)
    driver.load(workload.tiling)
    if not (everything := range(workload.tiling.tile_count)):
        return 1e-9  # no tile reaches the bins
    total = costs.of([everything])
    cuts = [costs.head(everything, total * k / TIMED_RANGES).stop for k in range(1, TIMED_RANGES)]
    strata = [range(*ends) for ends in pairwise([0, *cuts, everything.stop])]
    driver.count(everything[:1])  # some drivers compile at the first launch
    cost = 0.002 * driver.guessed_rate
    while True:
        ranges = [costs.head(stratum, cost) for stratum in strata if stratum]
        started = time.perf_counter()
        for tiles in ranges:
            driver.count(tiles)
        seconds = time.perf_counter() - started
        if seconds > TIMED_SECONDS or sum(map(len, ranges)) == len(everything):
            return workload.repeats * seconds * total / costs.of(ranges)
        cost *= min(max(1.3 * TIMED_SECONDS / seconds, 2), 10)


def _bits(largest: float, step: float) -> int:
    return math.ceil(math.log2(largest + step) - math.log2(max(step, 5e-324)))
