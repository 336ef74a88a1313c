"""Loads a table's coordinates. On the sky, they become unit vectors, times any distance."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from distpairs.base.errors import InputError
from distpairs.base.units import DEGREES
from distpairs.clustering.cosmology import Cosmology
from distpairs.clustering.options import CoordinateUnit
from distpairs.clustering.sines import SinCos, sin_cos
from distpairs.io.sky import Angle, read_angles
from distpairs.io.tables import Table
from distpairs.mpi.team import Team

# What tells a catalogue's points apart: its coordinates as they were read, and their units.
Hashed = Sequence[Sequence[np.ndarray] | str]


class Positions(NamedTuple):
    xyz: np.ndarray
    hashed: Hashed
    blank: np.ndarray  # the rows that have no coordinate at all
    like_radians: bool = False


def cartesian_positions(table: Table, columns: list[int]) -> Positions:
    xyz = table.numbers(columns)
    return Positions(xyz, [[xyz]], np.empty(0, int))


def sky_positions(
    table: Table, columns: list[int], units: CoordinateUnit | None, sines: SinCos, team: Team
) -> Positions:
    ra, dec = read_angles(table, columns, units)
    vectors = np.empty((len(ra.values), 3))

    def convert(rows: slice) -> np.ndarray:
        blank = np.isnan(ra.values[rows]) & np.isnan(dec.values[rows])
        longitude, latitude = (_radians(table, angle, rows, blank) for angle in (ra, dec))
        unit_vectors(longitude, latitude, vectors[rows], sines)
        return rows.start + np.flatnonzero(blank)

    blank = np.concatenate([np.empty(0, int), *team.each_chunk(convert, len(vectors))])
    hashed: Hashed = [[ra.values, dec.values], ra.unit or "deg", dec.unit or "deg"]
    return Positions(vectors, hashed, blank, _look_like_radians(ra, dec))


def survey_positions(
    table: Table,
    columns: list[int],
    units: CoordinateUnit | None,
    cosmology: Cosmology | None,
    sines: SinCos,
    team: Team,
) -> Positions:
    """Of RA, Dec and a redshift or, with no cosmology, a distance."""
    on_sky = sky_positions(table, columns[:2], units, sines, team)
    xyz = on_sky.xyz
    depths = table.numbers(columns[2:], missing=True)[:, 0]
    if len(depths) != len(xyz):
        raise InputError(f"{table.source}: the columns differ in length")
    least, most = cosmology.redshifts[[0, -1]] if cosmology else (0, np.inf)

    def place(rows: slice) -> None:
        own = depths[rows]
        if not (valid := ((own >= least) & (own <= most)) | np.isnan(xyz[rows, 0])).all():
            row = rows.start + int(np.argmin(valid))
            raise InputError(
                f"{table.where(row, columns[2])}: the {'redshift' if cosmology else 'distance'} is "
                f"{depths[row]:g}, and must lie within {least:g} to {most:g}. --where can leave "
                "such rows out"
            )
        xyz[rows] *= (cosmology.distances(own) if cosmology else own)[:, None]

    team.each_chunk(place, len(xyz))
    return on_sky._replace(hashed=[*on_sky.hashed, [depths]])


def unit_vectors(
    longitude: np.ndarray, latitude: np.ndarray, out: np.ndarray, sines: SinCos = sin_cos
) -> np.ndarray:
    """Of any chunk of rows, in radians."""
    (y, x), (out[:, 2], across) = sines(longitude), sines(latitude)
    np.multiply(across, x, out=out[:, 0])
    np.multiply(across, y, out=out[:, 1])
    return out


def directions(positions: np.ndarray) -> np.ndarray:
    """Of any chunk of rows. The origin has none, and stays."""
    x, y, z = positions.T
    lengths = np.sqrt((x * x + y * y) + z * z)
    return positions / np.where(lengths > 0, lengths, 1)[:, None]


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
