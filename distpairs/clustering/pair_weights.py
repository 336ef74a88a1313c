"""What a fibre-fed survey applies to pairs: bitwise weights, angular upweights and a θ cut."""

import math
from dataclasses import dataclass, replace

import numpy as np

from distpairs.base.errors import InputError
from distpairs.base.units import short_unit
from distpairs.clustering.sines import sin_cos
from distpairs.clustering.sources import Origin, read_curve
from distpairs.io.columns import plain_name
from distpairs.mpi.team import Team
from distpairs.pairs.points import PointSet
from distpairs.pairs.query import PairWeights

ANGLES = ("theta", "θ", "angle", "sep", "separation")  # the usual names of their column


def packed_bits(columns: list[np.ndarray], source: str) -> tuple[np.ndarray, int]:
    """Columns of whole numbers as uint64 [row, word], and the number of bits in a row.

    Text and floats state no width. They have 32 bits if all of them fit, and otherwise 64.
    A column of truth values is one bit.
    """
    if all(cells.dtype.kind == "b" for cells in columns):
        return packed_bits([*np.packbits(columns, axis=0)], source)[0], len(columns)
    if not all(cells.dtype.kind in "iu" for cells in columns):
        columns = [_whole_numbers(cells, source) for cells in columns]
        if all(((cells >= -(2**31)) & (cells < 2**32)).all() for cells in columns):
            columns = [cells.astype(np.uint32) for cells in columns]
    formats = [cells.dtype.newbyteorder("<") for cells in columns]
    width = sum(own.itemsize for own in formats)
    names = [str(k) for k in range(len(columns))]
    rows = np.zeros(
        len(columns[0]), {"names": names, "formats": formats, "itemsize": width + -width % 8}
    )
    for name, cells in zip(names, columns, strict=True):
        rows[name] = cells
    return rows.view(np.uint64).reshape(len(rows), rows.itemsize // 8), 8 * width


def _whole_numbers(cells: np.ndarray, source: str) -> np.ndarray:
    for dtype in (np.int64, np.uint64, float) if cells.dtype.kind != "f" else (cells.dtype,):
        try:
            values = cells.astype(dtype)
        except (ValueError, OverflowError, TypeError):
            continue
        exact = 2.0 ** (np.finfo(values.dtype).nmant + 1) if values.dtype.kind == "f" else None
        if exact is None or ((np.abs(values) < exact) & (np.rint(values) == values)).all():
            return values.astype(np.int64)
    raise InputError(
        f"{source}: bitwise weights must be whole numbers with none missing, and a float cannot "
        "hold 64 bits"
    )


def set_bits(words: np.ndarray) -> np.ndarray:
    return np.bitwise_count(words).sum(axis=1, dtype=np.intp)


def bit_factors(words: int, realizations: int, offset: int, otherwise: float = 0) -> np.ndarray:
    """The weight for each number of set bits."""
    divisors = offset + np.arange(64 * words + 1.0)
    return np.divide(
        realizations, divisors, np.full(len(divisors), otherwise, float), where=divisors > 0
    )


def by_cosine(degrees: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """For `PairWeights.by_angle`. Of angles that a cosine cannot tell apart, the first is kept."""
    cosines, rows = np.unique(sin_cos(np.radians(degrees))[1], return_index=True)
    return np.array([cosines, factors[rows]])


def read_upweights(origin: Origin) -> dict[str, np.ndarray]:
    """The tables of DD and of DR, which are one unless the file has a column for each."""
    what = "θ in degrees and the weight (or three, named theta, dd and dr)"
    (degrees, *factors), names, units = read_curve(
        origin, "the angular weights", what, ANGLES, ("dd", "dr")
    )
    if short_unit(units[0] or "deg") != "deg" or not 0 <= degrees[0] < degrees[-1] <= 180:
        raise InputError(f"{origin} must have two or more angles, in degrees from 0 to 180")
    terms = [*map(plain_name, names[1:])] if factors[1:] else ["dd", "dr"]
    return {term: by_cosine(degrees, factors[k % len(factors)]) for k, term in enumerate(terms)}


@dataclass(frozen=True, eq=False)
class Corrections:
    by_bits: np.ndarray | None  # from `bit_factors`
    by_angle: dict[str, np.ndarray]  # from `read_upweights`
    theta_cut: float | None  # degrees

    def of_term(self, term: str, both_have_bits: bool) -> PairWeights | None:
        by_bits = self.by_bits if both_have_bits else None
        by_angle = self.by_angle.get(["rr", "dr", "dd"][term.count("d")])
        if by_bits is None and by_angle is None and not self.theta_cut:
            return None
        cut = float(sin_cos(math.radians(self.theta_cut))[1]) if self.theta_cut else math.inf
        return PairWeights(by_bits, by_angle, cut)

    def singly_weighted(self, points: PointSet, team: Team) -> PointSet:
        """As a set without bits meets it: each point's own bits are a factor of its weight."""
        if (bits := points.bits) is None or (factors := self.by_bits) is None:
            return points
        weights = np.ones(len(points)) if points.weights is None else points.weights.copy()

        def weigh(rows: slice) -> None:
            weights[rows] *= factors[set_bits(bits[rows])]

        team.each_chunk(weigh, len(points))
        return replace(points, weights=weights, bits=None)
