"""What a job asks of the pair-counting designs, worked out from a sample of its real tasks."""

from collections.abc import Mapping
from dataclasses import replace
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
from distpairs.tools.boards import Board
from distpairs.tools.throughput import Candidate, Work, estimate
from distpairs.tools.workload import Workload

SAMPLED_TASKS = 1 << 18
PIPELINE_DEPTH = 200  # cycles from the start of a loop to its first result; an assumption
UNITS, UNROLLS = (1, 2, 3, 4, 6, 8, 12, 16), (1, 2, 4, 8, 12, 16, 24, 32, 40, 48, 64)


def tailored(workload: Workload, board: Board, changes: Mapping[str, Any]) -> PairDesign:
    """The board's build, less all that this job does not need, and then with these changes."""
    kernel = workload.kernel
    kind = designs_for(kernel)[0]
    bins = min(board.design(kind).bins, kernel.bins)
    if kind.needs_equal_bins:  # enough for one pass over any tile
        widest = _sample(workload, kind.parse({"bins": MOST_ON_CHIP}))[0]["bins"].max(initial=1)
        bins = max(bins, int(widest))
    needs = {
        "bins": bins,
        "coordinate_bits": least_bits(kernel),
        "weights": kernel.has("weighted"),
        "offsets": kernel.has("offsets"),
        "periodic": kernel.has("periodic"),
    }
    design = board.design(kind, **{**needs, **changes})
    if objection := design.objection(kernel):
        raise InputError(f"the {design.name} design {objection}")
    in_bits(
        kernel, workload.shard, design.coordinate_bits
    )  # refuses points that its grid cannot hold
    return design


def sweep(workload: Workload, board: Board, design: PairDesign) -> list[Candidate]:
    """The design with each number of units and lanes, its own among them."""
    candidates = []
    for unroll in sorted({*UNROLLS, design.unroll}):
        alone = design.model_copy(update={"unroll": unroll, "units": 1})
        work = work_of_one_unit(workload, board, alone)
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


def work_of_one_unit(workload: Workload, board: Board, design: PairDesign) -> Work:
    kernel, (tasks, share) = workload.kernel, _sample(workload, design)
    a, b, bins = (tasks[name].astype(float) for name in ("size_a", "size_b", "bins"))

    def total(values: np.ndarray) -> float:
        return float(values.sum()) / share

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
    return Work(
        {"distance units": total(cycles), "aggregator": total(added / AGGREGATED + PIPELINE_DEPTH)},
        memory_bytes=total(moved),
        bytes_in=workload.shard.layout.points * design.point_bits / 8 + kernel.sums_nbytes,
        bytes_out=kernel.sums_nbytes,
    )


def _sample(workload: Workload, design: PairDesign) -> tuple[np.ndarray, float]:
    """The tasks of some tiles, and the share of all tiles that those are."""
    count = workload.tile_count
    size = min(count, 1 + SAMPLED_TASKS // design.most_tasks(workload.kernel))
    numbers = np.random.default_rng(0).choice(count, size, replace=False)
    return list_tasks(
        workload.kernel, workload.shard, workload.strips, numbers, design
    ).tasks, size / count
