"""`distpairs rebin`, and what `combine` and `average` share with it."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

from pydantic import Field

from distpairs.base.options import Flag
from distpairs.cli.command import Command
from distpairs.cli.report import print_summary
from distpairs.clustering.options import Binning
from distpairs.io.paths import claiming, require_outputs
from distpairs.io.results import require_result_or_nothing
from distpairs.jobs.options import InputPath, OutputPath
from distpairs.jobs.result import Result

Output = Annotated[OutputPath, Flag("OUT.h5", short="-o"), Field(description="the new result")]
Results = Annotated[list[InputPath], Flag("RESULT.h5", positional=True)]


class RebinOptions(Binning):
    result: Annotated[InputPath, Flag("RESULT.h5", positional=True)] = Field(
        description="of xi or wtheta"
    )
    output: Output


def write_derived(make: Callable[[], Result], inputs: list[Path], output: Path) -> None:
    require_outputs([output], inputs)
    require_result_or_nothing(output)
    with claiming(output):
        result = make()
        result.write(output)
    print_summary(result)
    print(f"\nwrote {output}")


def rebin(options: RebinOptions) -> None:
    from distpairs.clustering.combining import correlation_result, rebinned

    inputs = [options.result, *options.input_paths()]
    write_derived(
        lambda: rebinned(correlation_result(options.result), options), inputs, options.output
    )


COMMAND = Command(
    RebinOptions,
    rebin,
    example="distpairs rebin xi.h5 --within 48 152 --factor 4 --multipoles 0 2 -o bao.h5\n"
    "distpairs rebin rppi.h5 --pi-bins lin:0:40:10 -o wp.h5",
)
