"""A CCP4 or MRC map as a table of its voxels: x, y and z in Å, `density`, and `volume` in Å³."""

from contextlib import ExitStack
from pathlib import Path

import numpy as np

from distpairs.base.errors import InputError, import_extra
from distpairs.base.host import require_memory
from distpairs.io.binary import ArrayTable, columns_of
from distpairs.io.columns import Table
from distpairs.io.paths import reading

MAP_SUFFIXES = ".ccp4", ".mrc", ".map"


def open_map(file: Path, member: str | None, resources: ExitStack) -> Table:
    """The voxels that it stores, with no copies by symmetry, and the first at the origin."""
    gemmi = import_extra("gemmi", "scattering", "reading maps")
    with reading(file, RuntimeError, ValueError):
        stored = gemmi.read_ccp4_map(str(file))
        intervals = np.array([stored.header_i32(word) for word in (8, 9, 10)])  # along the cell
        sides = [stored.header_float(word) for word in (11, 12, 13)]
        if not min(*intervals, *sides) > 0:
            raise InputError(f"{file} does not state the size of its voxels")
        stored.setup(np.nan, gemmi.MapSetup.ReorderOnly)
    density, steps = stored.grid.array, stored.grid.unit_cell.orth.mat.array / intervals
    require_memory(64 * density.size, f"{file}: a map of {density.size:,} voxels")
    i, j, k = np.indices(density.shape, sparse=True)
    columns = {f"{x} [Å]": a * i + b * j + c * k for x, (a, b, c) in zip("xyz", steps, strict=True)}
    columns |= {"density": density.flatten()}
    columns |= {"volume": np.broadcast_to(np.linalg.det(steps), density.size)}
    source = str(file)
    return ArrayTable(
        source, [c for name, v in columns.items() for c in columns_of(source, name, v.ravel(), "")]
    )
