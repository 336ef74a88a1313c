"""Loads a table's coordinates. On the sky, they become unit vectors, times any distance."""

import numpy as np

from distpairs.base.errors import InputError, warn
from distpairs.base.units import DEGREES
from distpairs.clustering.chunks import Threads
from distpairs.clustering.cosmology import Cosmology
from distpairs.clustering.options import CoordinateUnit
from distpairs.io.sky import Angle, read_angles
from distpairs.io.tables import Table

# Points; a hash of the coordinates as they were read, since sines differ between machines; and the
# rows that have no coordinate at all.
Positions = tuple[np.ndarray, str, np.ndarray]


def cartesian_positions(table: Table, columns: list[int], threads: Threads) -> Positions:
    xyz = table.numbers(columns)
    return xyz, threads.digest(xyz), np.empty(0, int)


def sky_positions(
    table: Table, columns: list[int], units: CoordinateUnit | None, threads: Threads
) -> Positions:
    ra, dec = read_angles(table, columns, units)
    vectors = np.empty((len(ra.values), 3))

    def convert(rows: slice) -> np.ndarray:
        blank = np.isnan(ra.values[rows]) & np.isnan(dec.values[rows])
        longitude, latitude = (_radians(table, angle, rows, blank) for angle in (ra, dec))
        unit_vectors(longitude, latitude, vectors[rows])
        return rows.start + np.flatnonzero(blank)

    blank = np.concatenate([np.empty(0, int), *threads.each_chunk(convert, len(vectors))])
    if len(blank) < len(vectors) and _look_like_radians(ra, dec):
        warn(
            f"the coordinates of {table.source} look like radians (RA within 2π, Dec within π/2), "
            "but are read as degrees; say which they are with --coordinate-units rad or deg"
        )
    digest = f"{threads.digest(ra.values, dec.values)} {ra.unit or 'deg'} {dec.unit or 'deg'}"
    return vectors, digest, blank


def survey_positions(
    table: Table,
    columns: list[int],
    units: CoordinateUnit | None,
    cosmology: Cosmology | None,
    threads: Threads,
) -> Positions:
    """Of RA, Dec and a redshift or, with no cosmology, a distance."""
    xyz, digest, blank = sky_positions(table, columns[:2], units, threads)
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

    threads.each_chunk(place, len(xyz))
    return xyz, f"{digest} {threads.digest(depths)}", blank


def unit_vectors(longitude: np.ndarray, latitude: np.ndarray, out: np.ndarray) -> np.ndarray:
    """Of any chunk of rows, in radians."""
    across = np.cos(latitude)
    np.multiply(across, np.cos(longitude), out=out[:, 0])
    np.multiply(across, np.sin(longitude), out=out[:, 1])
    np.sin(latitude, out=out[:, 2])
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
