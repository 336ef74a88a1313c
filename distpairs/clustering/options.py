"""The options of `wtheta` and `xi`."""

from abc import abstractmethod
from collections import ChainMap
from dataclasses import dataclass
from itertools import chain, combinations, pairwise, permutations
from numbers import Integral
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self, get_args

import numpy as np
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainSerializer,
    PlainValidator,
    ValidationInfo,
    model_validator,
)

from distpairs.base.errors import InputError
from distpairs.base.options import Accepts, Flag, Options, Several, converted_to
from distpairs.base.units import in_units, short_unit, unit_of
from distpairs.clustering.formulas import Formula
from distpairs.clustering.sources import (
    InMemory,
    Origin,
    Parts,
    Source,
    Sources,
    is_blank,
    origin_of,
)
from distpairs.jobs.options import (
    BinEdges,
    Box,
    Column,
    InputPath,
    MeanSeparation,
    MuBins,
    PairJobOptions,
    PiBins,
    Sight,
)
from distpairs.mpi.world import World

Estimator = Literal["landy-szalay", "natural", "davis-peebles", "hamilton"]
Scheme = Literal["match", "simple", "mean", "first-point"]
AngleUnit = Literal["deg", "arcmin", "arcsec", "mas", "rad"]
CoordinateUnit = Literal["deg", "rad", "hour"]

MAX_REGIONS = 100_000
VALUES = {"wtheta": "w", "xi": "xi"}  # the main dataset of each kind of job
NEEDS_COSMOLOGY = "needs a cosmology: give --omega-m or --cosmology, or a column of --distance"
LENGTHS = ("bins", "pi_bins", "box", "join_randoms_below")  # in the unit of the data
# The options that hold catalogues, and those that may hold a value for each of their rows.
CATALOGUES = (
    "data",
    "other",
    "randoms",
    "other_randoms",
    "shifted_randoms",
    "other_shifted_randoms",
)
BY_ROW = ("weights", "other_weights", "random_weights", "shifted_weights", "bitwise_weights")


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


@dataclass(frozen=True, eq=False)
class Arrays:
    """What a caller gives in place of a column's name: a value for each row of each table."""

    arrays: list[Any]

    def __str__(self) -> str:
        return "<ndarray>"


def _weights(value: Any) -> str | Arrays:
    items = [*value] if isinstance(value, list | tuple) else [value]
    if isinstance(value, Integral) or all(isinstance(item, str) for item in items):
        # A sum must be multiplied as a whole. A lone word may be the very name of a column.
        return "*".join(f"({k})" if items[1:] and {*"+-"} & {*k} else str(k) for k in items)
    if not isinstance(value, list | tuple) and np.ndim(value) == 0:
        raise ValueError(f"should be a column, a formula or an array, not {value!r:.80}")
    return Arrays(items if items[0] is None or np.ndim(items[0]) else [value])


def _bits(value: Any) -> list[str] | Arrays:
    items = [*value] if isinstance(value, list | tuple) else [value]
    return Arrays(items) if any(map(np.ndim, items)) else [*map(str, items)]


def _emptied(value: Any) -> Any:
    """An option with as many tables or arrays, and no rows."""
    if isinstance(value, Parts):
        return Parts(InMemory(None) for _ in value)
    if isinstance(value, Arrays):
        return Arrays([np.empty(0)] * len(value.arrays))
    return [*map(_emptied, value)] if isinstance(value, list) else value


def _has_rows(value: Parts | list[Parts] | None) -> bool:
    sets = [value] if isinstance(value, Parts) else value or []
    return not all(map(is_blank, chain(*sets)))


def _cut(text: str) -> str:
    if text.lower() != "none":
        Formula.of_cut(text)
    return text


def _cosmology(value: Any, info: ValidationInfo) -> str | Origin:
    is_name = isinstance(value, str) and value.isalnum() and not Path(value).is_file()
    return value if is_name else origin_of(value, info)


_recorded = PlainSerializer(lambda value: value if isinstance(value, list) else str(value))
_Weights = Annotated[
    Annotated[str | Arrays, PlainValidator(_weights), _recorded] | None,
    Flag("COL", once='for their product, write "A*B"'),
    Accepts("str | int | ArrayLike | None"),
]
_Bits = Annotated[
    Annotated[list[str] | Arrays, PlainValidator(_bits), _recorded] | None,
    Flag("COL"),
    Accepts("str | int | ArrayLike | None"),
]
_Cut = Annotated[
    Annotated[str, AfterValidator(_cut)] | None, Flag("CUT", once='write "A and B" for both')
]
_Curve = Annotated[Origin, PlainValidator(origin_of), _recorded, Accepts("str | Path | ArrayLike")]
_Cosmology = Annotated[str | Origin, PlainValidator(_cosmology), _recorded, Accepts("Any")]
_CoordinateUnits = Annotated[
    CoordinateUnit | None,
    BeforeValidator(short_unit),
    Field(
        description="of RA and Dec; hour is for RA alone (default: as the file says, or deg, "
        "or hour for a sexagesimal RA)"
    ),
]
Multipoles = Annotated[
    Several[Annotated[int, Field(ge=0, le=100)]] | None,
    Flag("L"),
    Field(min_length=1, description="the orders ℓ, with bins of μ (default: 0 2 4)"),
]
SKIP_EMPTY_CELLS = "take multipoles or w_p from the cells that have random pairs, not NaN"
_Slices = Annotated[Slices, PlainValidator(Slices.parse), PlainSerializer(str), Accepts("str")]
_Column = Annotated[Column | None, Flag("COL")]
_Result = Annotated[InputPath | None, Flag("RESULT.h5")]


class Binning(Options):
    """What may be chosen anew for a result, with no recount."""

    bins: Annotated[BinEdges | None, Flag("KIND:FIRST:LAST:N")] = Field(
        None, description="wider or fewer bins, whose edges are among the result's"
    )
    within: Annotated[Several[float] | None, Flag("EDGE")] = Field(
        None, min_length=2, max_length=2, description="keep the bins between these two separations"
    )
    factor: Annotated[int, Flag("N")] = Field(1, ge=1, description="make one bin of every N")
    mu_bins: MuBins = None
    pi_bins: PiBins = None
    multipoles: Multipoles = None
    skip_empty_cells: bool | None = Field(None, description=SKIP_EMPTY_CELLS)
    estimator: Estimator | None = Field(None, description="the one at the root of the result")
    scheme: Scheme | None = Field(None, description="how a sample treats pairs across regions")

    def input_paths(self) -> list[Path]:
        grids = [grid for grid in (self.bins, self.mu_bins, self.pi_bins) if grid]
        return [grid.source for grid in grids if isinstance(grid.source, Path)]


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
    join_randoms_below: Annotated[float | None, Flag("S")] = Field(
        None, gt=0, description="in the bins below S, count RR between the random sets too"
    )
    where: _Cut = Field(None, description='keep the rows where, say, "0.4 < Z < 0.6 and GOOD"')
    random_where: _Cut = Field(None, description="the randoms' cut, or none (default: the data's)")
    other_where: _Cut = Field(None, description="that of the second catalogue, likewise")
    weights: _Weights = Field(None, description='a column of weights, or a formula such as "A*B"')
    random_weights: _Weights = Field(
        None, description="the randoms' weights, or none (default: as the data's)"
    )
    other_weights: _Weights = Field(
        None, description="the second catalogue's, or none (default: as the data's)"
    )
    bitwise_weights: _Bits = Field(
        None, description="columns of whole numbers, with a bit for each run of fibre assignment"
    )
    realizations: Annotated[int | None, Flag("N")] = Field(
        None, ge=1, description="of the bitwise weights (default: their bits, plus the offset)"
    )
    bitwise_offset: Annotated[int, Flag("N")] = Field(
        1, ge=0, description="added to the number of bits that a pair shares"
    )
    angular_weights: Annotated[_Curve | None, Flag("FILE")] = Field(
        None, description="a table of θ in degrees and the weight of data pairs at that angle"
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
    cross_slices: bool = Field(False, description="correlate every two slices too")
    reuse_rr: _Result = Field(None, description="take RR from an earlier result")
    mean_separation: MeanSeparation = Field(
        False, description="add each bin's mean over the data pairs"
    )
    seed: Annotated[int, Flag("N")] = Field(0, ge=0, description="for regions and random sets")
    scattered: Annotated[bool, Flag(job_file_only=True)] = Field(
        False, description="with comm: every rank passes its own rows, or None"
    )

    @property
    def slice_count(self) -> int:
        return 1 if self.slices is None else len(self.slices.edges) - 1

    def slice_pairs(self) -> list[tuple[int, int]]:
        """Each slice with itself, and then any with another."""
        slices = range(self.slice_count)
        across = permutations(slices, 2) if self.other else combinations(slices, 2)
        return [(k, k) for k in slices] + ([*across] if self.cross_slices else [])

    def chosen_scheme(self) -> Scheme:
        # Only this scheme's expected counts do not depend on the regions' shapes.
        if not self.randoms and self.scheme not in (None, "mean"):
            raise InputError(f"the scheme {self.scheme} needs randoms; without them there is mean")
        return self.scheme or ("match" if self.randoms else "mean")

    def with_blank_shares(self, world: World) -> Self:
        """A rank without data also takes the weights and lengths that depend on them."""
        given = {name: value for name, value in self if name in (*CATALOGUES, *BY_ROW, *LENGTHS)}
        known = {
            name: _emptied(value)
            for name, value in given.items()
            if _has_rows(value if name in CATALOGUES else self.data)
        }
        kept = {*known, *filter(given.get, BY_ROW)}
        theirs = ChainMap(*world.allgather(known))
        return self.model_copy(update={name: theirs[name] for name in theirs.keys() - kept})

    @abstractmethod
    def coordinate_columns(self) -> list[str | None]: ...

    @model_validator(mode="after")
    def _options_agree(self) -> Self:
        given = [n for n in ("jackknife", "regions", "regions_from") if getattr(self, n)]
        if len(given) > 1:
            raise InputError(f"{' and '.join(given)} each give the regions: choose one")
        if self.scheme and not given:
            raise InputError("a scheme needs regions: give jackknife, regions or regions_from")
        if self.cross_slices and self.slice_count < 2:
            raise InputError("cross_slices needs two or more slices")
        lacks_bits = _has_rows(self.data) and not self.bitwise_weights
        if lacks_bits and (self.realizations or self.bitwise_offset != 1):
            raise InputError("realizations and bitwise_offset need bitwise_weights")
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
    coordinate_units: _CoordinateUnits = None

    def coordinate_columns(self) -> list[str | None]:
        return [self.ra, self.dec]

    @model_validator(mode="before")
    @classmethod
    def _convert_quantities(cls, values: dict[str, Any]) -> dict[str, Any]:
        if (own := unit_of(values.get("bins"))) is None:
            return values
        units = short_unit(values.get("units", own))
        values = {"units": units if units in get_args(AngleUnit) else "deg"} | values
        return in_units(values, short_unit(values["units"]), "bins", "join_randoms_below")


class XiOptions(CorrelationOptions):
    """A catalogue is a file, a table with named columns, a tuple (x, y, z) or an (N, 3) array.
    With a cosmology, its coordinates are RA, Dec and redshift. A list of them is joined into one.
    `randoms` are one or a list of sets.

    >>> points = numpy.random.default_rng(0).uniform(0, 100, (2000, 3))
    >>> result = distpairs.xi(points, bins="lin:0:20:10", box=100, jackknife=27)
    >>> result["xi"].shape, result["covariance"].shape
    ((10,), (10, 10))
    >>> distpairs.xi(points, bins="lin:0:20:10", mu_bins=20, box=100)["multipoles"].shape
    (3, 10)
    """

    example = (
        "distpairs xi haloes.h5 --box 500 --bins log:0.1:50:20 --jackknife 64 -o xi.h5\n"
        "distpairs xi galaxies.fits --randoms r0.fits r1.fits --omega-m 0.315 --where '0.4<Z<0.6' "
        "--weights 'WEIGHT*WEIGHT_FKP' --bins lin:0:200:50 --mu-bins 100 -o xi.h5\n"
        "distpairs xi haloes.h5 --box 500 --bins log:0.1:30:20 --pi-bins lin:0:60:1 -o wp.h5"
    )

    mu_bins: MuBins = None
    pi_bins: PiBins = None
    line_of_sight: Sight = None
    multipoles: Multipoles = None
    skip_empty_cells: bool = Field(False, description=SKIP_EMPTY_CELLS)
    columns: Annotated[Several[Column] | None, Flag("COL")] = Field(
        None, description="the three columns of x, y and z, or of RA, Dec and redshift"
    )
    omega_m: Annotated[float | None, Flag("X")] = Field(
        None, gt=0, le=1, description="turn redshifts into Mpc/h by flat ΛCDM with this Ωm"
    )
    cosmology: Annotated[_Cosmology | None, Flag("NAME|FILE")] = Field(
        None, description="or by one of astropy's, such as Planck18, or a table of z and distance"
    )
    ra: _Column = Field(None, description="the column of RA (default: found by its usual names)")
    dec: _Column = Field(None, description="the column of Dec")
    redshift: _Column = Field(None, description="the column of redshift (default: REDSHIFT or Z)")
    distance: _Column = Field(None, description="a column of comoving distance, in its place")
    coordinate_units: _CoordinateUnits = None
    shifted_randoms: Annotated[Sources, Flag("FILE")] = Field(
        [], description="after reconstruction: ξ = (DD − DS − SD + SS) / RR"
    )
    other_shifted_randoms: Annotated[Sources, Flag("FILE")] = Field(
        [], description="the second catalogue's (default: it shares the first's)"
    )
    shifted_weights: _Weights = Field(
        None, description="the shifted randoms' weights, or none (default: as the randoms')"
    )
    theta_cut: Annotated[float | None, Flag("DEG"), converted_to("deg")] = Field(
        None, ge=0, lt=180, description="drop the pairs at a smaller angle from every term"
    )
    box: Box = Field(
        None,
        description="a periodic box, which needs no randoms: one side, three, or three vectors",
    )

    @property
    def on_sky(self) -> bool:
        return bool(self.omega_m or self.cosmology or self.distance)

    def coordinate_columns(self) -> list[str | None]:
        on_sky = [self.ra, self.dec, self.redshift or self.distance] * self.on_sky
        return [*(self.columns or on_sky)]

    @model_validator(mode="after")
    def _one_kind_of_position(self) -> Self:
        def given(*names: str) -> list[str]:
            return [name for name in names if getattr(self, name)]

        named, depths = (
            given("ra", "dec", "redshift", "distance"),
            ("omega_m", "cosmology", "distance"),
        )
        for names in given(*depths), given("redshift", "distance"):
            if len(names) > 1:
                raise InputError(f"{' and '.join(names)} each give the distances: choose one")
        if not self.on_sky and (sky := named + given("coordinate_units")):
            raise InputError(f"{sky[0]} {NEEDS_COSMOLOGY}")
        if self.columns and named:
            raise InputError(f"columns and {named[0]} each name a coordinate: choose one")
        if self.box and (sky := given(*depths, "angular_weights", "theta_cut")):
            raise InputError(f"a periodic box has no observer, and so takes no {sky[0]}")
        return self

    @model_validator(mode="before")
    @classmethod
    def _convert_quantities(cls, values: dict[str, Any]) -> dict[str, Any]:
        """To the unit of the data's x. A rank that has no data has no use for lengths."""
        data = values.get("data")
        if data is None:
            data = next((values[k] for k in LENGTHS if unit_of(values.get(k))), None)
        elif hasattr(data, "keys"):
            first = str(np.ravel(values.get("columns") or "x")[0]).lower()
            data = [data[key] for key in data.keys() if str(key).lower() == first]  # noqa: SIM118
        return in_units(values, unit_of(data), *LENGTHS)
