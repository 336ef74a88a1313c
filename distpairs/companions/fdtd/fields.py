"""The fields of a slab on a device of any kind."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from distpairs.companions.fdtd.medium import Medium
from distpairs.companions.slabs import Slabs
from distpairs.companions.stencil import Stencil


@dataclass(frozen=True)
class Taps:
    """Distinct cells whose axial field is driven, and then recorded, at every step."""

    cells: np.ndarray  # int32 [tap, (row, column)]
    drive: np.ndarray  # float32 [step, tap]


class Fields(Stencil):
    """Layers are rows, as float32 [row, plane, column]. All fields start at 0."""

    periodic, layers_are = False, "rows"

    def __init__(self, slabs: Slabs, medium: Medium, taps: Taps) -> None:
        self.pitch = medium.gains.shape[2]
        super().__init__(slabs, (4 if medium.absorber else 3, self.pitch), np.float32)
        self.medium = medium
        self.gains = slabs.with_ghosts(medium.gains)
        self.row_dampings = slabs.with_ghosts(medium.row_dampings)
        first_row = slabs.start - slabs.ghosts
        self.taps = Taps(taps.cells - np.array([first_row, 0], np.int32), taps.drive)
        self.rows = len(self.gains)
        self.shape = (self.rows, *self.layer_shape)
        planes = 2 * self.shape[1] + self.gains.shape[1] + 1  # with the glow
        self.nbytes = 4 * self.rows * planes * self.pitch + 2 * taps.drive.nbytes
        # The grid's last row is metal and holds no energy, and may have no row below it.
        self.energy_rows = slabs.own[: slabs.length - 1 - slabs.start]

    @abstractmethod
    def energy(self) -> float:
        """Of the own rows, in units of half the time step."""

    @abstractmethod
    def take_glow(self) -> np.ndarray:
        """H² summed over the steps since the last call, as [row, column]."""

    @abstractmethod
    def traces(self) -> np.ndarray:
        """[step, tap]; 0 for the taps of other ranks."""
