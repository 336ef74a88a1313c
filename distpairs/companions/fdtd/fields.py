"""The fields of a slab on a device of any kind, and their steps through time on every rank."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from distpairs.backends.device import Device
from distpairs.companions.fdtd.medium import Medium
from distpairs.companions.slabs import Slabs
from distpairs.companions.stencil import Stencil
from distpairs.engine.record import Progress
from distpairs.mpi.world import World

GLOW_STEPS = 2**14  # the most that are summed in float32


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
        super().__init__(slabs, (medium.planes, self.pitch), np.float32)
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


@dataclass(frozen=True)
class History:
    """Whole on rank 0 only."""

    energy_steps: np.ndarray
    energy: np.ndarray
    traces: np.ndarray  # [step, tap]
    glow: np.ndarray  # H² summed over time, [row, column] of the grid


def open_fields(world: World, device: Device, medium: Medium, taps: Taps) -> Fields:
    return Fields.open(world, device, len(medium.gains), medium, taps)


def evolve(fields: Fields, energy_every: int, progress: Progress) -> History:
    """As many steps as the taps are driven for. The energy is summed after the last one too."""
    slabs, steps = fields.slabs, len(fields.taps.drive)
    own = slice(slabs.own.start, slabs.own.stop)
    energy_steps = np.append(np.arange(energy_every, steps, energy_every), steps)
    energy, glow = [], None
    step = glow_taken = 0
    for pause in energy_steps.tolist():
        while step < pause:
            count = min(slabs.depth, pause - step)
            fields.advance(step, count)
            step += count
            progress(step / steps)
            if step == steps or step - glow_taken >= GLOW_STEPS:
                taken, glow_taken = fields.take_glow()[own], step
                glow = taken if glow is None else np.add(glow, taken, dtype=float)
        energy.append(fields.energy() * fields.medium.time_step / 2)
    return History(
        energy_steps,
        slabs.gather(np.array([energy])).sum(axis=0),
        slabs.gather(fields.traces()[None]).sum(axis=0),
        slabs.gather(np.asarray(glow, np.float32)),
    )
