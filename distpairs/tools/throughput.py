"""The throughput model of an FPGA: time = transfers + the slowest of what runs side by side."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from distpairs.tools.boards import Board, PublishedRun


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


@dataclass(frozen=True)
class Candidate:
    design: Any  # a Design, with the options of its kind
    estimate: Estimate
    fits: bool


def estimate(work: Work, board: Board) -> Estimate:
    parts = {name: cycles / (1e6 * board.clock_mhz) for name, cycles in work.cycles.items()}
    parts["memory bandwidth"] = work.memory_bytes / (1e9 * board.memory_gb_s)
    side_by_side = max(parts.values())
    parts["host link"] = (
        work.bytes_in / board.link_efficiency_in + work.bytes_out / board.link_efficiency_out
    ) / (1e9 * board.link_gb_s)
    return Estimate(side_by_side + parts["host link"], max(parts, key=parts.__getitem__))


def best(candidates: list[Candidate]) -> Candidate | None:
    """The smallest build that is within 2% of the fastest that fits."""
    fitting = [candidate for candidate in candidates if candidate.fits]
    fastest = min((candidate.estimate.seconds for candidate in fitting), default=0)
    near = [candidate for candidate in fitting if candidate.estimate.seconds <= 1.02 * fastest]
    return min(near, key=lambda each: each.design.footprint().multipliers, default=None)


def published_work(run: PublishedRun, board: Board) -> Work:
    cycles = {"distance units": run.pairs / run.lanes * board.ii}
    return Work(cycles, run.pairs * run.bytes_a_pair, run.bytes_in, run.bytes_out)
