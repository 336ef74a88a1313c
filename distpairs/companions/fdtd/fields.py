"""The fields of a slab on a device of any kind."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from distpairs.companions.fdtd.medium import Medium
from distpairs.companions.stencil import Stencil
from distpairs.ranks.halo import Slabs


@dataclass(frozen=True)
class Taps:
    """Distinct cells whose axial field is driven, and then recorded, at every step."""

    cells: np.ndarray  # int32 [tap, (row, column)]
    drive: np.ndarray  # float32 [step, tap]


class Fields(Stencil):
    """Layers are rows, as float32 [row, plane, column]. All fields start at 0."""

    def __init__(self, slabs: Slabs, medium: Medium, taps: Taps) -> None:
        super().__init__(slabs)
        self.medium = medium
        self.gains = slabs.with_ghosts(medium.gains)
        self.row_dampings = slabs.with_ghosts(medium.row_dampings)
        self.taps = Taps(
            taps.cells - np.array([slabs.start - slabs.ghosts, 0], np.int32), taps.drive
        )
        self.rows, _, self.pitch = self.gains.shape
        self.shape = (self.rows, 4 if medium.absorber else 3, self.pitch)
        planes = 2 * self.shape[1] + self.gains.shape[1] + 1
        self.nbytes = 4 * self.rows * planes * self.pitch + 2 * taps.drive.nbytes
        # The grid's last row is metal and holds no energy, and may have no row below it.
        self.energetic = slabs.own[: slabs.length - 1 - slabs.start]

    @abstractmethod
    def energy(self) -> float:
        """Of the own rows, in units of half the time step."""

    @abstractmethod
    def take_glow(self) -> np.ndarray:
        """H² summed over the steps since the last call, as [row, column]."""

    @abstractmethod
    def traces(self) -> np.ndarray:
        """[step, tap]; 0 for the taps of other ranks."""
