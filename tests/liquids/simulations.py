"""Small simulations, and their counts by plain NumPy."""

import warnings
from pathlib import Path

import numpy as np
import pytest

SKEWED = np.array([[1.0, 0, 0], [0.3, 1, 0], [-0.2, 0.35, 1]])


def pairs_by_brute_force(first, second, cell, edges, keep=None):
    """Ordered pairs of the two sets, for which `keep[i, j]`. `cell` has its vectors as rows."""
    counts, inverse = np.zeros(len(edges) - 1, np.int64), np.linalg.inv(cell)
    for start in range(0, len(first), 256):
        steps = second.astype(float) - first[start : start + 256, None].astype(float)
        squares = np.square(steps - np.rint(steps @ inverse) @ cell).sum(axis=2)
        near = squares < edges[-1] ** 2
        near &= True if keep is None else keep[start : start + 256]
        counts += np.histogram(squares[near], edges**2)[0]
    return counts


def water(molecules=60, frames=6, seed=0):
    """A Universe of three-site molecules, in a skewed cell that breathes."""
    mda = pytest.importorskip("MDAnalysis")
    rng, atoms = np.random.default_rng(seed), 3 * molecules
    cells = [SKEWED * side for side in rng.uniform(14, 16, frames)]
    centres = np.array([rng.random((molecules, 3)) @ cell for cell in cells])
    positions = centres.repeat(3, axis=1) + rng.normal(0, 0.5, (frames, atoms, 3))
    residues = np.arange(atoms) // 3
    with warnings.catch_warnings(action="ignore"):
        universe = mda.Universe.empty(atoms, molecules, atom_resindex=residues)
    universe.add_TopologyAttr("names", ["OW", "HW1", "HW2"] * molecules)
    universe.add_TopologyAttr("elements", ["O", "H", "H"] * molecules)
    universe.add_TopologyAttr("resnames", ["SOL"] * molecules)
    universe.add_TopologyAttr("resids", np.arange(molecules) + 1)
    universe.add_bonds([(k - k % 3, k) for k in range(atoms) if k % 3])
    dimensions = np.array([mda.lib.mdamath.triclinic_box(*cell) for cell in cells])
    return universe.load_new(positions.astype(np.float32), dimensions=dimensions)


def cell_of(step):
    from MDAnalysis.lib.mdamath import triclinic_vectors

    return triclinic_vectors(step.dimensions, dtype=np.float64)


def counts_of(first, second, edges, keep=None, frames=slice(None)):
    """Of two AtomGroups over their trajectory. No atom pairs with itself."""
    keep = (first.ix[:, None] != second.ix) & (True if keep is None else keep)
    return sum(
        pairs_by_brute_force(first.positions, second.positions, cell_of(step), edges, keep)
        for step in first.universe.trajectory[frames]
    )


def written(universe, name):
    import MDAnalysis

    with warnings.catch_warnings(action="ignore"):
        if name.endswith("lammpstrj"):
            return _write_dump(universe, name)
        universe.atoms.write("water.gro")
        if name.endswith(("gro", "pdb")):
            return _write_joined(universe, name)
        with MDAnalysis.Writer(name, len(universe.atoms), multiframe=True) as writer:
            for _ in universe.trajectory:
                writer.write(universe.atoms)
    return name


def _write_joined(universe, name):
    """One file after another, as GROMACS, CP2K and VMD write these formats."""
    frames = []
    for _ in universe.trajectory:
        universe.atoms.write(one := f"one{Path(name).suffix}")
        frames.append(Path(one).read_text())
    Path(name).write_text("".join(frames))
    return name


def _write_dump(universe, name):
    with open(name, "w") as file:  # noqa: PTH123
        for step in universe.trajectory:
            (a, _, _), (xy, b, _), (xz, yz, c) = cell_of(step)
            tilts = [0, xy, xz, xy + xz]
            file.write(
                f"ITEM: TIMESTEP\n{step.frame}\nITEM: NUMBER OF ATOMS\n{step.n_atoms}\n"
                f"ITEM: BOX BOUNDS xy xz yz pp pp pp\n{min(tilts)} {a + max(tilts)} {xy}\n"
                f"{min(0, yz)} {b + max(0, yz)} {xz}\n0 {c} {yz}\nITEM: ATOMS id mol type x y z\n"
            )
            for k in np.random.default_rng(step.frame).permutation(step.n_atoms):
                x, y, z = step.positions[k]
                file.write(f"{k + 1} {k // 3 + 1} {1 + (k % 3 > 0)} {x:.6f} {y:.6f} {z:.6f}\n")
    return name
