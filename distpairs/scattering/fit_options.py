"""The options of `fit`."""

from __future__ import annotations

from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, PlainSerializer, WrapValidator, model_validator

from distpairs.base.errors import InputError
from distpairs.base.options import Accepts, Flag, Several
from distpairs.jobs.options import InputPath
from distpairs.scattering.options import Assignments, ShapeJobOptions, spelled_path

MAX_SPREAD = 0.6


def _curve(value: Any, as_path: Any) -> Any:
    from distpairs.pairs.points import real_array

    if isinstance(value, list | tuple | np.ndarray):
        return tuple(real_array(column, "the curve") for column in value)
    return as_path(value)


class FitOptions(ShapeJobOptions):
    """`curve` may be the arrays (q, I, σ, dq), of which the last two may be left out.

    >>> made = distpairs.scatter(shape="sphere:radius=20", q="0.01:0.15:40", points=1000)
    >>> curve = made["q"], made["exact"], 0.05 * made["exact"]
    >>> result = distpairs.fit(curve, shape="sphere:radius=18", vary={"radius": (10, 30)})
    >>> round(dict(zip(result["parameters/names"], result["parameters/values"]))["sphere.radius"])
    20
    """

    example = (
        "distpairs fit silica.xml --shape sphere:radius=100 --vary radius spread -o fit.h5\n"
        "distpairs fit rods.dat --shape cylinder:radius=20,length=200 \\\n"
        "    --vary radius=10:40 length --q-range 0.01 0.3 -o fit.h5"
    )

    curve: Annotated[
        InputPath,
        WrapValidator(_curve),
        PlainSerializer(spelled_path),
        Flag(positional=True),
        Accepts("str | Path | ArrayLike"),
    ] = Field(description="the measurement: columns of q, I, σ and dq, canSAS XML or NXcanSAS")
    vary: Annotated[Assignments, Flag("NAME[=LOW:HIGH]")] = Field(
        [], description="what to fit, such as radius, shell.thickness=5:30 or spread"
    )
    q_range: Annotated[Several[float] | None, Flag("Q")] = Field(
        None, description="the lowest and the highest q to fit, in 1/Å (default: all)"
    )
    q_unit: Literal["1/A", "1/nm"] | None = Field(
        None, description="of the file (default: what it says, or 1/A)"
    )
    entry: Annotated[int | None, Flag("N")] = Field(
        None, ge=1, description="which of a canSAS file's curves, from 1"
    )
    smearing: Literal["dq", "none"] = Field("dq", description="by the file's dq, if it has any")
    spread: float = Field(
        0, ge=0, le=MAX_SPREAD, description="the standard deviation of ln(size), or its start"
    )
    scale: float | None = Field(None, gt=0, description="hold it at this (default: fitted)")
    background: float | None = Field(None, description="hold it at this (default: fitted)")
    points: Annotated[int | None, Flag("N")] = Field(
        None, ge=8, le=100_000_000, description="pseudo-electrons (default: enough for the data)"
    )

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not self.shape:
            raise InputError("there is no model to fit: give a --shape, such as sphere:radius=50")
        if self.q_range is not None and (len(self.q_range) != 2 or np.diff(self.q_range) <= 0):
            raise InputError(f"q_range must be a lower and a higher q, not {self.q_range}")
        return self
