"""`distpairs predict` for each kind of job. Each prints the time here, and sweeps a board."""

from typing import Any

from distpairs.backends.device import Device
from distpairs.cli.predict_report import Sweep
from distpairs.cli.report import print_table
from distpairs.jobs.progress import duration
from distpairs.tools import pair_designs, stencil_designs
from distpairs.tools.boards import Board, read_board
from distpairs.tools.stencil_designs import StencilJob
from distpairs.tools.throughput import Candidate, estimate, published_work
from distpairs.tools.workload import Workload, measured_seconds


def predict_pairs(
    workload: Workload, device: Device, ranks: int, board: Board | None, changes: dict[str, Any]
) -> Sweep | None:
    query = workload.query

    def times(seconds: float) -> dict[str, str]:
        whole = "whole job" + f" on {ranks:,} ranks" * (ranks > 1)
        return {
            "counting": f"{duration(seconds)} ({query.pair_count / seconds / 1e9:,.3g} Gpairs/s)",
            whole: duration(workload.setup_seconds + seconds / ranks),
        }

    here = measured_seconds(workload, device)
    bits = f"{workload.coordinate_bits} of a coordinate, {workload.edge_bits} of a squared distance"
    lines = {
        "job": f"{query.pair_count:.3g} pairs, {len(query.bins):,} bins, {query.precision}",
        "bits that the edges need": bits,
        "reading and sorting": duration(workload.setup_seconds),
        "timed here": _named(device),
    }
    print_table((lines | times(here)).items())
    if board is None:
        return None

    def rows(candidate: Candidate) -> dict[str, str]:
        build = candidate.design
        size = f"{build.units} × {build.unroll}, II {pair_designs.interval(build, board)}"
        return {"units × unroll": size} | times(candidate.estimate.seconds)

    design = pair_designs.tailored(workload, board, changes)
    candidates = pair_designs.sweep(workload, board, design)
    return Sweep(board, design, candidates, ["units", "unroll"], here, rows)


def predict_stencil(
    job: StencilJob, device: Device, ranks: int, board: Board | None, changes: dict[str, Any]
) -> Sweep | None:
    def times(seconds: float) -> dict[str, str]:
        rate = f"{job.updates / seconds / 1e6:,.1f} M{job.unit} updates/s"
        shared = {f"on {ranks:,} ranks": duration(seconds / ranks)} if ranks > 1 else {}
        return {"stepping": f"{duration(seconds)} ({rate})"} | shared

    def rows(candidate: Candidate) -> dict[str, str]:
        depth = getattr(candidate.design, job.swept)
        return {job.swept: str(depth)} | times(candidate.estimate.seconds)

    design = job.build(board, changes) if board else None
    here = job.seconds_on(device)
    lines = {"job": f"{job.updates:.3g} {job.unit} updates", "timed here": _named(device)}
    print_table((lines | times(here)).items())
    if board is None or design is None:
        return None
    return Sweep(board, design, job.sweep(board, design), [job.swept], here, rows)


def print_published_times(boards: list[str]) -> None:
    rows = []
    for board in map(read_board, boards):
        for run in board.published:
            model = estimate(published_work(run, board), board)
            times = f"{run.seconds:,g}", f"{model.seconds:,.5g}"
            error = f"{model.seconds / run.seconds - 1:+.1%}"
            rows.append((board.name, run.job, run.design, *times, error, model.limit))
    heading = ("board", "job", "design", "measured (s)", "model (s)", "error", "limited by")
    print_table([heading, *rows], right=(3, 4, 5))


def print_published_rates(kind: str = "") -> None:
    """Of the stencils' designs: those of one kind of job, or all."""
    rows = [
        (design, unit, f"{theirs:,.0f}", f"{model:,.0f}", f"{model / theirs - 1:+.1%}")
        for design, unit, theirs, model in stencil_designs.published()
        if design.startswith(kind)
    ]
    if rows:
        print()
        heading = ("published design", "rate", "theirs", "model", "error")
        print_table([heading, *rows], right=(2, 3, 4))


def _named(device: Device) -> str:
    return f"{device}, {device.threads} threads" if device.kind == "cpu" else str(device)
