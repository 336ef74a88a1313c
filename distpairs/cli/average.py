"""`distpairs average`."""

from pydantic import Field

from distpairs.cli.command import Command
from distpairs.cli.rebin import Output, Results, write_derived
from distpairs.clustering.options import Binning


class AverageOptions(Binning):
    results: Results = Field(description="of mocks; any other option rebins each of them first")
    output: Output


def average(options: AverageOptions) -> None:
    from distpairs.clustering import combining

    rebins = options.model_fields_set & Binning.model_fields.keys()
    rebinned = (
        combining.rebinned(combining.correlation_result(path), options) for path in options.results
    )
    inputs = [*options.results, *options.input_paths()]
    write_derived(
        lambda: combining.average(rebinned if rebins else options.results), inputs, options.output
    )


COMMAND = Command(
    AverageOptions,
    average,
    example="distpairs average mock-*.h5 --within 48 152 --factor 4 -o mocks.h5",
)
