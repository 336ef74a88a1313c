"""`distpairs predict`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import Field, model_validator

from distpairs.cli.command import Command
from distpairs.cli.exports import require_exportable
from distpairs.cli.report import print_table, write_csv
from distpairs.errors import InputError
from distpairs.options import Flag, InputPath, Options, OutputPath, PairJobOptions, Several
from distpairs.performance.boards import Board, read_board, shipped_boards
from distpairs.performance.throughput import estimate, published_work

if TYPE_CHECKING:
    from distpairs.performance.pair_designs import Candidate
    from distpairs.performance.workload import Workload


class PredictOptions(Options):
    job: Annotated[InputPath | None, Flag("JOB.toml", positional=True)] = Field(
        None,
        description="a job file. Any flag of the job's kind may follow it; "
        "--devices and --threads choose the device that is timed here",
    )
    board: str | None = Field(None, description=f"a board file, or {', '.join(shipped_boards())}")
    build: Annotated[Several[str], Flag("KEY=VALUE")] = Field(
        default_factory=list, description="build options for the board, such as units=4 banks=2"
    )
    ranks: Annotated[int, Flag("N")] = Field(
        1, ge=1, description="also give the time on this many such devices"
    )
    plot: Annotated[OutputPath | None, Flag("OUT.png")] = Field(
        None, description="draw the sweep of units and unroll"
    )
    csv: Annotated[OutputPath | None, Flag("OUT.csv")] = Field(None, description="write that sweep")
    published: bool = Field(False, description="in place of a job: the model beside measured times")
    flags: Annotated[list[str], Flag(leftover=True)] = Field(default_factory=list)

    @model_validator(mode="after")
    def _fit_together(self) -> Self:
        if self.published == (self.job is not None) or (self.published and self.flags):
            raise InputError("give either a job file, with any of its flags, or --published")
        if (self.build or self.plot or self.csv) and not (self.board and self.job):
            raise InputError("build, plot and csv are about a job on a board: give both")
        if bad := [setting for setting in self.build if "=" not in setting]:
            raise InputError(f"build takes KEY=VALUE, such as units=4, not {bad[0]!r}")
        return self

    def changes(self) -> dict[str, str]:
        settings = (setting.split("=", 1) for setting in self.build)
        return {key.lower().replace("-", "_"): value for key, value in settings}


def predict(options: PredictOptions) -> None:
    from distpairs.cli import predict_stencils
    from distpairs.performance.stencil_designs import JOBS

    if options.job is None:
        _print_published([options.board] if options.board else list(shipped_boards()))
        return None if options.board else predict_stencils.print_published()
    from distpairs.cli.run import RunOptions, job_command, load_job
    from distpairs.performance.workload import measured_seconds, workload_of
    from distpairs.ranks.binding import bind_device
    from distpairs.ranks.world import World

    board = read_board(options.board) if options.board else None
    kind, job = load_job(
        RunOptions.parse({"job": options.job}).model_copy(update={"flags": options.flags})
    )
    if not isinstance(job, PairJobOptions) and kind not in JOBS:
        raise InputError(
            f"predict knows fdtd, smear and the jobs that count pairs, and {kind} is not one"
        )
    inputs = [options.job, Path(options.board or "").expanduser(), *job.input_paths()]
    require_exportable(options.plot, options.csv, inputs)
    device = bind_device(World(None), job.devices, job.threads, job.bind)
    try:
        if not isinstance(job, PairJobOptions):
            return predict_stencils.print_prediction(options, JOBS[kind](job), device, board)
        workload = workload_of(job_command(kind).function(), job)
        here = measured_seconds(workload, device)
    finally:
        device.close()

    plan = workload.plan
    threads = f", {device.threads} threads" * (device.kind == "cpu")
    bits = f"{workload.coordinate_bits} of a coordinate, {workload.edge_bits} of a squared distance"
    print_table(
        [
            ("job", f"{plan.pair_count:.3g} pairs, {len(plan.bins):,} bins, {plan.precision}"),
            ("bits that the edges need", bits),
            ("reading and sorting", duration(workload.setup_seconds)),
            ("timed here", f"{device}{threads}"),
            *_times(here, workload, options.ranks),
        ]
    )
    if board:
        _print_board(options, board, workload, here)
    return None


def _print_board(options: PredictOptions, board: Board, workload: "Workload", here: float) -> None:
    from distpairs.performance.pair_designs import best, interval, sweep, tailored

    design = tailored(workload, board, options.changes())
    candidates = sweep(workload, board, design)
    given = next(each for each in candidates if each.design.model_dump() == design.model_dump())
    shown = {"as configured": given} | (
        {"best that fits": one} if (one := best(candidates)) else {}
    )

    def column(candidate: "Candidate") -> dict[str, str]:
        build, seconds = candidate.design, candidate.estimate.seconds
        usage, footprint = board.usage(build), build.footprint()
        memory = f"{footprint.on_chip_bits / 1e6:.1f} Mbit ({usage['on-chip memory']:.0%})"
        return {
            "units × unroll": f"{build.units} × {build.unroll}, II {interval(build, board)}",
            **dict(_times(seconds, workload, options.ranks)),
            "speed-up over here": f"{here / seconds:.3g}",
            "speed limited by": candidate.estimate.limit,
            "on-chip memory": memory,
            "multipliers": f"{footprint.multipliers:,} ({usage['multipliers']:.0%})",
            "size limited by": max(usage, key=usage.__getitem__)
            + " (too large)" * (not candidate.fits),
        }

    columns = [column(candidate) for candidate in shown.values()]
    print(f"\n{board.name}, {design.name} design: a model, not a measurement")
    print_table([("", *shown), *((key, *(each[key] for each in columns)) for key in columns[0])])
    if one and board.vendor:
        words = ["distpairs", "fpga", "build", design.name, "--board", str(options.board)]
        print("\n" + shlex.join(words + one.design.flags()))
    if options.csv:
        _write_sweep(options.csv, candidates, board)
    if options.plot:
        from distpairs.cli.figures import save_figure
        from distpairs.cli.predict_plot import plot_sweep

        save_figure(options.plot, lambda figure: plot_sweep(candidates, board, here, figure))


def _write_sweep(path: Path, candidates: "list[Candidate]", board: Board) -> None:
    rows: list[dict[str, Any]] = [
        {"units": each.design.units, "unroll": each.design.unroll}
        | {"seconds": each.estimate.seconds, "limit": each.estimate.limit, "fits": each.fits}
        | board.usage(each.design)
        for each in candidates
    ]
    write_csv(path, {key: [row[key] for row in rows] for key in rows[0]})


def _print_published(names: list[str]) -> None:
    rows = []
    for board in map(read_board, names):
        for run in board.published:
            model = estimate(published_work(run, board), board)
            times = f"{run.seconds:,g}", f"{model.seconds:,.5g}"
            error = f"{model.seconds / run.seconds - 1:+.1%}"
            rows.append((board.name, run.job, run.design, *times, error, model.limit))
    heading = ("board", "job", "design", "measured (s)", "model (s)", "error", "limited by")
    print_table([heading, *rows], right=(3, 4, 5))


def _times(seconds: float, workload: "Workload", ranks: int) -> list[tuple[str, str]]:
    rate = workload.plan.pair_count / seconds / 1e9
    times = [("counting", f"{duration(seconds)} ({rate:,.3g} Gpairs/s)")]
    whole = duration(workload.setup_seconds + seconds / ranks)
    return [*times, ("whole job" + f" on {ranks:,} ranks" * (ranks > 1), whole)]


def duration(seconds: float) -> str:
    if seconds < 600:
        return f"{seconds:.3g} s"
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"{hours:,} h {minutes:02} min" if hours else f"{minutes} min"


COMMAND = Command(
    PredictOptions,
    predict,
    example="distpairs predict core-shell.toml --devices cuda --ranks 8\n"
    "distpairs predict core-shell.toml --precision u16 --board alveo-u200 --plot sweep.png\n"
    "distpairs predict --published",
)
