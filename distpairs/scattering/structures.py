"""PDB and mmCIF files, and nanoparticles cut from the crystal in a CIF file, through gemmi.

Every alternative location counts, with its occupancy.
"""

import itertools
import math
import re
from collections.abc import Sequence
from pathlib import Path

import gemmi
import numpy as np

from distpairs.base.errors import InputError, warn
from distpairs.io.paths import open_text, require_text
from distpairs.scattering.atoms import Atoms, cell_as_box
from distpairs.scattering.factors import Species
from distpairs.scattering.options import ScatterOptions
from distpairs.scattering.shapes import Shape

_ATOM = re.compile(r"(?im)^(?:ATOM|HETATM).*$")
_DISPLACED_ATOM = re.compile(r"(?im)^(?!REMARK|#|ATOM|HETATM)(.+?)(?:ATOM|HETATM) *\d.*\d\.\d{3}")

MAX_ATOMS = 100_000_000


def read_with_gemmi(
    path: Path, is_cif: bool, periodic: bool | None, options: ScatterOptions
) -> list[Atoms]:
    with open_text(path) as stream:
        text = stream.read()
    require_text(path, text)
    choices = (options.assembly, options.waters == "keep", periodic)
    if not is_cif:
        options.refuse_for("a PDB file")
        return _read_pdb(path, text, *choices)
    for block in gemmi.cif.read_string(text):
        if block.find_values("_atom_site.Cartn_x"):
            options.refuse_for("an mmCIF file")
            return _read_mmcif(path, block, *choices)
        if block.find_values("_atom_site_fract_x"):
            options.refuse_for("a crystal")
            return [_cut_crystal(path, block, options.shape, options.cells)]
    raise InputError(f"{path} has no atoms: neither _atom_site.Cartn_x nor _atom_site_fract_x")


def _read_pdb(
    path: Path, text: str, assembly: str | None, waters: bool, periodic: bool | None
) -> list[Atoms]:
    _check_atom_lines(path, text)
    # gemmi stops at END, which some programs write after each frame, and keeps only one CRYST1.
    parts = [part for part in re.split(r"(?im)^END\b.*$", text) if _ATOM.search(part)]
    structures = [gemmi.read_pdb_string(part) for part in parts]
    frames = _frames(path, structures, assembly, waters)
    if periodic and frames:
        cells = re.findall(r"(?im)^CRYST1.*$", text)
        if len(cells) not in (1, len(frames)):
            raise InputError(
                f"{path} has {len(cells)} CRYST1 lines for {len(frames)} frames: give --box"
            )
        for k, frame in enumerate(frames):
            frame.box = _box(path, gemmi.read_pdb_string(cells[k % len(cells)]).cell)
    elif periodic is None and frames and _looks_simulated(structures[0]):
        warn(f"{path} is taken as one particle; --boundary periodic makes its cell a periodic box")
    return frames


def _read_mmcif(
    path: Path, block: gemmi.cif.Block, assembly: str | None, waters: bool, periodic: bool | None
) -> list[Atoms]:
    structure = gemmi.make_structure_from_block(block)
    frames = _frames(path, [structure], assembly, waters)
    for frame in frames if periodic else ():
        frame.box = _box(path, structure.cell)
    return frames


def _frames(
    path: Path, structures: list[gemmi.Structure], assembly: str | None, waters: bool
) -> list[Atoms]:
    frames = []
    for structure in structures:
        structure.setup_entities()
        _assemble(path, structure, assembly)
        if not waters:
            structure.remove_waters()
        frames += [_atoms(path, model) for model in structure if model.count_atom_sites()]
    if frames and not structures[0][0].has_hydrogen():
        residues = (residue for chain in structures[0][0] for residue in chain)
        known = (gemmi.find_tabulated_residue(residue.name) for residue in residues)
        if any(info is not None and info.hydrogen_count for info in known):
            warn(f"{path} has no hydrogens, and none are added: the curve lacks their scattering")
    return frames


def _assemble(path: Path, structure: gemmi.Structure, assembly: str | None) -> None:
    copies = sum(not operator.given for operator in structure.ncs)
    names = [one.name for one in structure.assemblies] + ["ncs"] * bool(structure.ncs)
    if assembly is None:
        if copies:
            warn(f"{path} holds one of {copies + 1} copies; --assembly ncs builds them all")
    elif assembly.lower() == "ncs" and structure.ncs:
        structure.expand_ncs(gemmi.HowToNameCopiedChain.Dup, merge_dist=0)
    elif assembly in names:
        structure.transform_to_assembly(assembly, gemmi.HowToNameCopiedChain.Dup, merge_dist=0)
    else:
        raise InputError(
            f"{path} has no assembly {assembly!r}; it has {', '.join(names) or 'none'}"
        )


def _atoms(path: Path, model: gemmi.Model) -> Atoms:
    atoms = [atom for chain in model for residue in chain for atom in residue]
    species = [_species_name(atom.element, atom.charge, atom.name) for atom in atoms]
    occupancies = np.round([atom.occ for atom in atoms], 6)  # gemmi keeps them in float32
    if not occupancies.any():
        warn(f"every occupancy in {path} is 0, and is taken as 1")
        occupancies += 1
    return Atoms([atom.pos.tolist() for atom in atoms], species, occupancies)


def _species_name(element: gemmi.Element, charge: int, label: str) -> str:
    """An atom of no known element keeps its label, which `species` can then rename."""
    return str(Species(element.name, charge)) if element.atomic_number else label


def _check_atom_lines(path: Path, text: str) -> None:
    """gemmi skips a line that it does not know, and reads what is no number as 0."""

    def fault(found: re.Match[str], what: str) -> InputError:
        number = text.count("\n", 0, found.start()) + 1
        return InputError(f"{path}, line {number}: {what}")

    if atom := _DISPLACED_ATOM.search(text):
        raise fault(atom, f"ATOM or HETATM must start its line, but follows {atom[1]!r:.40}")
    for atom in _ATOM.finditer(text):
        try:
            for start in (30, 38, 46):
                float(atom[0][start : start + 8])
        except ValueError:
            rule = "columns 31 to 54 must hold x, y and z, eight columns each"
            raise fault(atom, f"{rule}, not {atom[0][30:54]!r}") from None


def _box(path: Path, cell: gemmi.UnitCell) -> np.ndarray | None:
    if not cell.is_crystal():
        raise InputError(f"{path} has no cell to be periodic in: give --box")
    return cell_as_box(np.array(cell.orth.mat.tolist()).T, str(path))


def _looks_simulated(structure: gemmi.Structure) -> bool:
    measured = "_exptl.method" in dict(structure.info)
    return structure.cell.is_crystal() and structure.spacegroup_hm in ("", "P 1") and not measured


def _cut_crystal(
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
        np.repeat([_species_name(site.element, site.charge, site.label) for site in sites], sizes),
        np.repeat([site.occ for site in sites], sizes),
    )


def _cells_around(shapes: Sequence[Shape], vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    signs = np.array(list(itertools.product((-1, 1), repeat=3)))
    corners = np.concatenate([shape.place(signs * shape.half_axes()) for shape in shapes])
    fractions = corners @ np.linalg.inv(vectors)
    return np.floor(fractions.min(axis=0) - 1e-9), np.floor(fractions.max(axis=0) + 1e-9) + 1
