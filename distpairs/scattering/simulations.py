"""A trajectory as a model. Its first frame stands for all, which stream past the count."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from distpairs.base.errors import InputError, warn
from distpairs.io.elements import VIRTUAL
from distpairs.io.frame_files import is_trajectory
from distpairs.io.trajectories import open_trajectory
from distpairs.jobs.trajectories import Selection, Snapshots
from distpairs.pairs.box import heights
from distpairs.pairs.index import Index
from distpairs.scattering.atoms import Atoms, NamedAtoms, atomic_model, standard_name
from distpairs.scattering.options import ScatterOptions
from distpairs.scattering.scatterers import Scatterers, diameter
from distpairs.scattering.structures import box_of

SHRINKAGE = 0.9  # that a box is trusted not to pass. If it does, the count says so
LONGEST_BOND = 8.0  # Å, even between beads


def is_simulation(options: ScatterOptions) -> bool:
    model: Any = options.model
    if options.topology is not None:
        return True
    return is_trajectory(model) if isinstance(model, Path) else not isinstance(model, tuple)


class Simulation:
    def __init__(self, options: ScatterOptions) -> None:
        options.refuse_for("a trajectory")
        model: Any = options.model
        trajectory, topology = open_trajectory(
            [model] if isinstance(model, Path) else model,
            *(options.topology, options.frames, options.box, options.boundary == "free"),
        )
        name = trajectory.parts[0].name
        is_periodic = box_of(options, name, topology.box, trajectory.periodic) is not None
        if topology.is_blank and options.radiation != "none" and not options.species:
            raise InputError(
                f"{name}: nothing says what the atoms are. Give a topology, or use "
                "distpairs.Atoms(positions, species)"
                + ", not numpy.ndarray"
                * isinstance(model, np.ndarray)
            )

        topology.kept = options.renamed
        rows = topology.select(options.select)
        given, kinds = np.unique(topology.labels("element", rows), return_inverse=True)
        if not len(rows := rows[given[kinds[rows]] != VIRTUAL]):
            raise InputError("the selection has only virtual sites, which scatter nothing")
        species = np.array([standard_name(str(one)) for one in given])[kinds]
        self._selection, self._species = Selection.of(rows, species), species[rows]
        self._snapshots = Snapshots(trajectory, [self._selection], is_periodic)
        self._topology, self._r_max = topology, options.r_max

    def model(self) -> Scatterers:
        box = self._topology.box if self._snapshots.periodic else None
        first = Atoms(self._topology.positions[self._selection.rows], self._species, box=box)
        if box is None:
            reach = max(diameter([index.sets[0].positions]) for index in self._indexes())
        elif self._r_max and self._r_max <= SHRINKAGE * heights(box).min() / 2:
            reach = SHRINKAGE * heights(box).min() / 2
        else:
            reach = min(heights(index.boxes[0]).min() for index in self._indexes()) / 2
        return replace(atomic_model([first]), snapshots=self._snapshots, their_reach=float(reach))

    def frames(self) -> list[Atoms]:
        """All in memory, for a model whose points differ from frame to frame, as a solvent's do."""
        rows, frames = self._selection.rows, list[Atoms]()
        blank = np.full(len(self._topology.positions), "")
        named = [self._topology.optional(column) for column in ("names", "resnames")]
        columns = [(blank if column is None else column)[rows] for column in (*named, None)]
        for index in self._indexes():
            positions = index.sets[0].positions
            frames.append(NamedAtoms(positions, self._species, np.ones(len(rows)), *columns))
            frames[-1].box = index.box
        return frames

    def _indexes(self) -> Iterator[Index]:
        snapshots, rows = self._snapshots, self._selection.rows
        bonds = np.empty((0, 2), int) if snapshots.periodic else self._topology.any_bonds()
        first, second = rows.searchsorted(bonds[np.isin(bonds, rows).all(axis=1)]).T
        with snapshots.reader() as read:
            for frame in range(len(snapshots)):
                xyz = (index := read(frame)).sets[0].positions
                if (np.linalg.norm(xyz[first] - xyz[second], axis=1) > LONGEST_BOND).any():
                    warn(
                        f"{snapshots.name(frame)}: a molecule is broken across the box, and the "
                        "curve is that of its pieces. Make it whole, as `gmx trjconv -pbc` does"
                    )
                    first = second = first[:0]
                yield index
