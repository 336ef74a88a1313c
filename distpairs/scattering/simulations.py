"""A trajectory as a model. Its first frame stands for all, which stream past the count."""

from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from distpairs.base.errors import InputError
from distpairs.io.elements import VIRTUAL
from distpairs.io.frame_files import is_trajectory
from distpairs.io.trajectories import open_trajectory
from distpairs.jobs.trajectories import Selection, Snapshots
from distpairs.pairs.box import heights
from distpairs.scattering import checks
from distpairs.scattering.atoms import Atoms, NamedAtoms, atomic_model, standard_name
from distpairs.scattering.factors import require_named_types
from distpairs.scattering.options import ScatterOptions
from distpairs.scattering.scatterers import Scatterers, diameter
from distpairs.scattering.structures import box_of, marked, require_settled_boundary

SHRINKAGE = 0.9  # that a box is trusted not to pass. If it does, the count says so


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
        if topology.is_roster:
            raise InputError(f"{name}: the number of atoms changes, which only rdf can follow")
        box = box_of(options, name, topology.box, trajectory.periodic)
        if topology.is_blank and options.radiation != "none" and not options.species:
            raise InputError(
                f"{name}: nothing says what the atoms are. Give a topology, or use "
                "distpairs.Atoms(positions, species)"
                + ", not numpy.ndarray"
                * isinstance(model, np.ndarray)
            )

        topology.kept = options.renamed
        rows = topology.followed(options.select, len(trajectory))
        given, kinds = np.unique(topology.labels("element", rows), return_inverse=True)
        if not len(rows := rows[given[kinds[rows]] != VIRTUAL]):
            raise InputError("the selection has only virtual sites, which scatter nothing")
        if topology.universe is not None and options.radiation != "none":
            require_named_types(set(given[kinds[rows]].tolist()) - set(options.renamed))
        species = np.array([standard_name(str(one)) for one in given])[kinds]
        species = marked(species, topology, options)
        self._selection = Selection.of(rows, species)
        self._snapshots = Snapshots(trajectory, [self._selection], box is not None)
        self._topology, self._r_max = topology, options.r_max

        named = [*map(topology.optional, ("names", "resnames")), None]
        columns = [np.full(len(rows), "") if column is None else column[rows] for column in named]
        self.first = NamedAtoms(
            topology.positions[rows], species[rows], np.ones(len(rows)), *columns
        )
        self.first.box = box
        if isinstance(model, Path | list) or hasattr(model, "universe"):
            require_settled_boundary(options, name, self.first)

    def model(self) -> Scatterers:
        if (box := self.first.box) is None:
            reach = max(diameter([frame.positions]) for frame in self._each_frame())
        elif self._r_max and self._r_max <= SHRINKAGE * heights(box).min() / 2:
            reach = SHRINKAGE * heights(box).min() / 2
        else:
            reach = min(heights(f.box).min() for f in self._each_frame() if f.box is not None) / 2
        model = atomic_model([self.first])
        return replace(model, snapshots=self._snapshots, their_reach=float(reach))

    def frames(self) -> list[Atoms]:
        """All in memory, for a model whose points differ from frame to frame, as a solvent's do."""
        return list(self._each_frame())

    def _each_frame(self) -> Iterator[Atoms]:
        trajectory, rows = self._snapshots.trajectory, self._selection.rows
        is_free, bonds = self.first.box is None, self._topology.any_bonds()
        bonds = rows.searchsorted(bonds[np.isin(bonds, rows).all(axis=1)])
        with trajectory.reader() as read:
            for frame in range(len(trajectory)):
                atoms, (positions, box) = copy(self.first), read(frame)
                with trajectory.naming(frame):
                    atoms.positions = self._selection.points(positions).positions
                    if box is None and not is_free:
                        raise InputError("it has no periodic box")
                if is_free and box is not None and any(trajectory.periodic):
                    checks.require_whole(atoms.positions, box, trajectory.name(frame), bonds)
                atoms.box = None if is_free else box
                yield atoms
