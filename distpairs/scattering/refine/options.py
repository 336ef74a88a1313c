"""The options of `refine`."""

import re
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import (
    BeforeValidator,
    Field,
    PlainSerializer,
    PlainValidator,
    PositiveInt,
    ValidationInfo,
    WrapValidator,
    model_validator,
)

from distpairs.base.errors import InputError
from distpairs.base.options import Accepts, Flag, Options, Several
from distpairs.jobs.options import Box, InputPath, OutputPath, ResumableOptions, spelled_or_typed
from distpairs.jobs.result import Result
from distpairs.pairs.points import real_array
from distpairs.scattering.atoms import Atoms
from distpairs.scattering.factors import Radiation
from distpairs.scattering.options import Assignments
from distpairs.scattering.shapes import Length


def _interval(value: Any) -> tuple[float, float]:
    """LOW:HIGH, two numbers, or one for both."""
    ends = value.split(":") if isinstance(value, str) else np.ravel(value)
    try:
        low, high = map(float, [*ends] * (2 if len(ends) == 1 else 1))
    except (TypeError, ValueError):
        raise InputError(f"expected a number or LOW:HIGH, not {value!r:.60}") from None
    if not 0 <= low <= high < np.inf or not high:
        raise InputError(f"expected finite numbers above 0, the lower first, not {value!r:.60}")
    return low, high


def _curve(value: Any, as_path: Any) -> Any:
    if isinstance(value, str | PathLike):
        return as_path(value)
    columns = real_array(value, "a curve")
    return np.atleast_2d(columns.T if columns.ndim == 2 and len(columns) > 3 else columns)


def _start(value: Any, as_path: Any) -> Any:
    if isinstance(value, str | PathLike):
        return as_path(value)
    if not isinstance(value, Atoms | Result | None):
        raise InputError(
            f"expected a file, a result or distpairs.Atoms, not {type(value).__name__}"
        )
    return value


_spelled = PlainSerializer(spelled_or_typed)
Interval = Annotated[Any, BeforeValidator(_interval), Accepts("float | str | Sequence[float]")]


class Comparison(Options):
    """How the model is set against a measurement. The job's are each measurement's defaults."""

    radiation: Radiation | None = Field(None, description="(default: as the file says, or xray)")
    species: Annotated[Assignments, Flag("OLD=NEW")] = Field(
        [], description="what scatters, such as H=D or Fe=Fe3+"
    )
    sigma: float | None = Field(
        None, gt=0, description="the error of every row (default: the file's, or a guess)"
    )
    scale: Annotated[Interval, Flag("X|LOW:HIGH")] = Field(
        "1", validate_default=True, description="of the model: held, or fitted within these"
    )


class Measurement(Comparison):
    data: Annotated[InputPath, WrapValidator(_curve), _spelled]
    range: Interval | None = None
    q_damp: float = Field(0, ge=0)  # of G(r)
    form: Literal["S", "S-1", "F", "barns"] | None = None  # of a file of S(q), as is `q_unit`
    q_unit: Literal["1/A", "1/nm"] | None = None


def _measurements(value: Any, info: ValidationInfo) -> list[Measurement]:
    """Each is FILE,KEY=VALUE,…, a table of those keys, or columns."""
    if not isinstance(value, list | tuple) or all(map(_is_column, value or [None])):
        value = [value]
    is_flag = info.context is None or info.field_name in info.context["overrides"]
    folder = Path() if is_flag or info.context is None else info.context["folder"]
    return [Measurement.parse(_keys(one), folder) for one in value]


def _is_column(value: Any) -> bool:
    is_sized = hasattr(value, "__len__") and not isinstance(value, str | Mapping)
    return is_sized and all(map(np.isscalar, value))


def _keys(given: Any) -> Mapping[str, Any]:
    if not isinstance(given, str):
        return given if isinstance(given, Mapping) else {"data": given}
    file, *words = re.split(r",\s*(?=[\w-]+=)", given)
    keys: dict[str, Any] = {"data": file}
    for key, value in (word.split("=", 1) for word in words):
        if key.lower() == "species":
            keys.setdefault(key, []).append(value)
        elif keys.setdefault(key, value) != value:
            raise InputError(f"{key} is given twice")
    return keys


Measurements = Annotated[
    list[Measurement],
    PlainValidator(_measurements),
    PlainSerializer(lambda given: [one.recorded() for one in given]),
    Flag("FILE[,KEY=VALUE…]"),
    Accepts("str | Path | ArrayLike | Mapping[str, Any] | Sequence[Any]"),
]


class RefineOptions(Comparison, ResumableOptions):
    """`start` may be `Atoms` with a box. A measurement may be the arrays (r or q, values, σ), of
    which the last may be left out, or a dict of its keys with the file or arrays as `data`.

    >>> positions = numpy.random.default_rng(0).uniform(0, 30, (200, 3))
    >>> q = numpy.linspace(0.5, 8, 80)
    >>> s = 1 - 2.5 * (numpy.sin(3 * q) - 3 * q * numpy.cos(3 * q)) / (3 * q) ** 3
    >>> start = distpairs.Atoms(positions, "Ar", box=30)
    >>> result = distpairs.refine(start, sq=(q, s), sigma=0.01, closest=2.5, moves=20_000)
    >>> bool(result["chi_squared"][-1] < result["chi_squared"][0] / 10)
    True
    """

    example = (
        "distpairs refine start.xyz --gr glass.gr --closest 2.2 --moves 1000000 -o glass.h5\n"
        "mpiexec -n 8 distpairs refine silica.xyz --sq x.sq n.sq,radiation=neutron \\\n"
        "    --closest Si-O=1.4 O-O=2.2 Si-Si=2.8 --swaps 0 --moves 5000000 -o silica.h5"
    )

    start: Annotated[
        InputPath,
        WrapValidator(_start),
        _spelled,
        Flag(positional=True),
        Accepts("str | Path | Atoms | Result | None"),
    ] = Field(description="periodic atoms in any file that scatter reads, or an earlier result")
    gr: Measurements = Field(
        [], description="measured G(r). Keys: radiation, species, sigma, scale, range, q_damp"
    )
    sq: Measurements = Field(
        [], description="measured S(q). Keys: radiation, species, sigma, scale, range, form, q_unit"
    )
    moves: Annotated[int, Flag("N")] = Field(ge=0, lt=2**53, description="to try, in each chain")
    closest: Annotated[
        Assignments, Flag("[A-B=]Å"), Accepts("float | str | Sequence[str] | Mapping[str, float]")
    ] = Field([], description="the least distance, for all pairs or by species, such as Si-O=1.4")
    max_shift: Annotated[Length, Flag("Å")] = Field(0.3, description="of an atom in one move")
    swaps: Annotated[float | None, Flag("SHARE")] = Field(
        None, ge=0, le=1, description="of the moves, that swap two species (default: 0.1)"
    )
    box: Box = Field(None, description="one side, three sides, or three vectors, if not the file's")
    cells: Annotated[Several[PositiveInt] | None, Flag("N")] = Field(
        None, description="of a crystal CIF, along a, b and c, which make the box"
    )
    r_max: Annotated[Length | None, Flag("Å")] = Field(
        None, description="the farthest pairs (default: what the data need, within half the box)"
    )
    chains: Annotated[int | None, Flag("N")] = Field(
        None,
        ge=1,
        le=10_000,
        description="independent runs, whose spread gives errors (default: one a rank)",
    )
    seed: Annotated[int, Flag("N")] = Field(0, ge=0, description="fixes the course of every chain")
    xyz: Annotated[OutputPath | None, Flag("FILE")] = Field(
        None, description="where the atoms go, as extended XYZ (default: OUT.refined.xyz)"
    )
    devices: Annotated[Literal["cpu"], Flag("cpu")] = Field(
        "cpu", description="a chain runs on one core"
    )

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not self.gr and not self.sq:
            raise InputError("there is nothing to fit: give --gr FILE or --sq FILE")
        arrays = [one for one in self.sq if not isinstance(one.data, Path)]
        if any(one.form or one.q_unit for one in self.gr + arrays):
            raise InputError("form and q_unit apply only to a file of S(q)")
        if any(one.q_damp for one in self.sq):
            raise InputError("q_damp applies only to G(r)")
        if not set(re.findall(r"[a-z]+", (self.bind or "").lower())) <= {"cpu"}:
            raise InputError(f"refine runs on CPUs only, and bind is {self.bind}")
        return self

    @property
    def xyz_path(self) -> Path | None:
        return self.xyz or (
            self.output and Path(f"{str(self.output).removesuffix('.h5')}.refined.xyz")
        )

    def input_paths(self) -> list[Path]:
        given = [self.start, *(one.data for one in self.gr + self.sq)]
        return [path for path in given if isinstance(path, Path)]
