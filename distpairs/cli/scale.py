"""`distpairs scale`."""

from functools import partial
from typing import Annotated

from pydantic import Field

from distpairs.base.errors import InputError
from distpairs.base.options import Flag, Several
from distpairs.cli import exports
from distpairs.cli.command import Command
from distpairs.cli.report import print_table
from distpairs.jobs.options import InputPath, JobOptions
from distpairs.jobs.result import figure_of
from distpairs.mpi.world import World

MOST_RANKS = 16_384
RankCounts = Several[Annotated[int, Field(ge=1, le=MOST_RANKS)]]
Network = Annotated[
    float | None,
    Flag("GBIT/S"),
    Field(ge=1e-3, le=1e6, description="the speed of a modelled node's link (default: 100)"),
]


class ScaleOptions(JobOptions):
    results: Annotated[Several[InputPath], Flag("RESULT.h5", positional=True)] = Field(
        [], description="the results of a sweep (default: time jobs of its own)"
    )
    ranks: Annotated[RankCounts, Flag("N")] = Field(
        [], description="how many of the launched ranks to use (default: 1 2 4 … all)"
    )
    seconds: Annotated[float, Flag("S")] = Field(
        5, gt=0, le=1e5, description="about how long each job of its own lasts"
    )
    simulate: Annotated[RankCounts, Flag("N")] = Field(
        [], description="also simulate clusters of so many ranks, like the measured ones"
    )
    simulated_seconds: Annotated[float, Flag("S")] = Field(
        60, ge=0.1, le=3600, description="how long a simulated job should last"
    )
    network: Network = None
    csv: exports.CsvPath = Field(None, description="write the table; - prints it")
    plot: exports.PlotPath = Field(None, description="plot it, as .png, .pdf or .svg")
    output: Annotated[None, Flag(job_file_only=True)] = None


def scale(options: ScaleOptions, world: World) -> None:
    from distpairs.tools import cluster, scaling, simulation

    doubling = {world.size, *(2**k for k in range(world.size.bit_length()))}
    sizes = sorted(set(options.ranks) or doubling)
    with world.together():
        if world.rank == 0:
            _check(options, sizes[-1], world.size)
            studies = scaling.read_sweep(options.results) if options.results else {}
    if not options.results:
        study = scaling.Study(world, options.devices, options.threads, options.bind)
        studies = study.run(sizes, options.seconds)
    overheads = simulation.measure_overheads(world) if options.simulate else None

    with world.together():
        if world.rank > 0:
            return
        if overheads:
            runs = [run for series in studies.values() for run in series]
            largest = max(runs, key=lambda run: (len(run.devices), run.pairs))
            link = cluster.link_of(options.network)
            studies[scaling.SIMULATED] = [
                scaling.simulate(largest, ranks, options.simulated_seconds, overheads, link)
                for ranks in sorted(set(options.simulate))
            ]
        columns = scaling.columns_of(studies)
        if options.csv != exports.TERMINAL:
            print_table(scaling.printed_rows(columns), right=range(1, len(columns)))
            if overheads:
                print(
                    f"\nThe {scaling.SIMULATED} rows were not run. In them, rank 0 takes "
                    f"{overheads.request_seconds * 1e6:.0f} µs for a request, and a rank adds up "
                    f"{overheads.adding_rate / 1e9:.1f} GB of sums a second\n"
                    f"({'measured now' if world.size > 1 else 'typical; mpiexec measures them'}), "
                    "besides the time that the real scheduler took."
                )
        if options.csv:
            exports.write_csv(options.csv, columns)
        if options.plot:
            exports.save_figure(options.plot, figure_of(partial(scaling.plot, studies)))


def _check(options: ScaleOptions, most: int, launched: int) -> None:
    if options.results and options.ranks:
        raise InputError("ranks is for jobs of its own; results say how many ranks they had")
    if options.network and not options.simulate:
        raise InputError("network is for the clusters of --simulate")
    if most > launched:
        raise InputError(f"to use {most} ranks, start them: mpiexec -n {most} distpairs scale …")
    exports.require_exportable([options.plot], options.csv, options.results)


COMMAND = Command(
    ScaleOptions,
    scale,
    example="mpiexec -n 16 distpairs scale --simulate 256 1024 --plot scaling.png\n"
    "distpairs scale sweep/*.h5 --csv scaling.csv",
    collective=True,
)
