"""What the waves travel in, as the scheme of kernels/companions/fdtd/yee.h takes it."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from distpairs.base.errors import InputError
from distpairs.base.host import require_memory
from distpairs.base.kernels import Header

_KERNEL = Header("companions/fdtd/advance.c")
PITCH_UNIT = _KERNEL.constant("DEPTH")  # whole vectors, on any CPU
BYTES_PER_CELL = 64
REFLECTION = 1e-7  # of an absorbing layer at normal incidence, were the grid fine
GRADING = 3  # the power by which its damping grows


def disc(radius: float) -> np.ndarray:
    """The permittivity of vacuum where a cell's centre lies in the disc, and of metal around it."""
    reach = math.ceil(radius) - 1
    require_memory(BYTES_PER_CELL * (2.0 * reach) ** 2, f"a disc of radius {radius:g}")
    squares = np.arange(-reach, reach + 1) ** 2
    return np.where(np.add.outer(squares, squares) < radius**2, np.float32(1), np.float32(np.inf))


@dataclass(frozen=True)
class Medium:
    """A map with its absorbing layers, and a rim of metal. Rows are padded to whole vectors."""

    te: bool
    absorber: int  # cells
    time_step: float
    shape: tuple[int, int]  # of the map
    gains: np.ndarray  # [row, plane, column]
    row_dampings: np.ndarray  # [row, (node, edge)]
    column_dampings: np.ndarray

    @classmethod
    def of(cls, permittivity: np.ndarray, te: bool, absorber: int, time_step: float) -> Self:
        limit = math.sqrt(permittivity.min() / 2)
        if time_step > limit:
            raise InputError(
                f"the time step {time_step:g} is past the Courant limit, {limit:.6f}, "
                "where the fields would grow without bound"
            )
        rows, columns = (length + 2 * absorber + 2 for length in permittivity.shape)
        require_memory(BYTES_PER_CELL * rows * columns, f"a grid of {columns:,} × {rows:,} cells")
        pitch = -(-columns // PITCH_UNIT) * PITCH_UNIT
        nodes = np.full((rows + 1, pitch + 1), np.inf, np.float32)
        nodes[1 : rows - 1, 1 : columns - 1] = np.pad(permittivity, absorber, mode="edge")
        here = nodes[:-1, :-1]
        # An edge's field runs along the face between two cells, so it sees their mean.
        planes = [(here + nodes[:-1, 1:]) / 2, (here + nodes[1:, :-1]) / 2] if te else [here]
        gains = np.stack([np.float32(time_step) / plane for plane in planes], axis=1)
        height, width = permittivity.shape
        dampings = [
            _dampings(*axis, absorber, time_step) for axis in ((rows, height), (pitch, width))
        ]
        return cls(te, absorber, float(np.float32(time_step)), (height, width), gains, *dampings)

    @property
    def planes(self) -> int:
        """Of the fields. The last is there only for absorbing layers."""
        return _KERNEL.constant("PART") + (self.absorber > 0)

    @property
    def margin(self) -> int:
        """The row and column at which the map starts."""
        return self.absorber + 1

    def cropped(self, grid: np.ndarray) -> np.ndarray:
        return grid[self.margin :, self.margin :][: self.shape[0], : self.shape[1]]


def _dampings(count: int, length: int, absorber: int, time_step: float) -> np.ndarray:
    if not absorber:
        return np.ones((count, 2), np.float32)
    places = np.arange(count)[:, None] + [0, 0.5] - (absorber + 1)
    depths = np.clip(np.maximum(-places, places - (length - 1)) / (absorber + 0.5), 0, 1)
    strongest = -(GRADING + 1) * math.log(REFLECTION) / (2 * absorber)
    return np.exp(-strongest * depths**GRADING * time_step).astype(np.float32)
