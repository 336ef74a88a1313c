"""`distpairs show`."""

from functools import partial
from typing import Annotated

from pydantic import Field

from distpairs.cli import registry
from distpairs.cli.command import Command, JobCommand
from distpairs.cli.exports import (
    TERMINAL,
    CsvPath,
    PlotPath,
    require_exportable,
    save_figure,
    write_csv,
)
from distpairs.cli.report import print_summary, print_table
from distpairs.cli.timeline import plot_timeline
from distpairs.errors import InputError
from distpairs.files.results import Result, read_result
from distpairs.options import Flag, InputPath, Options


class ShowOptions(Options):
    result: Annotated[InputPath, Flag("RESULT.h5", positional=True)] = Field(
        description="the result of any job"
    )
    plot: PlotPath = Field(None, description="plot it, as .png, .pdf or .svg")
    csv: CsvPath = Field(None, description="write its main table as CSV; - prints it")
    timeline: PlotPath = Field(None, description="plot what each rank did, and when")


def show(options: ShowOptions) -> None:
    result = read_result(options.result)
    command = registry.load(result.kind) if result.kind in registry.COMMANDS else None
    job = command if isinstance(command, JobCommand) else None
    outputs = [path for path in (options.plot, options.csv, options.timeline) if path]
    require_exportable(outputs, [options.result])

    if options.plot:
        if job is None or job.plot is None:
            raise InputError(f"a result of {result.kind} has no plot")
        save_figure(options.plot, partial(job.plot, result))
    if options.timeline:
        if not result.timeline:
            raise InputError(f"{options.result} has no timeline")
        save_figure(options.timeline, partial(plot_timeline, result))
    if options.csv:
        if job is None or job.table is None:
            raise InputError(f"a result of {result.kind} has no table")
        write_csv(options.csv, job.table(result))
    if not outputs:
        _describe(result, job)
    elif options.csv != TERMINAL:
        print(f"wrote {', '.join(map(str, outputs))}")


def _describe(result: Result, job: JobCommand | None) -> None:
    print(f"{result.kind}, by distpairs {result.versions.get('distpairs', '')}\n")
    print_summary(result, job, every_rank=True)
    datasets = [
        (name, " × ".join(map(str, values.shape)), result.units.get(name, ""))
        for name, values in result.datasets.items()
    ]
    options = [(name, f"{value!s:.80}") for name, value in result.job.items() if value is not None]
    for heading, rows in (
        (("dataset", "shape", "units"), datasets),
        (("option", "value"), options),
        (("input", "SHA-256"), result.inputs.items()),
    ):
        if rows:
            print()
            print_table([heading, *rows])


COMMAND = Command(
    ShowOptions,
    show,
    example="distpairs show pairs.h5\n"
    "distpairs show pairs.h5 --plot pairs.png --csv pairs.csv --timeline ranks.png",
)
