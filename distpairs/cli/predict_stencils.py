"""`distpairs predict` for fdtd and smear."""

import shlex
from typing import TYPE_CHECKING, Any

from distpairs.cli.predict import PredictOptions, duration
from distpairs.cli.report import print_table, write_csv
from distpairs.designs import Design
from distpairs.devices.base import Device
from distpairs.performance.boards import Board
from distpairs.performance.stencil_designs import StencilJob, published
from distpairs.performance.throughput import estimate

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def print_prediction(
    options: PredictOptions, job: StencilJob, device: Device, board: Board | None
) -> None:
    design = job.build(board, options.changes()) if board else None
    here = job.seconds_on(device)
    lines = [("job", f"{job.updates:.3g} {job.unit} updates"), ("timed here", str(device))]
    print_table([*lines, *_times(job, here, options.ranks).items()])
    if board and design:
        _print_board(options, job, board, design, here)


def print_published(kind: str = "") -> None:
    rows = [
        (design, unit, f"{theirs:,.0f}", f"{model:,.0f}", f"{model / theirs - 1:+.1%}")
        for design, unit, theirs, model in published()
        if design.startswith(kind)
    ]
    print()
    print_table([("published design", "rate", "theirs", "model", "error"), *rows], right=(2, 3, 4))


def _print_board(
    options: PredictOptions, job: StencilJob, board: Board, design: Design, here: float
) -> None:
    times = {build: estimate(job.work(build), board) for build in job.sweep(design)}
    fitting = filter(board.holds, times)
    best = min(fitting, key=lambda build: times[build].seconds, default=None)

    def column(build: Design) -> dict[str, str]:
        usage = {what: f"{share:.0%}" for what, share in board.usage(build).items()}
        return {
            job.swept: f"{getattr(build, job.swept)}" + " (too large)" * (not board.holds(build)),
            **_times(job, times[build].seconds, options.ranks),
            "speed-up over here": f"{here / times[build].seconds:.3g}",
            "speed limited by": times[build].limit,
            **usage,
        }

    shown = {"as configured": column(design)} | ({"best that fits": column(best)} if best else {})
    print(f"\n{board.name}, {design.name} design: a model, not a measurement")
    keys = shown["as configured"]
    print_table([("", *shown), *((key, *(each[key] for each in shown.values())) for key in keys)])
    print_published(design.name)
    if best and board.vendor:
        words = ["distpairs", "fpga", "build", design.name, "--board", str(options.board)]
        print("\n" + shlex.join(words + best.flags()))

    sweep: dict[str, list[Any]] = {
        job.swept: [getattr(build, job.swept) for build in times],
        "seconds": [time.seconds for time in times.values()],
        "limit": [time.limit for time in times.values()],
        "fits": [board.holds(build) for build in times],
    }
    if options.csv:
        write_csv(options.csv, sweep)
    if options.plot:
        from distpairs.cli.figures import save_figure

        save_figure(options.plot, lambda figure: _plot(sweep, job.swept, here, figure))


def _plot(sweep: dict[str, list[Any]], swept: str, here: float, figure: "Figure") -> None:
    axes, fits = figure.subplots(), sum(sweep["fits"])
    axes.semilogy(sweep[swept], sweep["seconds"], ":", color="black", label="too large")
    axes.semilogy(sweep[swept][:fits], sweep["seconds"][:fits], "o-", color="black", label="fits")
    axes.axhline(here, color="tab:red", label="the device here")
    axes.set(xlabel=swept, ylabel="predicted time (s)")
    axes.legend()


def _times(job: StencilJob, seconds: float, ranks: int) -> dict[str, str]:
    rate = f"{job.updates / seconds / 1e6:,.1f} M{job.unit} updates/s"
    shared = {f"on {ranks:,} ranks": duration(seconds / ranks)} if ranks > 1 else {}
    return {"stepping": f"{duration(seconds)} ({rate})"} | shared
