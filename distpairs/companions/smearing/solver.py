"""Smears a field that rank 0 holds, on every rank."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from distpairs.backends.device import Device
from distpairs.companions.smearing.links import Links, Smearing
from distpairs.engine.record import Progress
from distpairs.mpi.world import World


@dataclass(frozen=True)
class Measures:
    """Of the field as given, and after each step."""

    plaquette_space: np.ndarray
    plaquette_time: np.ndarray
    unitarity: np.ndarray  # the largest element of any U†U - 1

    @property
    def plaquette(self) -> np.ndarray:
        return (self.plaquette_space + self.plaquette_time) / 2


@dataclass(frozen=True)
class Smeared:
    """Whole on rank 0 only."""

    field: np.ndarray
    measures: Measures
    phases: dict[str, float]  # seconds


def smear_field(
    world: World,
    device: Device,
    field: np.ndarray | None,
    smearing: Smearing,
    progress: Progress = lambda done: None,
    vet: Callable[[Measures], None] = lambda measures: None,
) -> Smeared:
    """`field` is complex [t, z, y, x, μ, row, column] on rank 0, and None on the others.

    Rank 0 calls `vet` after the first pass, which has measured the field as given.
    """
    marks = [time.perf_counter()]
    extents = world.bcast(None if field is None else field.shape[:4])
    links = Links.open(world, device, extents[0], smearing, extents[1:])
    slabs = links.slabs
    links.write(links.source, 0, slabs.scatter(None if field is None else smearing.packed(field)))
    marks.append(time.perf_counter())

    for step in (*range(0, smearing.steps, slabs.depth), smearing.steps):
        if step < smearing.steps:
            links.advance(step, min(slabs.depth, smearing.steps - step))
        else:
            links.compute(slabs.own, step, 0)
        if step == 0:
            measures = _measures(links)
            with world.together():
                if world.rank == 0:
                    vet(measures)
        progress(min((step + slabs.depth) / (smearing.steps + 1), 1))
    measures = _measures(links)
    marks.append(time.perf_counter())

    field = smearing.unpacked(slabs.gather(links.read(links.source, slabs.own)))
    marks.append(time.perf_counter())
    phases = zip(("load", "smear", "fetch"), np.diff(marks).tolist(), strict=True)
    return Smeared(field, measures, dict(phases))


def _measures(links: Links) -> Measures:
    parts = links.slabs.gather(links.measures().swapaxes(0, 1))
    sites = links.slabs.length * math.prod(links.layer_shape[:3])
    # A plaquette is met from each of its four links. Two of a temporal one's lie in time.
    in_space, in_time = parts[..., :2].sum(axis=0).T / (9 * sites)
    return Measures(
        plaquette_space=(in_space if links.smearing.spatial else in_space - in_time) / 4,
        plaquette_time=in_time / 2,
        unitarity=np.sqrt(parts[..., 2].max(axis=0)),
    )
