"""A periodic box: its three sides or, if it is triclinic, its three vectors as rows."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from distpairs.base.errors import InputError
from distpairs.base.kernels import call
from distpairs.pairs.points import SHARED, PointSet, real_array

BOX = SHARED.struct("Box")
FLATTEST = 1e-6  # of the least height to the longest vector; rounding grows with the inverse


def periodic_box(box: ArrayLike | None, unit: Any = None) -> np.ndarray | None:
    """Checks one side, three sides or three vectors. A diagonal matrix gives its sides."""
    if box is None:
        return None
    given = real_array(box, "box", unit)
    if given.shape in ((3, 3), (9,)) and np.isfinite(given).all():
        vectors = given.reshape(3, 3).copy()
        given = np.abs(np.diagonal(vectors))
        if np.count_nonzero(vectors) > np.count_nonzero(given):
            with np.errstate(all="ignore"):
                if not heights(vectors).min() > FLATTEST * np.abs(vectors).max():
                    raise InputError(
                        f"the box's vectors span next to no volume: {vectors.tolist()}"
                    )
            return vectors
    if given.shape not in ((), (1,), (3,)) or not (np.isfinite(given) & (given > 0)).all():
        raise InputError(
            "box must be one or three finite lengths above 0, or three vectors as the rows of a "
            f"3 × 3 matrix, not {given.tolist()}"
        )
    return np.broadcast_to(given, 3).copy()


def vectors_of(box: np.ndarray) -> np.ndarray:
    return np.diag(box) if box.ndim == 1 else box


def inverse_of(box: np.ndarray) -> np.ndarray:
    """By a fixed sequence of operations, where LAPACK's would differ between machines."""
    if box.ndim == 1:
        return np.diag(1 / box)
    scale = 2.0 ** -math.frexp(np.abs(box).max())[1]
    normals, determinant = _normals(box * scale)
    return normals.T / determinant * scale


def _normals(vectors: np.ndarray) -> tuple[np.ndarray, float]:
    """b × c, c × a and a × b, and the determinant. NumPy's `cross` takes ten times as long."""
    a, b, c = vectors.tolist()
    normals = [
        [u[1] * v[2] - u[2] * v[1], u[2] * v[0] - u[0] * v[2], u[0] * v[1] - u[1] * v[0]]
        for u, v in ((b, c), (c, a), (a, b))
    ]
    x, y, z = normals[0]
    return np.array(normals), (a[0] * x + a[1] * y) + a[2] * z


def heights(box: np.ndarray) -> np.ndarray:
    """The distances between opposite faces."""
    return box if box.ndim == 1 else 1 / np.hypot.reduce(inverse_of(box), axis=0)


def volume(box: np.ndarray) -> float:
    return float(box.prod() if box.ndim == 1 else abs(_normals(box)[1]))


def wrapped(positions: np.ndarray, box: np.ndarray) -> np.ndarray:
    """The points' images in the box, as an index holds them."""
    images = np.empty(positions.shape)
    call("wrap_points", PointSet(positions).as_struct(), box_struct(box), images)
    return images


def box_struct(box: np.ndarray | None) -> Any:
    if box is None:
        return BOX()
    matrices = (tuple(map(tuple, matrix.tolist())) for matrix in (vectors_of(box), inverse_of(box)))
    return BOX(*matrices, True, box.ndim == 2)
