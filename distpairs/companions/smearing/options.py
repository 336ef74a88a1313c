"""The options of the `smear` job."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from distpairs.base.errors import InputError
from distpairs.base.options import Flag
from distpairs.jobs.options import JobOptions, OutputPath, PathOrArray

Storage = Literal["double", "single", "half"]
ROUNDS = 8  # what a rough field needs


class SmearOptions(JobOptions):
    """`field` may be a complex array [t, z, y, x, μ, row, column], as the result's "links" are.

    >>> links = numpy.tile(numpy.eye(3, dtype=complex), (4, 4, 4, 4, 4, 1, 1))
    >>> print(distpairs.smear(links, alpha=0.5, steps=2)["plaquette"])
    [1. 1. 1.]
    """

    example = (
        "distpairs smear config.nersc -o smeared.nersc --alpha 0.5 --steps 50\n"
        "distpairs smear config.ildg -o smeared.ildg --alpha 0.6 --steps 20 "
        "--spatial --storage single"
    )

    writes_result = False

    field: Annotated[PathOrArray | None, Flag("IN", positional=True)] = Field(
        description="a gauge field: NERSC, or ILDG"
    )
    output: Annotated[OutputPath | None, Flag("OUT", short="-o")] = Field(
        None, description="the smeared field; without it, the job only reports"
    )
    alpha: Annotated[float | None, Flag("A")] = Field(
        None,
        ge=0,
        le=1,
        description="U becomes (1 - A) U + A × the mean of its staples, projected; "
        "required unless steps is 0",
    )
    steps: Annotated[int, Flag("N")] = Field(
        1, ge=0, le=100_000, description="0 only checks, measures and converts"
    )
    spatial: bool = Field(False, description="smear within time slices only")
    storage: Storage = Field("double", description="of the links on the device")
    projection: Literal["polar", "iterated"] = Field(
        "polar", description="onto SU(3): exact, or by rounds of Newton's method"
    )
    rounds: Annotated[int | None, Flag("N")] = Field(
        None, ge=1, le=32, description=f"of the iterated projection (default: {ROUNDS})"
    )
    format: Literal["nersc", "nersc-two-rows", "ildg"] | None = Field(
        None, description="of the output (default: the input's)"
    )
    bits: Literal[32, 64] | None = Field(
        None, description="of the output's numbers (default: the input's)"
    )

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.alpha is None and self.steps:
            raise InputError("give --alpha to smear, or --steps 0 to only check and convert")
        if self.rounds and self.projection != "iterated":
            raise InputError("rounds belong to --projection iterated")
        if (self.format or self.bits) and self.output is None:
            raise InputError("format and bits describe the output: name it with -o")
        return self
