"""The throughput model of an FPGA: time = transfers + the slowest of what runs side by side."""

from collections.abc import Mapping
from dataclasses import dataclass

from distpairs.performance.boards import Board, PublishedRun


@dataclass(frozen=True)
class Work:
    """What a job asks of a board."""

    cycles: Mapping[str, float]  # of each circuit that runs beside the others, by name
    memory_bytes: float
    bytes_in: float
    bytes_out: float


@dataclass(frozen=True)
class Estimate:
    seconds: float
    limit: str  # what takes the longest
    parts: Mapping[str, float]  # the seconds that each resource is busy


def estimate(work: Work, board: Board) -> Estimate:
    parts = {name: cycles / (1e6 * board.clock_mhz) for name, cycles in work.cycles.items()}
    parts["memory bandwidth"] = work.memory_bytes / (1e9 * board.memory_gb_s)
    side_by_side = max(parts.values())
    parts["host link"] = (
        work.bytes_in / board.link_efficiency_in + work.bytes_out / board.link_efficiency_out
    ) / (1e9 * board.link_gb_s)
    return Estimate(side_by_side + parts["host link"], max(parts, key=parts.__getitem__), parts)


def published_work(run: PublishedRun, board: Board) -> Work:
    cycles = {"distance units": run.pairs / run.lanes * board.ii}
    return Work(cycles, run.pairs * run.bytes_a_pair, run.bytes_in, run.bytes_out)
