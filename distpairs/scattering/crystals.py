"""Nanoparticles cut from the crystal in a CIF file."""

import itertools
import math
from collections.abc import Sequence
from pathlib import Path

import gemmi
import numpy as np

from distpairs.base.errors import InputError
from distpairs.scattering.atoms import Atoms
from distpairs.scattering.macromolecules import species_name
from distpairs.scattering.shapes import Shape

MAX_ATOMS = 100_000_000


def cut_crystal(
    path: Path, block: gemmi.cif.Block, shapes: Sequence[Shape], cells: Sequence[int] | None
) -> Atoms:
    """Whole cells along a, b and c, or the atoms within any of the shapes."""
    if bool(shapes) == (cells is not None):
        raise InputError(
            f"{path} is a crystal: cut a particle from it with either --shape, such as "
            "sphere:radius=20, or --cells, such as 10 10 10"
        )
    crystal = gemmi.make_small_structure_from_block(block)
    sites = crystal.get_all_unit_cell_sites()  # images within 0.4 Å of each other merge
    if not sites or not crystal.cell.is_crystal():
        raise InputError(f"{path} lacks a cell or its sites")
    if crystal.spacegroup is None and not crystal.symops and crystal.spacegroup_hm:
        raise InputError(f"{path}: the space group {crystal.spacegroup_hm!r} is unknown")
    fractions = np.array([site.fract.tolist() for site in sites])
    fractions -= np.floor(fractions + 1e-9)
    vectors = np.array(crystal.cell.orth.mat.tolist()).T

    first, last = (np.zeros(3), np.array(cells)) if cells else _cells_around(shapes, vectors)
    if (total := len(sites) * math.prod(last - first)) > MAX_ATOMS:
        raise InputError(f"cutting that from {path} takes {total:.2g} atoms; {MAX_ATOMS:,} at most")
    origins = np.stack(np.meshgrid(*map(np.arange, first, last)), axis=-1).reshape(-1, 3)
    by_site = []
    for fraction in fractions:
        positions = (origins + fraction) @ vectors
        if shapes:
            positions = positions[np.any([shape.contains(positions) for shape in shapes], axis=0)]
        by_site.append(positions)
    sizes = [len(positions) for positions in by_site]
    return Atoms(
        np.concatenate(by_site),
        np.repeat([species_name(site.element, site.charge, site.label) for site in sites], sizes),
        np.repeat([site.occ for site in sites], sizes),
    )


def _cells_around(shapes: Sequence[Shape], vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    signs = np.array(list(itertools.product((-1, 1), repeat=3)))
    corners = np.concatenate([shape.place(signs * shape.half_axes()) for shape in shapes])
    fractions = corners @ np.linalg.inv(vectors)
    return np.floor(fractions.min(axis=0) - 1e-9), np.floor(fractions.max(axis=0) + 1e-9) + 1
