"""Scaling: a job's rate against the sum of its devices' rates alone."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import cycle, islice
from pathlib import Path

from distpairs.base.errors import InputError, warn
from distpairs.jobs.result import read_result
from distpairs.tools.overheads import Overheads
from distpairs.tools.simulation import Simulation

PHASES = ("read", "sort", "broadcast", "compile", "count", "reduce")
LIKE_LOADS = 1.25  # runs whose work for each unit of rate is within this factor are a weak series

DeviceKey = tuple[str, int]  # a device's description, and its threads


@dataclass(frozen=True)
class Run:
    pairs: int
    phases: dict[str, float]
    devices: Sequence[DeviceKey]  # by rank
    rates_alone: Sequence[float]  # by rank, in pairs a second

    @property
    def seconds(self) -> float:
        return sum(self.phases.get(name, 0.0) for name in PHASES)

    @property
    def rate(self) -> float:
        return self.pairs / self.seconds

    @property
    def ideal_seconds(self) -> float:
        return self.pairs / sum(self.rates_alone)

    @property
    def efficiency(self) -> float:
        return self.ideal_seconds / self.seconds

    @property
    def counting_efficiency(self) -> float:
        """Without the phases that come before the first tile is dealt."""
        return self.ideal_seconds / (self.phases["count"] + self.phases.get("reduce", 0.0))


Studies = dict[str, list[Run]]  # by name, in order of rising ranks


def read_sweep(paths: Sequence[Path]) -> Studies:
    """Results of equal work are a strong series, and those of equal load a weak one."""
    runs = sorted(map(_read_run, paths), key=lambda run: len(run.devices))
    alone = [run for run in runs if len(run.devices) == 1]
    if unknown := {key for run in runs for key in run.devices} - {run.devices[0] for run in alone}:
        names = "; ".join(f"{device} with {threads} threads" for device, threads in sorted(unknown))
        warn(f"no one-rank result for {names}: rates while busy stand in for rates alone")
    runs = [_against(alone, run) for run in runs]

    studies: Studies = {}
    repeated = [pairs for pairs, count in Counter(run.pairs for run in runs).items() if count > 1]
    for pairs in repeated:
        name = "strong" if len(repeated) == 1 else f"strong, {pairs:.3g} pairs"
        studies[name] = [run for run in runs if run.pairs == pairs]
    rest = [run for run in runs if run.pairs not in repeated]
    if rest:
        load = rest[-1].ideal_seconds
        like = [run for run in runs if 1 / LIKE_LOADS < run.ideal_seconds / load < LIKE_LOADS]
        studies["weak"] = like if len(like) > 1 else []
        studies["other"] = [run for run in rest if run not in studies["weak"]]
    return {name: series for name, series in studies.items() if series}


def simulate(measured: Run, ranks: int, seconds: float, overheads: Overheads) -> Run:
    """A job of ideally so many seconds, on copies of a measured run's ranks.

    Reading, sorting and broadcasting keep their measured time for each point.
    """
    rates = list(islice(cycle(measured.rates_alone), ranks))
    pairs = round(seconds * sum(rates))
    growth = math.sqrt(pairs / measured.pairs)
    phases = {name: measured.phases.get(name, 0.0) * growth for name in PHASES[:3]}
    phases["compile"] = measured.phases.get("compile", 0.0)
    phases["count"] = Simulation(rates, pairs, overheads).run()
    return Run(pairs, phases, list(islice(cycle(measured.devices), ranks)), rates)


def _read_run(path: Path) -> Run:
    result = read_result(path)
    if not result.timings.get("pairs") or "count" not in result.timings.get("phases", {}):
        raise InputError(f"{path} is not the result of a job that counted pairs")
    devices = [(rank["device"], rank["threads"]) for rank in result.ranks]
    rates = [rank["rate"] for rank in result.ranks]
    return Run(result.timings["pairs"], result.timings["phases"], devices, rates)


def _against(alone: list[Run], run: Run) -> Run:
    """With each device's rate from its one-rank run of the nearest size, where it has one."""
    farthest_first = sorted(alone, key=lambda other: -abs(math.log(other.pairs / run.pairs)))
    rates = {other.devices[0]: other.rate for other in farthest_first}
    return replace(run, rates_alone=list(map(rates.get, run.devices, run.rates_alone)))
