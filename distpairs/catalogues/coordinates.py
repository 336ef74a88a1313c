"""Which columns of a table place its points, and the Cartesian positions that they give."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from distpairs.base.errors import InputError
from distpairs.base.kernels import call
from distpairs.base.units import DEGREES, short_unit
from distpairs.catalogues.cosmology import REDSHIFTS, Cosmology
from distpairs.io.columns import plain_name
from distpairs.io.sky import Angle, find_sky_columns, named_sky_columns, read_angles
from distpairs.io.tables import Table
from distpairs.mpi.team import Team

NEEDS_COSMOLOGY = "needs a cosmology: give --omega-m or --cosmology, or a column of --distance"
_VECTORS = ("xyz", "pos", "position", "positions", "coordinates", "coords", "points")
_ANGLES = ("glon", "glat", "lon", "lat", "long", "longitude", "latitude", "theta", "phi", "l", "b")

SinCos = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


def sin_cos(radians: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """The same to the bit on every machine, as NumPy's are not."""
    radians = np.asarray(radians, float, order="C")
    sines, cosines = np.empty_like(radians), np.empty_like(radians)
    call("sines_and_cosines", radians, radians.size, sines, cosines)
    return sines, cosines


def library_sin_cos(radians: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For a checkpoint that asks for them."""
    return np.sin(radians), np.cos(radians)


def unit_vectors(
    longitude: np.ndarray, latitude: np.ndarray, out: np.ndarray, sines: SinCos = sin_cos
) -> np.ndarray:
    """Of any chunk of rows, in radians."""
    (y, x), (out[:, 2], across) = sines(longitude), sines(latitude)
    np.multiply(across, x, out=out[:, 0])
    np.multiply(across, y, out=out[:, 1])
    return out


class Positions(NamedTuple):
    xyz: np.ndarray
    as_read: Sequence[Sequence[np.ndarray] | str]  # the columns and their units, for a digest
    blank: np.ndarray  # the rows that have no coordinate at all
    like_radians: bool = False


@dataclass(frozen=True)
class Coordinates:
    """In `space` they are x, y and z; on the `sky`, RA and Dec; a `survey` has a depth too."""

    frame: Literal["space", "sky", "survey"]
    names: Sequence[str | None] = ()  # of the columns, as far as the user gives them
    unit: str | None = None  # of the angles, if the user gives it
    cosmology: Cosmology | None = None  # with none, the depth is a distance
    takes_angles: bool = False  # as lengths, if they are named
    stated_lengths: dict[str, str] = field(default_factory=dict)  # units that they must be in
    sines: SinCos = sin_cos

    @property
    def dimensions(self) -> int:
        return 2 if self.frame == "sky" or len(self.names) == 2 else 3

    def find(self, table: Table, given: list[int | None], taken: set[int]) -> list[int]:
        """`given` are the columns of the `names`, and `taken` those that have other uses."""
        named = [k for k in given if k is not None]
        if len({*named}) < len(named) and self.frame != "sky":
            raise InputError(f"{table.source}: one column is named for two coordinates")
        if self.frame == "space":
            axes = named or _find_axes(table, taken)
            if not (named and self.takes_angles):
                _refuse_angles(table, axes)
            return axes
        angles = find_sky_columns(table, given[:2])
        if self.frame == "sky":
            return angles
        if given[2] is None and not self.cosmology:
            return [*angles, table.column(self.names[2] or "")]
        return [*angles, _find_redshift(table, angles, taken) if given[2] is None else given[2]]

    def positions(self, table: Table, columns: list[int], team: Team) -> Positions:
        if self.frame == "space":
            xyz = table.numbers(columns)
            xyz = np.pad(xyz, [(0, 0), (0, 3 - len(columns))]) if len(columns) < 3 else xyz
            return Positions(xyz, [[xyz]], np.empty(0, int))
        ra, dec = read_angles(table, columns[:2], self.unit)
        depths = [table.numbers([k], missing=True)[:, 0] for k in columns[2:]]
        table.require_equal_rows(ra.values, *depths)
        xyz = np.empty((len(ra.values), 3))

        def place(rows: slice) -> np.ndarray:
            blank = np.isnan(ra.values[rows]) & np.isnan(dec.values[rows])
            longitude, latitude = (_radians(table, angle, rows, blank) for angle in (ra, dec))
            unit_vectors(longitude, latitude, xyz[rows], self.sines)
            if depths:
                distances = self._distances(table, columns[2], depths[0], rows, blank)
                for axis in xyz[rows].T:
                    axis *= distances
            return rows.start + np.flatnonzero(blank)

        blank = np.concatenate([np.empty(0, int), *team.each_chunk(place, len(xyz))])
        as_read: list[Any] = [[ra.values, dec.values], ra.unit or "deg", dec.unit or "deg"]
        as_read += [depths] * len(depths)
        return Positions(xyz, as_read, blank, _look_like_radians(ra, dec))

    def _distances(
        self, table: Table, column: int, depths: np.ndarray, rows: slice, blank: np.ndarray
    ) -> np.ndarray:
        cosmology, own = self.cosmology, depths[rows]
        least, most = cosmology.redshifts[[0, -1]] if cosmology else (0, np.inf)
        if not (valid := ((own >= least) & (own <= most)) | blank).all():
            row = rows.start + int(np.argmin(valid))
            raise InputError(
                f"{table.where(row, column)}: the {'redshift' if cosmology else 'distance'} is "
                f"{depths[row]:g}, and must lie within {least:g} to {most:g}. --where can leave "
                "such rows out"
            )
        return cosmology.distances(own) if cosmology else own


def says_xyz(table: Table, axes: list[int]) -> bool:
    return "x" in (name := plain_name(table.names[axes[0]])) or name in _VECTORS


def _find_axes(table: Table, taken: set[int]) -> list[int]:
    """Those named x, y and z; or a vector of positions; or the only three columns of numbers."""
    found = [table.find(a, f"pos_{a}", f"{a}_pos", f"position_{a}") for a in "xyz"]
    named = [column for column in found if column is not None]
    vectors = [table.matches(name) for name in _VECTORS]
    others = [k for k in table.numeric if k not in taken or len(table.numeric) == 3]
    for axes in (named, *vectors, [] if named else others):
        if len(axes) == 3:
            return axes
    _refuse_angles(table, table.numeric)
    raise InputError(
        f"cannot tell which three columns of {table.source} are x, y and z, as {len(others)} hold "
        f"numbers. {table.describe()}. Choose with --columns; two will do in a plane"
    )


def _refuse_angles(table: Table, axes: list[int]) -> None:
    angles = [
        k
        for k in axes
        if short_unit(table.unit(k)) in DEGREES or plain_name(table.names[k]) in _ANGLES
    ]
    if {*(sky := named_sky_columns(table, [None, None]))} <= {*axes}:
        angles = [k for k in axes if k in sky]
    if len(angles) > 1:
        raise InputError(
            f"{table.source}: {' and '.join(table.names[k] or str(k + 1) for k in angles)} are "
            f"angles, not Cartesian coordinates. For the sky there is wtheta; with redshifts, xi "
            f"{NEEDS_COSMOLOGY}. To count them as lengths, name them with --columns"
        )


def _find_redshift(table: Table, angles: list[int], taken: set[int]) -> int:
    # Beside x and y, z is a coordinate, and beside other bands a magnitude.
    is_other = (
        all(map(table.matches, "xy")) or sum(bool(table.matches(band)) for band in "ugriy") > 1
    )
    found = table.find(*(name for name in REDSHIFTS if name != "z" or not is_other))
    spare = [k for k in table.numeric if k not in angles]
    spare = [k for k in spare if k not in taken] if spare[1:] else spare
    if found is None and len(set(table.names)) == len(spare) == 1:  # no header
        found = spare[0]
    if found is None:
        raise InputError(
            f"cannot tell which column of {table.source} is the redshift: name it with "
            f"--redshift. {table.describe()}"
        )
    return found


def _radians(table: Table, angle: Angle, rows: slice, blank: np.ndarray) -> np.ndarray:
    values, scale = angle.values[rows], DEGREES[angle.unit or "deg"]
    # The slack admits a pole that was rounded in radians.
    valid = blank | (np.abs(values) <= angle.limit / scale * (1 + 1e-6 * (angle.unit == "rad")))
    if not valid.all():
        row = rows.start + int(np.argmin(valid))
        value = angle.values[row] * scale
        raise InputError(
            f"{table.where(row, angle.column)}: {'Dec' if angle.limit == 90 else 'RA'} is "
            f"{'empty or NaN' if np.isnan(value) else f'{value:.10g}°'}, and must lie within "
            f"±{angle.limit}°"
        )
    return values * (scale * np.pi / 180)


def _look_like_radians(ra: Angle, dec: Angle) -> bool:
    step = max(1, len(ra.values) // 10_000)
    beyond = (np.abs(ra.values[::step]) > 6.2832) | (np.abs(dec.values[::step]) > 1.5708)
    return ra.unit is None and dec.unit is None and not beyond.any()
