"""The options of the `fdtd` job."""

from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import BeforeValidator, Field, model_validator

from distpairs.base.errors import InputError
from distpairs.base.options import Accepts, Flag, Options
from distpairs.jobs.options import JobOptions, PathOrArray


def _pair(value: Any) -> Any:
    """X,Y as a flag gives it, or two numbers."""
    pair = value.split(",") if isinstance(value, str) else value
    if not hasattr(pair, "__len__") or len(pair) != 2:
        raise ValueError(f"a place is X,Y, not {value!r:.40}")
    return pair.tolist() if hasattr(pair, "tolist") else pair


class Point(NamedTuple):
    x: float
    y: float


Position = Annotated[Point, BeforeValidator(_pair), Accepts("str | ArrayLike")]


class Source(Options):
    at: Position | None = Field(None, description="x and y from the centre")
    waveform: Literal["pulse", "continuous"] = "pulse"
    frequency: float | None = Field(None, gt=0)
    bandwidth: float | None = Field(None, gt=0)
    amplitude: float = 1


class FdtdOptions(JobOptions):
    """Lengths are in cells, and the speed of light is 1. `permittivity` may be an array, [y, x].
    Each of `sources` is a dict of at, waveform, frequency, bandwidth and amplitude.

    >>> result = distpairs.fdtd(radius=20)
    >>> print(result["frequencies"][0].round(3))
    0.019
    """

    example = (
        "distpairs fdtd --radius 128 --polarization te -o disc.h5\n"
        "distpairs fdtd --permittivity ring.npy --source 40,0 --frequency 0.02 -o ring.h5"
    )

    radius: Annotated[float | None, Flag("CELLS")] = Field(
        None, ge=2, description="of a vacuum disc in perfect metal"
    )
    permittivity: Annotated[PathOrArray | None, Flag("MAP")] = Field(
        None, description="in place of a disc, a table with a value for each cell; 0 is metal"
    )
    polarization: Literal["te", "tm"] = Field(
        "tm", description="tm has E along the axis, and te has H"
    )
    absorber: Annotated[int | None, Flag("CELLS")] = Field(
        None, ge=0, description="the absorbing layer around a map; 0 is metal (default: 16)"
    )
    steps: Annotated[int | None, Flag("N")] = Field(
        None, ge=1, lt=2**30, description="time steps (default: 250 crossings of the grid)"
    )
    time_step: Annotated[float, Flag("DT")] = Field(
        0.7, gt=0, description="below the Courant limit, which is 0.7071 in vacuum"
    )
    source: Annotated[Position | None, Flag("X,Y")] = Field(
        None, description="the source, in cells from the centre (default: off every symmetry)"
    )
    waveform: Literal["pulse", "continuous"] = Field("pulse", description="of the source")
    frequency: Annotated[float | None, Flag("F")] = Field(
        None, gt=0, description="of the source (default: among the lowest modes)"
    )
    bandwidth: Annotated[float | None, Flag("DF")] = Field(
        None,
        gt=0,
        description="the standard deviation of a pulse's spectrum (default: 0.4 × the frequency)",
    )
    sources: Annotated[list[Source], Flag(job_file_only=True)] = Field(
        default_factory=list, description="several sources, in place of the one"
    )
    probes: Annotated[list[Position] | None, Flag("X,Y")] = Field(
        None, min_length=1, description="where the axial field is recorded (default: three places)"
    )
    energy_every: Annotated[int | None, Flag("STEPS")] = Field(
        None, ge=1, description="how often the energy is summed (default: about 200 times)"
    )

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.radius is None) == (self.permittivity is None):
            raise InputError("give either the radius of a disc or a permittivity map")
        if self.radius is not None and self.absorber:
            raise InputError("a disc lies in metal: only a permittivity map has an absorber")
        for name in ("source", "waveform", "frequency", "bandwidth"):
            if self.sources and getattr(self, name) != FdtdOptions.model_fields[name].default:
                raise InputError(f"{name} is for a single source: put it in each of the sources")
        return self

    def every_source(self) -> list[Source]:
        shape = {name: getattr(self, name) for name in ("waveform", "frequency", "bandwidth")}
        return self.sources or [Source(at=self.source, **shape)]
