"""The options of `wtheta` and `xi`."""

from abc import abstractmethod
from itertools import pairwise
from typing import Annotated, Any, Literal, NamedTuple, Self, get_args

import numpy as np
from pydantic import BeforeValidator, Field, PlainSerializer, PlainValidator, model_validator

from distpairs.base.errors import InputError
from distpairs.base.options import Accepts, Flag, Several
from distpairs.base.units import in_units, short_unit, unit_of
from distpairs.clustering.sources import Source, Sources
from distpairs.jobs.options import BinEdges, Box, Column, InputPath, PairJobOptions

Estimator = Literal["landy-szalay", "natural", "davis-peebles", "hamilton"]
Scheme = Literal["match", "simple", "mean", "first-point"]
AngleUnit = Literal["deg", "arcmin", "arcsec", "mas", "rad"]
CoordinateUnit = Literal["deg", "rad", "hour"]

MAX_REGIONS = 100_000
VALUES = {"wtheta": "w", "xi": "xi"}  # the main dataset of each kind of job


class Slices(NamedTuple):
    column: str
    edges: tuple[float, ...]

    @classmethod
    def parse(cls, given: Any) -> "Slices":
        column, _, numbers = str(given).rpartition(":")
        try:
            edges = tuple(map(float, numbers.split(",")))
        except ValueError:
            edges = ()
        if not column or len(edges) < 2 or not all(a < b for a, b in pairwise(edges)):
            raise InputError(
                f"expected a column and two or more rising edges, as in Z:0.2,0.4, not {given!r}"
            )
        return cls(column.strip(), edges)

    def __str__(self) -> str:
        return f"{self.column}:{','.join(map(str, self.edges))}"


_Slices = Annotated[Slices, PlainValidator(Slices.parse), PlainSerializer(str), Accepts("str")]
_Column = Annotated[Column | None, Flag("COL")]
_Result = Annotated[InputPath | None, Flag("RESULT.h5")]


class CorrelationOptions(PairJobOptions):
    positional = ("data", "randoms")

    data: Annotated[Source, Flag(positional=True), Field(description="the catalogue")]
    other: Annotated[Source | None, Flag(positional=True)] = Field(
        None, description="a second catalogue, to correlate with the first"
    )
    bins: Annotated[BinEdges, Flag("KIND:FIRST:LAST:N")] = Field(
        description="N lin or log bins, or a file of edges"
    )
    randoms: Annotated[Sources, Flag("FILE")] = Field(
        [], description="random catalogues; pairs between two of them are not counted"
    )
    other_randoms: Annotated[Sources, Flag("FILE")] = Field(
        [], description="the second catalogue's randoms (default: it shares the first's)"
    )
    split_randoms: Annotated[int, Flag("N")] = Field(
        1, ge=1, le=10_000, description="deal each random file into N sets: RR costs 1/N as much"
    )
    weights: _Column = Field(None, description="the column of weights")
    random_weights: _Column = Field(
        None, description="the randoms' column of weights, or none (default: as the data's)"
    )
    other_weights: _Column = Field(
        None, description="the second catalogue's column, or none (default: as the data's)"
    )
    estimator: Estimator = Field(
        "landy-szalay", description="the one at the root of the result, which keeps all four"
    )
    jackknife: Annotated[int | None, Flag("K")] = Field(
        None, ge=2, le=MAX_REGIONS, description="make K regions from the randoms"
    )
    regions: _Column = Field(None, description="take jackknife regions from this column")
    regions_from: _Result = Field(None, description="take the regions that an earlier run made")
    scheme: Scheme | None = Field(
        None, description="how a sample treats pairs across regions (default: match)"
    )
    slices: Annotated[_Slices | None, Flag("COL:A,B,...")] = Field(
        None, description="correlate each slice of a column, with a joint covariance"
    )
    reuse_rr: _Result = Field(None, description="take RR from an earlier result")
    mean_separation: bool = Field(False, description="add each bin's mean over the data pairs")
    seed: Annotated[int, Flag("N")] = Field(0, ge=0, description="for regions and random sets")

    @property
    def slice_count(self) -> int:
        return 1 if self.slices is None else len(self.slices.edges) - 1

    def chosen_scheme(self) -> Scheme:
        # Only this scheme's expected counts do not depend on the regions' shapes.
        if not self.randoms and self.scheme not in (None, "mean"):
            raise InputError(f"the scheme {self.scheme} needs randoms; without them there is mean")
        return self.scheme or ("match" if self.randoms else "mean")

    @abstractmethod
    def coordinate_columns(self) -> list[str | None]: ...

    @model_validator(mode="after")
    def _one_kind_of_region(self) -> Self:
        given = [n for n in ("jackknife", "regions", "regions_from") if getattr(self, n)]
        if len(given) > 1:
            raise InputError(f"{' and '.join(given)} each give the regions: choose one")
        if self.scheme and not given:
            raise InputError("a scheme needs regions: give jackknife, regions or regions_from")
        return self


class WthetaOptions(CorrelationOptions):
    """A catalogue is a file, a table with named columns, a pair (ra, dec) or an (N, 2) array.
    `randoms`, which are needed, are one or a list of them.

    >>> ra, dec = numpy.random.default_rng(0).uniform(0, 10, (2, 2000))
    >>> result = distpairs.wtheta((ra, dec), (dec, ra), bins="log:0.1:2:8", jackknife=10)
    >>> result["w"].shape, result["covariance"].shape
    ((8,), (8, 8))
    """

    example = (
        "distpairs wtheta galaxies.fits --randoms r1.fits r2.fits --bins log:1:10000:20 "
        "--units arcmin --jackknife 100 -o w.h5\n"
        "distpairs wtheta mock:clustered:50000 --randoms mock:even:200000 "
        "--bins log:0.01:1:10 -o w.h5"
    )

    units: Annotated[AngleUnit, BeforeValidator(short_unit)] = Field(
        "deg", description="of the bins"
    )
    ra: _Column = Field(None, description="the column of RA (default: found by its usual names)")
    dec: _Column = Field(None, description="the column of Dec")
    coordinate_units: Annotated[CoordinateUnit | None, BeforeValidator(short_unit)] = Field(
        None,
        description="of RA and Dec; hour is for RA alone (default: as the file says, or deg, "
        "or hour for a sexagesimal RA)",
    )

    def coordinate_columns(self) -> list[str | None]:
        return [self.ra, self.dec]

    @model_validator(mode="before")
    @classmethod
    def _convert_quantities(cls, values: dict[str, Any]) -> dict[str, Any]:
        if (own := unit_of(values.get("bins"))) is None:
            return values
        units = short_unit(values.get("units", own))
        values = {"units": units if units in get_args(AngleUnit) else "deg"} | values
        return in_units(values, short_unit(values["units"]), "bins")


class XiOptions(CorrelationOptions):
    """A catalogue is a file, a table with named columns, a tuple (x, y, z) or an (N, 3) array.
    `randoms` are one or a list of them.

    >>> points = numpy.random.default_rng(0).uniform(0, 100, (2000, 3))
    >>> result = distpairs.xi(points, bins="lin:0:20:10", box=100, jackknife=27)
    >>> result["xi"].shape, result["covariance"].shape
    ((10,), (10, 10))
    """

    example = (
        "distpairs xi haloes.h5 --box 500 --bins log:0.1:50:20 --jackknife 64 -o xi.h5\n"
        "distpairs xi galaxies.csv --randoms randoms.csv --bins lin:0:150:30 --weights w -o xi.h5"
    )

    columns: Annotated[Several[Column] | None, Flag("COL")] = Field(
        None, description="the three columns of x, y and z"
    )
    box: Box = Field(
        None,
        description="a periodic box, which needs no randoms: one side, three, or three vectors",
    )

    def coordinate_columns(self) -> list[str | None]:
        return [*(self.columns or ())]

    @model_validator(mode="before")
    @classmethod
    def _convert_quantities(cls, values: dict[str, Any]) -> dict[str, Any]:
        """To the unit of the data's x. A rank that has no data has no use for lengths."""
        data, lengths = values.get("data"), ("bins", "pi_bins", "box")
        if data is None:
            data = next((values[k] for k in lengths if unit_of(values.get(k))), None)
        elif hasattr(data, "keys"):
            first = str(np.ravel(values.get("columns") or "x")[0]).lower()
            data = [data[key] for key in data.keys() if str(key).lower() == first]  # noqa: SIM118
        return in_units(values, unit_of(data), *lengths)
