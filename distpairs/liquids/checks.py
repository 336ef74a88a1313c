"""What would make a g(r) wrong, and is refused before any frame is counted."""

import numpy as np

from distpairs.base.errors import InputError
from distpairs.io.elements import SYMBOLS
from distpairs.io.topologies import Topology
from distpairs.io.trajectories import Trajectory

LEAST_IN_PLANE = 8  # atoms that do not lie in one by chance


def require_cell(trajectory: Trajectory, topology: Topology) -> None:
    if topology.box is None:
        name = trajectory.parts[0].name
        raise InputError(f"g(r) needs a periodic box for its density: give --box, for {name}")


def require_depth(topology: Topology) -> None:
    """Shells would give a two-dimensional simulation a g that depends on its box's height."""
    positions = topology.positions[np.isfinite(topology.positions[:, 0])]
    if len(positions) < LEAST_IN_PLANE:
        return
    extents = np.ptp(positions, axis=0)
    plane = "".join(np.array(list("xyz"))[extents > 1e-6 * extents.max()])
    if len(plane) == 2:
        raise InputError(
            f"the atoms of {topology.name} lie in one plane: give --plane {plane} for g(r) in two "
            "dimensions, or --plane none for three"
        )


def require_atoms(topology: Topology, rows: np.ndarray, labels: np.ndarray) -> None:
    """Of a coarse-grained model's beads, some names tell no element, and others a false one."""
    if (names := topology.optional("names")) is None:
        return
    is_known = np.isin(labels[rows], (*SYMBOLS, "D"))
    if (is_known & (labels[rows] != names[rows])).any() and np.mean(~is_known) > 0.1:
        raise InputError(
            f"{topology.name}: {', '.join(np.unique(labels[rows][~is_known])):.60} are no "
            "elements, as in a coarse-grained model: give --by name or --by type"
        )
