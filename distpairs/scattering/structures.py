"""PDB and mmCIF files, through gemmi. Every alternative location counts, with its occupancy."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

import gemmi
import numpy as np

from distpairs.base.errors import InputError, warn
from distpairs.io import elements
from distpairs.io.paths import open_text, require_text
from distpairs.io.xyz import cell_as_box
from distpairs.scattering.atoms import Atoms, NamedAtoms
from distpairs.scattering.crystals import Crystal, parse_cif, read_crystal, species_name
from distpairs.scattering.options import ScatterOptions

_ATOM = re.compile(r"(?im)^(?:ATOM|HETATM).*$")
_DISPLACED_ATOM = re.compile(
    r"(?im)^(?!REMARK|TITLE|HEADER|COMPND|SOURCE|KEYWDS|AUTHOR|JRNL|USER|#|ATOM|HETATM)"
    r"(.+?)(?:ATOM|HETATM) *\d(.*\d\.\d{3}){3}"
)
# An atom whose three decimal points are not in their columns, or that ends in a line number.
_IRREGULAR_ATOM = re.compile(
    r"(?im)^(?=ATOM|HETATM)"
    r"(?:(?!.{31}[ \d-]{3}(?:\.\d{3}[ \d-]{4}){2}\.\d).*|.{72}[\w ]{5}[ \d]{2}\d *)$"
)
_SHIFTED = re.compile(r".{29}(.{0,3}?) ((?:[ \d-]{4}\.\d{3}){3}.*)")
_NO_ELEMENT = re.compile(r"(?im)^(?=ATOM|HETATM)(?!.{76}[^\nA-Z]?[A-Z]).{12}(.{4}).(.{3})")
_POLYMERS = {"HID", "HIE", "HIP", "HSD", "HSE", "HSP", "CYX", "CYM", "ASH", "GLH", "LYN", "NME"}
_POLYMERS |= {"ADE", "CYT", "GUA", "THY", "URA"} | elements.WATERS


class _Choices(NamedTuple):
    path: Path
    options: ScatterOptions
    periodic: bool | None
    unstated: Collection[tuple[str, str]] = ()  # names and residues that have no element


def read_with_gemmi(
    path: Path, is_cif: bool, periodic: bool | None, options: ScatterOptions
) -> Sequence[Atoms] | Crystal:
    with open_text(path) as stream:
        text = stream.read()
    require_text(path, text)
    choices = _Choices(path, options, periodic)
    if not is_cif:
        options.refuse_for("a PDB file")
        return _read_pdb(_mended(path, text), choices)
    tags = "_atom_site.Cartn_x", "_atom_site_fract_x"
    blocks = [block for block in parse_cif(path, text) if any(map(block.find_values, tags))]
    if not blocks:
        raise InputError(f"{path} has no atoms: neither {' nor '.join(tags)}")
    if len(blocks) > 1:
        warn(f"{path} holds {len(blocks)} structures, and only the first is used: {blocks[0].name}")
    if blocks[0].find_values(tags[0]):
        options.refuse_for("an mmCIF file")
        return _read_mmcif(blocks[0], choices)
    options.refuse_for("a crystal")
    return read_crystal(path, blocks[0], options.renamed)


def _read_pdb(text: str, choices: _Choices) -> list[NamedAtoms]:
    path = choices.path
    # gemmi stops at END, which some programs write after each frame, and keeps only one CRYST1.
    parts = [part for part in re.split(r"(?im)^END\b.*$", text) if _ATOM.search(part)]
    structures = [gemmi.read_pdb_string(part) for part in parts]
    unstated = {(name.strip(), residue.strip()) for name, residue in set(_NO_ELEMENT.findall(text))}
    frames = _frames(structures, choices._replace(unstated=unstated))
    if choices.options.frames is None and _are_one_assembly(path, frames):
        warn(f"the {len(frames)} models of {path} are joined, as the parts of one assembly")
        frames = [NamedAtoms.joined(frames)]
    is_open = choices.periodic is None and choices.options.solvent == "none"
    if choices.periodic and frames:
        cells = re.findall(r"(?im)^CRYST1.*$", text)
        if len(cells) not in (1, len(frames)):
            raise InputError(
                f"{path} has {len(cells)} CRYST1 lines for {len(frames)} frames: give --box"
            )
        for k, frame in enumerate(frames):
            frame.box = _box(path, gemmi.read_pdb_string(cells[k % len(cells)]).cell)
    elif is_open and frames and _looks_simulated(structures[0]):
        warn(f"{path} is taken as one particle; --boundary periodic makes its cell a periodic box")
    return frames


def _read_mmcif(block: gemmi.cif.Block, choices: _Choices) -> list[NamedAtoms]:
    structure = gemmi.make_structure_from_block(block)
    frames = _frames([structure], choices)
    for frame in frames if choices.periodic else ():
        frame.box = _box(choices.path, structure.cell)
    return frames


def _mended(path: Path, text: str) -> str:
    """gemmi skips a line that it does not know, and reads what is no number as 0."""

    def fault(found: re.Match[str], what: str) -> InputError:
        number = text.count("\n", 0, found.start()) + 1
        return InputError(f"{path}, line {number}: {what}")

    def mend(atom: re.Match[str]) -> str:
        line = atom[0]
        if (shifted := _SHIFTED.fullmatch(line)) and (excess := len(shifted[1])):
            # A serial number or a residue's number has outgrown its columns.
            serial = min(len(line[11:]) - len(line[11:].lstrip("0123456789")), excess)
            line = line[:6] + line[6 + serial :]
            line = line[:22] + line[22 + excess - serial :]
        try:
            for start in (30, 38, 46):
                float(line[start : start + 8])
            if line[29] in "-0123456789":
                raise ValueError
        except ValueError:
            rule = "columns 31 to 54 must hold x, y and z, eight columns each"
            raise fault(atom, f"{rule}, not {atom[0][30:54]!r}") from None
        return line[:72] if re.fullmatch(r"(\w{5}|[\w ]{4}[ \d])[ \d]{2}\d *", line[72:]) else line

    if atom := _DISPLACED_ATOM.search(text):
        raise fault(atom, f"ATOM or HETATM must start its line, but follows {atom[1]!r:.40}")
    return _IRREGULAR_ATOM.sub(mend, text)


def _frames(structures: list[gemmi.Structure], choices: _Choices) -> list[NamedAtoms]:
    frames: list[NamedAtoms] = []
    for structure in structures:
        structure.setup_entities()
        _assemble(choices.path, structure, choices.options.assembly)
        for model in (model for model in structure if model.count_atom_sites()):
            frames.append(_atoms(model, choices, report=not frames))
    in_vacuum = choices.options.solvent == "none"
    if frames and in_vacuum and not np.isin(frames[0].species, ("H", "D")).any():
        known = map(gemmi.find_tabulated_residue, np.unique(frames[0].residues).tolist())
        if any(info is not None and info.hydrogen_count for info in known):
            advice = ". --solvent water adds them" * (choices.options.boundary != "periodic")
            warn(
                f"{choices.path} has no hydrogens, and none are added: the curve lacks their "
                f"scattering{advice}"
            )
    return [frame for frame in frames if len(frame)]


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


def _are_one_assembly(path: Path, frames: Sequence[Atoms]) -> bool:
    """The PDB's .pdb1 files have a model for each copy. Those of an NMR entry lie on each other."""
    if len(frames) < 2 or not re.search(r"(?i)\.pdb\d+(\.gz)?$", path.name):
        return False
    from scipy.spatial import KDTree

    return bool(np.mean(KDTree(frames[0].positions).query(frames[1].positions)[0] < 1.5) < 0.2)


def _atoms(model: gemmi.Model, choices: _Choices, report: bool) -> NamedAtoms:
    residues = [residue for chain in model for residue in chain]
    atoms = [atom for residue in residues for atom in residue]
    of_residue = np.repeat([one.name for one in residues], [len(one) for one in residues])
    names, positions = np.array([a.name for a in atoms]), np.array([a.pos.tolist() for a in atoms])
    occupancies = np.round([atom.occ for atom in atoms], 6)  # gemmi keeps them in float32
    if not occupancies.any():
        occupancies += 1
        if report:
            warn(f"every occupancy in {choices.path} is 0, and is taken as 1")

    kinds: dict[tuple[str, str, str, int], list[int]] = {}
    for k, (atom, residue) in enumerate(zip(atoms, of_residue.tolist(), strict=True)):
        kinds.setdefault((atom.name, residue, atom.element.name, atom.charge), []).append(k)
    species, guessed = np.empty(len(atoms), "U8"), np.zeros(len(atoms), bool)
    for (name, residue, _, charge), rows in kinds.items():
        element = atoms[rows[0]].element
        found = _guess(name, residue, element, np.array(rows), positions, choices)
        species[rows] = species_name(element, charge, name) if found is None else found
        guessed[rows] = found is not None
    if report:
        guessed &= species != names
        elements.report_guesses(choices.path, names[guessed], species[guessed])
    chosen = species != elements.VIRTUAL
    if not choices.options.keeps_waters:
        chosen &= ~np.isin(np.strings.upper(of_residue), list(elements.WATERS))
    altlocs = np.array([atom.altloc for atom in atoms])  # NumPy reads gemmi's \0 as ""
    return NamedAtoms(positions, species, occupancies, names, of_residue, altlocs).rows(chosen)


def _guess(
    name: str,
    residue: str,
    element: gemmi.Element,
    rows: np.ndarray,
    positions: np.ndarray,
    choices: _Choices,
) -> str | np.ndarray | None:
    """None where gemmi's element stands. Without a column for it, gemmi reads the name alone."""
    is_known = bool(element.atomic_number)
    if not is_known and name.capitalize() in choices.options.renamed:
        return None
    is_open = not is_known or (name, residue) in choices.unstated
    is_membrane = residue == "DUM" and name in ("N", "O")
    may_be_site = is_open or residue.upper() in elements.WATERS
    if is_membrane or (may_be_site and elements.is_virtual(name, residue)):
        return elements.VIRTUAL
    if not is_open:
        return None
    info = gemmi.find_tabulated_residue(residue)
    is_listed = info is not None and (info.is_amino_acid() or info.is_nucleic_acid())
    # To most programs, UNK is any molecule.
    if (is_listed and residue != "UNK") or residue.upper() in _POLYMERS:
        return elements.in_polymer(name) or name
    if (ion := elements.as_ion(name, residue)) and gemmi.Element(ion).atomic_number:
        return ion
    # " CA " is aligned as carbon, but GROMACS aligns " CL " and " ZN " so too.
    if element.name in ("C", "N", "H", "P") and not re.match(r"(?i)CL|CU|NI|PT", name):
        return element.name
    if (found := elements.by_bonds(name, rows, positions)).all():
        return found
    symbol = gemmi.Element(re.sub(r"[\W\d].*", "", name.lstrip("0123456789"))[:2] or "X")
    return symbol.name if symbol.atomic_number else element.name if is_known else None


def _box(path: Path, cell: gemmi.UnitCell) -> np.ndarray | None:
    if not cell.is_crystal():
        raise InputError(f"{path} has no cell to be periodic in: give --box")
    return cell_as_box(np.array(cell.orth.mat.tolist()).T, str(path))


def _looks_simulated(structure: gemmi.Structure) -> bool:
    measured = "_exptl.method" in dict(structure.info)
    return structure.cell.is_crystal() and structure.spacegroup_hm in ("", "P 1") and not measured
