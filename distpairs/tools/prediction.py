"""A job's time on the device here, and on each build of a board."""

from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from distpairs.backends.device import Device
from distpairs.backends.discovery import bind_device
from distpairs.backends.fpga.design import Design
from distpairs.jobs.options import JobOptions, PairJobOptions
from distpairs.jobs.progress import duration
from distpairs.mpi.world import World
from distpairs.tools import pair_designs, stencil_designs
from distpairs.tools.boards import Board, Candidate, best, estimate, published_work, read_board
from distpairs.tools.workload import measured_seconds, workloads_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure


Rows = list[tuple[str, ...]]  # of a printed table, with its heading first


@dataclass(frozen=True)
class Sweep:
    """A job's predicted times on a board, for builds that differ in one or two options."""

    board: Board
    configured: Design
    candidates: list[Candidate]
    swept: list[str]  # the last runs along the plot's axis
    seconds_here: float
    own_rows: Callable[[Candidate], dict[str, str]]  # of the table, for this kind of job

    def compared(self) -> Rows:
        """The configured build beside the best."""
        wanted = self.configured.model_dump()
        configured = next(c for c in self.candidates if c.design.model_dump() == wanted)
        shown = {"as configured": configured}
        if chosen := best(self.candidates):
            shown["best that fits"] = chosen
        columns = list(map(self._column, shown.values()))
        return [("", *shown), *((key, *(c[key] for c in columns)) for key in columns[0])]

    def table(self) -> dict[str, list[Any]]:
        rows = [
            {option: getattr(each.design, option) for option in self.swept}
            | {"seconds": each.estimate.seconds, "limit": each.estimate.limit, "fits": each.fits}
            | self.board.usage(each.design)
            for each in self.candidates
        ]
        return {key: [row[key] for row in rows] for key in rows[0]}

    def plot(self, figure: "Figure") -> None:
        axes, (*others, along) = figure.subplots(), self.swept

        def draw(line: list[Candidate], form: str, **style: Any) -> None:
            places = [getattr(each.design, along) for each in line]
            axes.plot(places, [each.estimate.seconds for each in line], form, **style)

        lines: dict[str, list[Candidate]] = {}
        for each in self.candidates:
            label = ", ".join(str(getattr(each.design, option)) for option in others)
            lines.setdefault(label or "fits", []).append(each)
        for k, (label, line) in enumerate(lines.items()):
            draw(line, ":", color=f"C{k}", linewidth=1)
            draw([c for c in line if c.fits], "o-", color=f"C{k}", markersize=4, label=label)
        if chosen := best(self.candidates):
            draw([chosen], "k*", markersize=13, label="best")
        axes.axhline(self.seconds_here, color="grey", ls="--", linewidth=1, label="timed here")
        axes.set_xscale("log", base=2)
        axes.xaxis.set_major_formatter("{x:g}")
        axes.set(yscale="log", xlabel=f"{along} (dotted: too large for the chip)", ylabel="seconds")
        axes.set_title(f"{self.board.name}: predicted time", parse_math=False)
        figure.legend(title=", ".join(others), loc="outside right upper", frameon=False)

    def _column(self, candidate: Candidate) -> dict[str, str]:
        usage, footprint = self.board.usage(candidate.design), candidate.design.footprint()
        memory = f"{footprint.on_chip_bits / 1e6:.1f} Mbit ({usage['on-chip memory']:.0%})"
        scarcest = max(usage, key=usage.__getitem__)
        return self.own_rows(candidate) | {
            "speed-up over here": f"{self.seconds_here / candidate.estimate.seconds:.3g}",
            "speed limited by": candidate.estimate.limit,
            "on-chip memory": memory,
            "multipliers": f"{footprint.multipliers:,} ({usage['multipliers']:.0%})",
            "size limited by": scarcest if candidate.fits else f"{scarcest} (too large)",
        }


def predict_pairs(
    kind: str, options: PairJobOptions, ranks: int, board: Board | None, changes: dict[str, Any]
) -> tuple[dict[str, str], Sweep | None]:
    """What to say of the job and its time here, by label, and the sweep of a board."""
    workloads, setup_seconds = workloads_of(kind, options)
    largest, pairs = workloads[0], sum(workload.pairs for workload in workloads)

    def times(seconds: float) -> dict[str, str]:
        whole = "whole job" + f" on {ranks:,} ranks" * (ranks > 1)
        return {
            "counting": f"{duration(seconds)} ({pairs / seconds / 1e9:,.3g} Gpairs/s)",
            whole: duration(setup_seconds + seconds / ranks),
        }

    here, name = _timed(options, lambda on: sum(measured_seconds(one, on) for one in workloads))
    bits = f"{largest.coordinate_bits} of a coordinate, {largest.edge_bits} of a squared distance"
    lines = {
        "job": f"{pairs:.3g} pairs, {len(largest.query.bins):,} bins, {options.precision}",
        "bits that the edges need": bits,
        "reading and sorting": duration(setup_seconds),
        "timed here": name,
    } | times(here)
    if board is None:
        return lines, None

    def rows(candidate: Candidate) -> dict[str, str]:
        build = candidate.design
        size = f"{build.units} × {build.unroll}, II {pair_designs.interval(build, board)}"
        return {"units × unroll": size} | times(candidate.estimate.seconds)

    design = pair_designs.tailored(workloads, board, changes)
    candidates = pair_designs.sweep(workloads, board, design)
    return lines, Sweep(board, design, candidates, ["units", "unroll"], here, rows)


def predict_stencil(
    kind: str, options: JobOptions, ranks: int, board: Board | None, changes: dict[str, Any]
) -> tuple[dict[str, str], Sweep | None]:
    """As `predict_pairs`."""
    job = stencil_designs.JOBS[kind](options)

    def times(seconds: float) -> dict[str, str]:
        rate = f"{job.updates / seconds / 1e6:,.1f} M{job.unit} updates/s"
        shared = {f"on {ranks:,} ranks": duration(seconds / ranks)} if ranks > 1 else {}
        return {"stepping": f"{duration(seconds)} ({rate})"} | shared

    def rows(candidate: Candidate) -> dict[str, str]:
        depth = getattr(candidate.design, job.swept)
        return {job.swept: str(depth)} | times(candidate.estimate.seconds)

    design = job.build(board, changes) if board else None
    here, name = _timed(options, job.seconds_on)
    lines = {"job": f"{job.updates:.3g} {job.unit} updates", "timed here": name} | times(here)
    if board is None or design is None:
        return lines, None
    return lines, Sweep(board, design, job.sweep(board, design), [job.swept], here, rows)


def published_times(boards: Iterable[str]) -> Rows:
    rows: Rows = [("board", "job", "design", "measured (s)", "model (s)", "error", "limited by")]
    for board in map(read_board, boards):
        for run in board.published:
            model = estimate(published_work(run, board), board)
            times = f"{run.seconds:,g}", f"{model.seconds:,.5g}"
            error = f"{model.seconds / run.seconds - 1:+.1%}"
            rows.append((board.name, run.job, run.design, *times, error, model.limit))
    return rows


def published_rates(kind: str) -> Rows:
    """Of the stencils' designs whose names start so. With none, there is no heading either."""
    rows: Rows = [
        (design, unit, f"{theirs:,.0f}", f"{model:,.0f}", f"{model / theirs - 1:+.1%}")
        for design, unit, theirs, model in stencil_designs.published()
        if design.startswith(kind)
    ]
    return rows and [("published design", "rate", "theirs", "model", "error"), *rows]


def _timed(options: JobOptions, seconds_on: Callable[[Device], float]) -> tuple[float, str]:
    """The seconds on the job's device here, and its name."""
    with closing(bind_device(World(), options.devices, options.threads, options.bind)) as device:
        threads = f", {device.threads} threads" if device.kind == "cpu" else ""
        return seconds_on(device), f"{device}{threads}"
