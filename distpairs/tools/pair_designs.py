"""What a job asks of the pair-counting designs, worked out from a sample of its real tasks."""

from collections.abc import Mapping
from dataclasses import replace
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from distpairs.backends.fpga.pair_designs import (
    AGGREGATED,
    MOST_ON_CHIP,
    PairDesign,
    designs_for,
    least_bits,
)
from distpairs.backends.fpga.tasks import in_bits, list_tasks
from distpairs.base.errors import InputError
from distpairs.tools.boards import Board, Candidate, Work, estimate
from distpairs.tools.workload import Workload

SAMPLED_TASKS = 1 << 18
PIPELINE_DEPTH = 200  # cycles from the start of a loop to its first result; an assumption
SETTINGS = {"weights": "weighted", "offsets": "offsets", "periodic": "periodic"}  # by build option
UNITS, UNROLLS = (1, 2, 3, 4, 6, 8, 12, 16), (1, 2, 4, 8, 12, 16, 24, 32, 40, 48, 64)


def tailored(workloads: list[Workload], board: Board, changes: Mapping[str, Any]) -> PairDesign:
    """The board's build, less all that this job does not need, and then with these changes."""
    kernels = [workload.kernel for workload in workloads]
    equal = all(kernel.has("per_width") for kernel in kernels)
    kind = next(kind for kind in designs_for(kernels[0]) if equal or not kind.needs_equal_bins)
    bins = min(board.design(kind).bins, max(kernel.bins for kernel in kernels))
    if kind.needs_equal_bins:  # enough for one pass over any tile
        tasks, _ = _sample(workloads[0], kind.parse({"bins": MOST_ON_CHIP}))
        bins = max(bins, int(tasks["bins"].max(initial=1)))
    needs = {"bins": bins, "coordinate_bits": max(map(least_bits, kernels))}
    for option, setting in SETTINGS.items():
        needs[option] = any(kernel.has(setting) for kernel in kernels)
    design = board.design(kind, **{**needs, **changes})
    for kernel, workload in zip(kernels, workloads, strict=True):
        if objection := design.objection(kernel):
            raise InputError(f"the {design.name} design {objection}")
        in_bits(kernel, workload.shard, design.coordinate_bits)  # refuses what its grid cannot hold
    return design


def sweep(workloads: list[Workload], board: Board, design: PairDesign) -> list[Candidate]:
    """The design with each number of units and lanes, its own among them."""
    candidates = []
    for unroll in sorted({*UNROLLS, design.unroll}):
        alone = design.model_copy(update={"unroll": unroll, "units": 1})
        work = reduce(add, (_work_of_one_unit(one, board, alone) for one in workloads))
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
    kernel, (tasks, share) = workload.kernel, _sample(workload, design)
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
    points_bytes = workload.shard.layout.points * design.point_bits / 8
    return Work(
        {"distance units": total(cycles), "aggregator": total(added / AGGREGATED + PIPELINE_DEPTH)},
        memory_bytes=total(moved),
        bytes_in=workload.repeats * (points_bytes + kernel.sums_nbytes),
        bytes_out=workload.repeats * kernel.sums_nbytes,
    )


def _sample(workload: Workload, design: PairDesign) -> tuple[np.ndarray, float]:
    """The tasks of some tiles, and the share of all tiles that those are."""
    count = workload.tile_count
    size = min(count, 1 + SAMPLED_TASKS // design.most_tasks(workload.kernel))
    numbers = np.random.default_rng(0).choice(count, size, replace=False)
    listed = list_tasks(workload.kernel, workload.shard, workload.strips, numbers, design)
    return listed.tasks, size / count
