"""Scaling studies: a job's rate on ever more ranks, against the sum of their rates alone."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import cycle, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from distpairs.backends.discovery import bind_device
from distpairs.base.errors import InputError, warn
from distpairs.count.api import Labelled, Request
from distpairs.engine.coordinator import Coordinator
from distpairs.engine.pool import Pool
from distpairs.engine.record import Record
from distpairs.jobs.result import read_result
from distpairs.mpi.world import World
from distpairs.tools.simulation import BINS, Overheads, Simulation

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PHASES = ("read", "sort", "broadcast", "compile", "count", "reduce")
LIKE_LOADS = 1.25  # runs whose work for each unit of rate is within this factor are a weak series

DeviceKey = tuple[str, int]  # a device's description, and its threads

RADIUS = 108
EDGES = np.linspace(0, 2 * RADIUS, BINS + 1)

SIMULATED = "simulation"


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
            Request(Labelled.of(ball(pairs), None, None), None, edges=EDGES).count_on(pool)
            return pool.record

        record, bind = None, ",".join(self._names[rank] for rank in ranks)
        with self._world.only(ranks) as part:
            if part is not None:
                with Pool(None, self._threads, bind, part.comm) as pool:
                    record = pool.run(work, share=False)
        record = self._world.bcast(record, root=ranks[0])
        return Run(record.pairs, record.phases, [self._devices[rank] for rank in ranks], [])


def columns_of(studies: Studies) -> dict[str, list[Any]]:
    first = next(iter(studies.values()))[0]
    rows = [
        {
            "study": name,
            "ranks": len(run.devices),
            "pairs": run.pairs,
            "seconds": run.seconds,
            "pairs_per_second": run.rate,
            "speedup": run.rate / (first if name == SIMULATED else series[0]).rate,
            "efficiency": run.efficiency,
            "counting_efficiency": run.counting_efficiency,
            **{phase: run.phases.get(phase, 0.0) for phase in PHASES},
        }
        for name, series in studies.items()
        for run in series
    ]
    return {key: [row[key] for row in rows] for key in rows[0]}


def printed_rows(columns: dict[str, list[Any]]) -> list[tuple[str, ...]]:
    headings = {"pairs_per_second": "pairs/s", "counting_efficiency": "counting"}
    formats = {"study": "", "ranks": ",", "pairs": ".2e", "pairs_per_second": ".2e"}
    formats |= {"efficiency": ".1%", "counting_efficiency": ".1%", "speedup": ",.2f"}
    cells = [
        [headings.get(key, key), *(format(value, formats.get(key, ".3f")) for value in values)]
        for key, values in columns.items()
    ]
    return list(zip(*cells, strict=True))


def plot(studies: Studies, figure: "Figure") -> None:
    rates, shares = figure.subplots(1, 2, sharex=True)
    for k, (name, series) in enumerate(studies.items()):
        ranks = [len(run.devices) for run in series]
        style: dict[str, Any] = {"color": f"C{k}", "marker": "o", "label": name}
        style |= {"linestyle": "--", "markerfacecolor": "white"} if name == SIMULATED else {}
        ideal = [sum(run.rates_alone) / 1e9 for run in series]
        rates.plot(ranks, ideal, "k:_", label=None if k else "the devices alone, summed")
        rates.plot(ranks, [run.rate / 1e9 for run in series], **style)
        shares.plot(ranks, [100 * run.efficiency for run in series], **style)
    rates.set_xscale("log", base=2)
    rates.xaxis.set_major_formatter("{x:,g}")
    rates.set(xlabel="ranks", ylabel="Gpairs/s", yscale="log")
    shares.axhline(100, color="black", linestyle=":")
    shares.set(xlabel="ranks", ylabel="efficiency (%)", ylim=(0, 1.05 * shares.get_ylim()[1]))
    rates.legend(frameon=False)
