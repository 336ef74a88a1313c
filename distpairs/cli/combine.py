"""`distpairs combine`."""

from pydantic import Field

from distpairs.base.options import Options
from distpairs.cli.command import Command
from distpairs.cli.rebin import Output, Results, write_derived


class CombineOptions(Options):
    results: Results = Field(description="of caps or fields, each with its own randoms")
    output: Output


def combine(options: CombineOptions) -> None:
    from distpairs.clustering import combining

    write_derived(lambda: combining.combine(options.results), options.results, options.output)


COMMAND = Command(CombineOptions, combine, example="distpairs combine north.h5 south.h5 -o both.h5")
