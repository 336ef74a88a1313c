"""PDB and mmCIF files. Every alternative location counts, with its occupancy."""

import re
from pathlib import Path

import gemmi
import numpy as np

from distpairs.base.errors import InputError, warn
from distpairs.scattering.atoms import Atoms, orthorhombic_sides
from distpairs.scattering.species import Species

_ATOM = re.compile(r"(?im)^(?:ATOM|HETATM).*$")
_DISPLACED_ATOM = re.compile(r"(?im)^(?!REMARK|#|ATOM|HETATM)(.+?)(?:ATOM|HETATM) *\d.*\d\.\d{3}")


def read_pdb(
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


def read_mmcif(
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
    species = [species_name(atom.element, atom.charge, atom.name) for atom in atoms]
    occupancies = np.round([atom.occ for atom in atoms], 6)  # gemmi keeps them in float32
    if not occupancies.any():
        warn(f"every occupancy in {path} is 0, and is taken as 1")
        occupancies += 1
    return Atoms([atom.pos.tolist() for atom in atoms], species, occupancies)


def species_name(element: gemmi.Element, charge: int, label: str) -> str:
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


def _box(path: Path, cell: gemmi.UnitCell) -> np.ndarray:
    if not cell.is_crystal():
        raise InputError(f"{path} has no cell to be periodic in: give --box")
    return orthorhombic_sides(np.array(cell.orth.mat.tolist()), str(path))


def _looks_simulated(structure: gemmi.Structure) -> bool:
    measured = "_exptl.method" in dict(structure.info)
    return structure.cell.is_crystal() and structure.spacegroup_hm in ("", "P 1") and not measured
