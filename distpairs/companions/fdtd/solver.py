"""Steps the fields through time, on every rank."""

from dataclasses import dataclass

import numpy as np

from distpairs.backends.device import Device
from distpairs.companions.fdtd.fields import Fields, Taps
from distpairs.companions.fdtd.medium import Medium
from distpairs.engine.record import Progress
from distpairs.mpi.world import World

GLOW_STEPS = 2**14  # the most that are summed in float32


@dataclass(frozen=True)
class History:
    """Whole on rank 0 only."""

    energy_steps: np.ndarray
    energy: np.ndarray
    traces: np.ndarray  # [step, tap]
    glow: np.ndarray  # H² summed over time, [row, column] of the grid


def start(world: World, device: Device, medium: Medium, taps: Taps) -> Fields:
    return Fields.open(world, device, len(medium.gains), medium, taps)


def run(fields: Fields, energy_every: int, progress: Progress) -> History:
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
