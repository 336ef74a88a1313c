"""Each kind of job as `predict` sees it: its time here, and what it asks of its FPGA design.

For pairs that is worked out from a sample of the design's real tasks.
"""

import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add
from typing import Any

import numpy as np

from distpairs.backends.device import Device
from distpairs.backends.fpga.design import Design
from distpairs.backends.fpga.pair_designs import (
    AGGREGATED,
    MOST_ON_CHIP,
    PairDesign,
    designs_for,
    least_bits,
)
from distpairs.backends.fpga.tasks import in_bits, list_tasks
from distpairs.base.errors import InputError
from distpairs.companions.fdtd.fields import open_fields
from distpairs.companions.fdtd.fpga import YeeChain
from distpairs.companions.fdtd.options import FdtdOptions
from distpairs.companions.fdtd.problem import Problem
from distpairs.companions.smearing.fpga import SLACK, ApeChain
from distpairs.companions.smearing.job import read_gauge
from distpairs.companions.smearing.links import Smearing, smear_field
from distpairs.companions.smearing.options import SmearOptions
from distpairs.jobs.options import PairJobOptions
from distpairs.jobs.progress import duration
from distpairs.mpi.world import World
from distpairs.tools.boards import Board, Candidate, Work, estimate
from distpairs.tools.cluster import Cluster, cost_growth, grown, require_sample
from distpairs.tools.workload import (
    WholeJob,
    Workload,
    file_sizes,
    measured_seconds,
    owned_sort_seconds,
    workloads_of,
)

SAMPLED_TASKS = 1 << 18
PIPELINE_DEPTH = 200  # cycles from the start of a loop to its first result; an assumption
SETTINGS = {"weights": "weight", "offsets": "offset", "periodic": "periodic"}  # by build option
UNITS, UNROLLS = (1, 2, 3, 4, 6, 8, 12, 16), (1, 2, 4, 8, 12, 16, 24, 32, 40, 48, 64)

SAMPLE_SECONDS = 0.5
OPERATIONS_A_LINK = 6786  # as Calì, Korcyl and Korcyl count them


class PairJob:
    """A job that counts pairs. What is to be printed comes by label."""

    swept = ("units", "unroll")  # the last runs along a plot's axis

    def __init__(self, kind: str, options: PairJobOptions, growth: float = 1) -> None:
        """The job to predict has `growth` times the points of these options."""
        self._kind, self._options, self._growth = kind, options, growth
        self.workloads, self._read_seconds = workloads_of(kind, options)
        self._pairs = sum(
            one.repeats * replace(one.query, index=grown(one.query.index, growth)).pair_count
            for one in self.workloads
        )
        self._seconds: list[float] = []  # of each workload, on the device here
        self._whole: WholeJob | None = None

    def about(self) -> dict[str, str]:
        largest, query = self.workloads[0], self.workloads[0].query
        point, edge = largest.coordinate_bits, largest.edge_bits
        return {
            "job": f"{self._pairs:.3g} pairs, {len(query.bins):,} bins, {query.precision}",
            "bits that the edges need": f"{point} of a coordinate, {edge} of a squared distance",
        }

    def seconds_on(self, device: Device) -> float:
        self._seconds = [
            measured_seconds(one, device) * cost_growth(one.query, one.tiling.kernel, self._growth)
            for one in self.workloads
        ]
        return sum(self._seconds)

    def spread_over(self, cluster: Cluster) -> dict[str, str]:
        """Once it has been timed."""
        options, growth = self._options, self._growth
        cluster = replace(cluster, checkpoint_seconds=options.checkpoint_every)
        whole = WholeJob(self._kind, cluster, growth, self._read_seconds, file_sizes(options))
        self._whole = whole
        for workload, seconds in zip(self.workloads, self._seconds, strict=True):
            whole.add(workload, [seconds] * cluster.ranks, partial(owned_sort_seconds, options))
            if whole.has_owners:
                require_sample(workload.query.index, growth)
        return whole.lines()

    def times(self, seconds: float, ranks: int) -> dict[str, str]:
        assert self._whole
        label = "whole job" + f" on {ranks:,} ranks" * (ranks > 1)
        return {
            "counting": f"{duration(seconds)} ({self._pairs / seconds / 1e9:,.3g} Gpairs/s)",
            label: duration(self._whole.seconds(seconds / sum(self._seconds))),
        }

    def size(self, design: PairDesign, board: Board) -> dict[str, str]:
        return {"units × unroll": f"{design.units} × {design.unroll}, II {interval(design, board)}"}

    def build(self, board: Board, changes: Mapping[str, Any]) -> PairDesign:
        """The board's build, less all that this job does not need, and then with these changes."""
        kernels = [workload.tiling.kernel for workload in self.workloads]
        equal = all(kernel.has("equal") for kernel in kernels)
        kind = next(kind for kind in designs_for(kernels[0]) if equal or not kind.needs_equal_bins)
        bins = min(board.design(kind).bins, max(kernel.bins for kernel in kernels))
        if kind.needs_equal_bins:  # enough for one pass over any tile
            tasks, _ = _sample(self.workloads[0], kind.parse({"bins": MOST_ON_CHIP}))
            bins = max(bins, int(tasks["bins"].max(initial=1)))
        needs = {"bins": bins, "coordinate_bits": max(map(least_bits, kernels))}
        for option, setting in SETTINGS.items():
            needs[option] = any(kernel.has(setting) for kernel in kernels)
        design = board.design(kind, **{**needs, **changes})
        for kernel, workload in zip(kernels, self.workloads, strict=True):
            if objection := design.objection(kernel):
                raise InputError(f"the {design.name} design {objection}")
            in_bits(workload.tiling, design.coordinate_bits)  # refuses what will not fit
        return design

    def sweep(self, board: Board, design: Any) -> list[Candidate]:
        """The design with each number of units and lanes, its own among them."""
        candidates = []
        for unroll in sorted({*UNROLLS, design.unroll}):
            alone = design.model_copy(update={"unroll": unroll, "units": 1})
            work = reduce(add, (_work_of_one_unit(one, board, alone) for one in self.workloads))
            for units in sorted({*UNITS, design.units}):
                cycles = {**work.cycles, "distance units": work.cycles["distance units"] / units}
                build = alone.model_copy(update={"units": units})
                time = estimate(replace(work, cycles=cycles), board)
                candidates.append(Candidate(build, time, board.holds(build)))
        return candidates


def interval(design: PairDesign, board: Board) -> int:
    """II: the cycles from one step of a unit to the next."""
    update = max(board.ii, board.float_ii * design.weights)
    # Only Intel's compiler is told that the banks keep updates apart.
    return int(np.ceil(update / (1 if board.vendor == "xilinx" else design.banks)))


def _work_of_one_unit(workload: Workload, board: Board, design: PairDesign) -> Work:
    kernel, (tasks, share) = workload.tiling.kernel, _sample(workload, design)
    a, b, bins = (tasks[name].astype(float) for name in ("size_a", "size_b", "bins"))

    def total(values: np.ndarray) -> float:
        return workload.repeats * float(values.sum()) / share

    # Of a block against itself, the pieces below the diagonal are skipped.
    visited = np.where(tasks["diagonal"], (1 + np.minimum(design.block / b, 1)) / 2, 1)
    steps = visited * a * np.ceil(b / design.unroll)
    loaded = a + visited * np.ceil(a / design.block) * b
    loops = 2 + 2 * visited * np.ceil(a / design.block) * np.ceil(b / design.block)
    emptied = (bins + 2) * (design.banks + design.holds_edges)
    added = bins * (1 + (tasks["rows"][:, 1] >= 0))

    cycles = steps * interval(design, board) + loaded + emptied + loops * PIPELINE_DEPTH
    cell_bytes = kernel.sums_nbytes / (kernel.shape[0] * kernel.bins)
    moved = loaded * design.point_bits / 8 + bins * (8 * design.holds_edges + design.tally_bytes)
    moved += added * (design.tally_bytes + 2 * cell_bytes)
    points_bytes = workload.tiling.a.sizes.points * design.point_bits / 8
    return Work(
        {"distance units": total(cycles), "aggregator": total(added / AGGREGATED + PIPELINE_DEPTH)},
        memory_bytes=total(moved),
        bytes_in=workload.repeats * (points_bytes + kernel.sums_nbytes),
        bytes_out=workload.repeats * kernel.sums_nbytes,
    )


def _sample(workload: Workload, design: PairDesign) -> tuple[np.ndarray, float]:
    """The tasks of some tiles, and the share of all tiles that those are."""
    count = workload.tiling.tile_count
    size = min(count, 1 + SAMPLED_TASKS // design.most_tasks(workload.tiling.kernel))
    numbers = np.random.default_rng(0).choice(count, size, replace=False)
    listed = list_tasks(workload.tiling, numbers, design)
    return listed.tasks, size / count if count else 1


@dataclass(frozen=True)
class StencilJob:
    """Has the methods of `PairJob`."""

    updates: float
    unit: str  # what is updated
    design: type[Design]
    needs: dict[str, Any]  # the build options that the job fixes, and `objection` checks
    swept: list[str]  # the option that sets how many steps a pass takes
    work: Callable[[Any], Work]
    seconds_on: Callable[[Device], float]

    def about(self) -> dict[str, str]:
        return {"job": f"{self.updates:.3g} {self.unit} updates"}

    def spread_over(self, cluster: Cluster) -> dict[str, str]:
        return {}

    def times(self, seconds: float, ranks: int) -> dict[str, str]:
        rate = f"{self.updates / seconds / 1e6:,.1f} M{self.unit} updates/s"
        shared = {f"on {ranks:,} ranks": duration(seconds / ranks)} if ranks > 1 else {}
        return {"stepping": f"{duration(seconds)} ({rate})"} | shared

    def size(self, design: Design, board: Board) -> dict[str, str]:
        return {option: str(getattr(design, option)) for option in self.swept}

    def build(self, board: Board, changes: dict[str, Any]) -> Design:
        design: Any = board.design(self.design, **self.needs | changes)
        if objection := design.objection(**self.needs):
            raise InputError(f"the {design.name} design {objection}")
        return design

    def sweep(self, board: Board, design: Any) -> list[Candidate]:
        """The design at every depth that its other options allow."""
        builds = []
        for depth in range(1, 65):
            try:
                builds.append(design.parse(design.model_dump() | {self.swept[0]: depth}))
            except InputError:
                break
        return [Candidate(b, estimate(self.work(b), board), board.holds(b)) for b in builds]


def fdtd_job(options: FdtdOptions) -> StencilJob:
    problem = Problem.of(options)
    medium, taps = problem.medium, problem.taps
    rows, gain_planes, pitch = medium.gains.shape
    absorbing, pauses = medium.absorber > 0, math.ceil(problem.steps / problem.energy_every)
    planes = medium.planes

    def work(design: YeeChain) -> Work:
        whole, rest = divmod(problem.steps, problem.energy_every)
        passes = whole * -(-problem.energy_every // design.depth) + -(-rest // design.depth)
        widths = [len(streamed) for _, streamed in design.strips(pitch)]
        launches = len(widths) * (PIPELINE_DEPTH + 2 * len(taps.cells)) * design.depth
        moved = 4 * rows * (sum(widths) * (planes + gain_planes) + pitch * (planes + 2))
        return Work(
            {"chain": passes * ((rows + design.depth) * sum(widths) + launches)},
            memory_bytes=passes * moved,
            bytes_in=medium.gains.nbytes + taps.drive.nbytes,
            bytes_out=4 * rows * pitch * (pauses * planes + 1) + taps.drive.nbytes,
        )

    def seconds_on(device: Device) -> float:
        fields = open_fields(World(), device, medium, taps)
        depth = min(fields.slabs.depth, problem.steps)

        def timed(passes: int) -> float:
            started = time.perf_counter()
            for _ in range(passes):
                fields.advance(0, depth)
            fields.energy()
            return time.perf_counter() - started

        passes = -(-problem.steps // depth)
        sample = min(passes, math.ceil(SAMPLE_SECONDS / min(timed(1), timed(1))))
        return timed(sample) / sample * passes + timed(0) * pauses

    cells = math.prod(length + 2 * medium.absorber for length in medium.shape)
    return StencilJob(
        updates=cells * problem.steps,
        unit="cell",
        design=YeeChain,
        needs={"absorbing": absorbing, "taps": len(taps.cells)},
        swept=["depth"],
        work=work,
        seconds_on=seconds_on,
    )


def smear_job(options: SmearOptions) -> StencilJob:
    links, smearing = read_gauge(options.field).links, Smearing.of(options)
    slices, *space = links.shape[:4]
    site_bytes, sites = 72 * smearing.stored.itemsize, slices * math.prod(space)

    def work(design: ApeChain) -> Work:
        depth = min(design.chain, slices)
        whole, rest = divmod(smearing.steps, depth)
        cycles = moved = 0
        for margin, passes in ((depth, whole), (rest, rest > 0), (1, 1)):  # the last only measures
            for box in design.boxes(tuple(space), margin):
                in_slice = math.prod(len(axis) + 2 * margin for axis in box)
                streamed, flushed = in_slice * (slices + 2 * margin), in_slice + SLACK
                cycles += passes * 4 * design.interval * (streamed + design.chain * flushed)
                moved += passes * site_bytes * (streamed + slices * math.prod(map(len, box)))
        return Work({"chain": cycles}, moved, sites * site_bytes, sites * site_bytes)

    def seconds_on(device: Device) -> float:
        sample = replace(smearing, steps=min(smearing.steps, 4))
        phases = [smear_field(World(), device, links, sample).phases for _ in range(2)][-1]
        passes = (smearing.steps + 1) / (sample.steps + 1)
        return phases["load"] + phases["smear"] * passes + phases["fetch"]

    return StencilJob(
        updates=4 * sites * smearing.steps,
        unit="link",
        design=ApeChain,
        needs={"storage_bits": smearing.bits, "rounds": smearing.rounds},
        swept=["chain"],
        work=work,
        seconds_on=seconds_on,
    )


STENCIL_JOBS: dict[str, Callable[[Any], StencilJob]] = {"fdtd": fdtd_job, "smear": smear_job}


def published() -> list[tuple[str, str, float, float]]:
    """Others' designs: what each is, its unit, their figure, and stages × clock / II.

    Their boards and grids are not known to us, so the model can charge nothing for edges or memory.
    """
    rows = [("fdtd: 36 stages, 140 MHz, II 2", "Mcell updates/s, measured", 2053.0, 36 * 140 / 2)]
    for storage, interval, theirs in (("double", 8, 765), ("single", 4, 1530), ("half", 2, 3060)):
        design = f"smear, {storage}: 3 kernels, 300 MHz, II {interval}"
        rows.append((design, "GFLOP/s, estimated", theirs, 3 * 0.3 / interval * OPERATIONS_A_LINK))
    return rows
