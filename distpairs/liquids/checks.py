"""What would make a g(r) wrong, and is refused before any frame is counted."""

import numpy as np

from distpairs.base.errors import InputError
from distpairs.io.elements import SYMBOLS
from distpairs.io.topologies import Topology
from distpairs.io.trajectories import Trajectory


def require_periodic(trajectory: Trajectory, topology: Topology) -> None:
    name = trajectory.parts[0].name
    if topology.box is None or not any(trajectory.periodic):
        raise InputError(f"g(r) needs a periodic box for its density: give --box, for {name}")
    if not all(trajectory.periodic):
        raise InputError(
            f"{name}: the cell is periodic along some axes only, and pairs would be counted "
            "through its walls. Give a --box that is longer by the last edge along the other axes, "
            "or the cell itself to take it as periodic"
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
