"""Atoms, as a file or a caller gives them."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike

from distpairs.base.errors import InputError
from distpairs.pairs.index import periodic_box
from distpairs.pairs.points import point_set
from distpairs.scattering.factors import parse_species
from distpairs.scattering.scatterers import Group, Scatterers


class Atoms:
    """One structure, or one frame of a simulation.

    `positions` is (N, 3), in Å. `species` is one name, or one for each atom: "Fe", "Fe3+", "57Fe"
    or "D". With `box`, one or three lengths, the frame is periodic.
    """

    def __init__(
        self,
        positions: ArrayLike,
        species: str | ArrayLike,
        occupancies: ArrayLike | None = None,
        box: ArrayLike | None = None,
    ) -> None:
        points = point_set(positions, occupancies, name="atoms")
        self.positions, self.occupancies = points.positions, points.weights
        names = np.asarray(species, str)
        if names.shape not in ((), (len(points),)):
            raise InputError(f"there are {len(points)} atoms, but species of shape {names.shape}")
        self.species = np.broadcast_to(names, len(points))
        self.box = periodic_box(box)
        if self.occupancies is not None and (self.occupancies < 0).any():
            row = int(np.argmax(self.occupancies < 0))
            raise InputError(f"atoms: the occupancy in row {row} (from 0) is negative")

    def __len__(self) -> int:
        return len(self.positions)

    def __repr__(self) -> str:
        return f"<Atoms: {len(self):,} of {', '.join(np.unique(self.species))}>"


def atomic_model(frames: Sequence[Atoms]) -> Scatterers:
    clouds = [list(_groups(frame)) for frame in frames]
    if not all(clouds):
        raise InputError("the model has no atoms, or none with an occupancy above 0")
    boxes = [frame.box for frame in frames if frame.box is not None]
    if 0 < len(boxes) < len(frames):
        raise InputError(f"only {len(boxes)} of the {len(frames)} frames have a periodic box")
    return Scatterers("atoms", clouds, boxes=boxes)


def orthorhombic_sides(vectors: np.ndarray, where: str) -> np.ndarray:
    """The sides of a cell whose rows lie along x, y and z."""
    sides = np.abs(np.diag(vectors))
    if np.abs(vectors - np.diag(np.diag(vectors))).max() > 1e-6 * sides.max():
        raise InputError(
            f"{where}: the cell is triclinic, or does not lie along the axes, and a periodic box "
            "must be orthorhombic. --boundary free takes the atoms as one particle"
        )
    return sides


def standard_name(name: str) -> str:
    """FE and Fe2 are both Fe. What is no species keeps its name."""
    return str(parse_species(name) or name)


def _groups(atoms: Atoms) -> Iterator[Group]:
    alike = len(atoms) and (atoms.species == atoms.species[0]).all()  # spares a sort of strings
    for name in atoms.species[:1] if alike else np.unique(atoms.species):
        chosen = slice(None) if alike else atoms.species == name
        positions = atoms.positions[chosen]
        if atoms.occupancies is None:
            yield Group(standard_name(str(name)), 1.0, positions)
            continue
        occupancies = atoms.occupancies[chosen]
        for amount in np.unique(occupancies[occupancies > 0]):
            yield Group(standard_name(str(name)), float(amount), positions[occupancies == amount])
