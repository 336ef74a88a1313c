"""Atoms from a structure file: its format's reader gives frames, and options mask their rows."""

import re
from collections.abc import Iterable, Iterator
from copy import copy
from pathlib import Path
from typing import Any

import numpy as np

from distpairs.base.errors import InputError, import_extra, warn
from distpairs.io import elements
from distpairs.io.frame_files import suffix_of
from distpairs.io.frames import PERIODIC, Frame, without_rounding
from distpairs.io.paths import reading, require_file
from distpairs.io.text_frames import read_xyz
from distpairs.io.topologies import Topology
from distpairs.io.trajectories import chosen_frames
from distpairs.pairs.box import periodic_box
from distpairs.scattering.atoms import Atoms, NamedAtoms
from distpairs.scattering.factors import Species
from distpairs.scattering.options import ScatterOptions


def frames_of(options: ScatterOptions, whole_crystals: bool = False) -> list[Atoms]:
    """Those that `frames` chooses. With `whole_crystals`, a crystal that is not cut is its cell."""
    if isinstance(path := options.model, Path):
        with reading(path, RuntimeError, ValueError):
            frames = list(_read(path, options, whole_crystals))
        if not any(map(len, frames)):
            raise InputError(f"{path} has no atoms")
    else:
        options.refuse_for("atoms given as arrays")
        given: Any = options.model
        frames = [_chosen_of(atoms, "the model", options) for atoms in given]
    return [frames[k] for k in chosen_frames(options.frames, len(frames))]


def box_of(
    options: ScatterOptions, name: object, cell: np.ndarray | None, periodic: tuple[bool, ...]
) -> np.ndarray | None:
    """`periodic` is what the model itself says of each vector of its cell."""
    if options.box is not None or options.boundary == "free":
        return periodic_box(options.box)
    if options.boundary == "auto" and (cell is None or not any(periodic)):
        return None
    if cell is None:
        raise InputError(f"{name} has no periodic box: give --box")
    if options.boundary == "auto" and not all(periodic):
        raise InputError(
            f"{name}: the cell is periodic along some axes only. Choose --boundary periodic or "
            "--boundary free"
        )
    try:
        return periodic_box(cell)
    except InputError as error:
        raise InputError(f"{name}: {error}. --boundary free takes it as one particle") from None


def _read(path: Path, options: ScatterOptions, whole_crystals: bool) -> Iterable[Atoms]:
    require_file(path)
    if (suffix := suffix_of(path)) in ("xyz", "extxyz"):
        options.refuse_for("an XYZ file")
        return _masked(path, read_xyz(path), options)
    if not re.fullmatch(r"(pdb|ent|cif|mmcif)\d*", suffix):
        raise InputError(
            f"cannot tell the format of {path}: a model is .pdb, .cif or .xyz, a trajectory, "
            "or an earlier result in .h5. For a job file, use `distpairs run`"
        )
    import_extra("gemmi", "scattering", "reading PDB and CIF files")
    from distpairs.scattering import crystals, macromolecules

    if not suffix.endswith("cif"):
        options.refuse_for("a PDB file")
        return _masked(path, macromolecules.read_pdb(path, options), options)
    block, *others = crystals.structures_in(path)
    if others:
        warn(f"{path} holds {len(others) + 1} structures, and only the first is used: {block.name}")
    if block.find_values(crystals.CARTESIAN):
        options.refuse_for("an mmCIF file")
        return _masked(path, macromolecules.read_mmcif(path, block, options), options)
    options.refuse_for("a crystal")
    crystal = crystals.read_crystal(path, block, options.renamed)
    if not (options.shape or options.cells):
        if whole_crystals:
            return [_chosen_of(crystal.cell(), path, options)]
        if options.boundary == "periodic":
            raise InputError(f"{path} is a crystal: make a box of it, as with --cells 10 10 10")
    atoms = crystal.cut(options.shape, options.cells)
    if options.boundary == "periodic" and options.cells:
        atoms.box = without_rounding(crystal.vectors * np.c_[options.cells])
    return [_chosen_of(atoms, path, options)]


def _chosen_of(atoms: Atoms, name: object, options: ScatterOptions) -> Atoms:
    if options.select is not None:
        topology = Topology(str(name), atoms.positions, atoms.box, {"species": atoms.species})
        rows = topology.select(options.select)
        shares = None if atoms.occupancies is None else atoms.occupancies[rows]
        atoms = Atoms(atoms.positions[rows], atoms.species[rows], shares, atoms.box)
    atoms = copy(atoms)
    atoms.box = box_of(options, name, atoms.box, PERIODIC)
    return atoms


def _masked(path: Path, frames: Iterable[Frame], options: ScatterOptions) -> Iterator[Atoms]:
    """Frames of the same atoms share what is found of the first."""
    known: dict[str, np.ndarray] = {}
    for frame in frames:
        columns = frame.columns
        box = box_of(options, path, frame.cell, frame.periodic)
        keys = columns.keys() & {"names", "resnames", "elements", "occupancies", "altLocs"}
        if not all(np.array_equal(columns[key], known.get(key, ())) for key in keys):
            topology = Topology(str(path), frame.positions, box, columns, kept=options.renamed)
            rows, first = _first_of_its_kind(topology, options)
            is_open = options.boundary == "auto" and box is None and options.solvent == "none"
            if (
                is_open
                and "resnames" in columns
                and frame.cell is not None
                and not frame.is_measured
            ):
                warn(f"{path} is taken as one particle; --boundary periodic makes its cell a box")
            known = columns
        atoms = copy(first)
        atoms.positions, atoms.box = frame.positions[rows], box
        yield atoms


def _first_of_its_kind(topology: Topology, options: ScatterOptions) -> tuple[np.ndarray, Atoms]:
    """The rows that scatter, and their atoms."""
    columns, rows = topology.columns, topology.select(options.select)
    if "resnames" not in columns and options.radiation == "none":
        species = columns["names"]
    else:
        species = topology.labels("element", rows).astype("U8")
    rows = rows[species[rows] != elements.VIRTUAL]
    if "resnames" not in columns:
        shares = columns["occupancies"][rows] if "occupancies" in columns else None
        return rows, Atoms(topology.positions[rows], species[rows], shares)

    for row in np.flatnonzero(columns["formalcharges"] * (columns["elements"] != "")):
        species[row] = str(Species(species[row], columns["formalcharges"][row]))
    residues, shares = columns["resnames"].astype("U3"), columns["occupancies"]
    if not options.keeps_waters:
        rows = rows[~elements.is_water(residues[rows])]
    if not shares.any():
        shares = shares + 1
        warn(f"every occupancy in {topology.name} is 0, and is taken as 1")
    is_bare = not np.isin(species, ("H", "D")).any() and elements.is_polymer(residues[rows]).any()
    if is_bare and options.solvent == "none":
        warn(f"{topology.name} has no hydrogens, and none are added: the curve lacks them")
    own = topology.positions, species, shares, columns["names"], residues, columns["altLocs"]
    return rows, NamedAtoms(*(column[rows] for column in own))
