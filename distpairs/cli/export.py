"""`distpairs export`."""

from typing import Annotated

from pydantic import Field

from distpairs.base.options import Flag, Options
from distpairs.cli.command import Command
from distpairs.jobs.options import InputPath, OutputPath


class ExportOptions(Options):
    result: Annotated[InputPath, Flag("RESULT.h5", positional=True)] = Field(
        description="of xi or wtheta"
    )
    output: Annotated[OutputPath, Flag("FILE", short="-o")] = Field(
        description="a name in .npy for pycorr, or in .sacc or .fits for SACC"
    )
    slice: Annotated[int | None, Flag("N")] = Field(
        None, description="which slice, from 0, since a file of pycorr's holds one"
    )


def export(options: ExportOptions) -> None:
    from distpairs.clustering import exports

    exports.export(options.result, options.output, slice=options.slice)
    print(f"wrote {options.output}")


COMMAND = Command(
    ExportOptions,
    export,
    example="distpairs export xi.h5 -o allcounts.npy\ndistpairs export w.h5 -o w.sacc",
)
