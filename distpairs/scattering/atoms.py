"""Atoms, as a caller gives them, or an XYZ or extended XYZ file of one frame or many."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from distpairs.base.errors import InputError, warn
from distpairs.base.units import in_unit
from distpairs.io.paths import open_text, require_text
from distpairs.pairs.box import periodic_box
from distpairs.pairs.points import point_set
from distpairs.scattering import elements
from distpairs.scattering.factors import parse_species
from distpairs.scattering.scatterers import Group, Scatterers

_KEY = re.compile(r"""(\w+)\s*=\s*(?:"([^"]*)"|'([^']*)'|(\S+))""")
_SEPARATORS = str.maketrans(",;", "  ")


class Atoms:
    """One structure, or one frame of a simulation.

    `positions` is (N, 3), in Å. `species` is one name, or one for each atom: "Fe", "Fe3+", "57Fe"
    or "D". With `box`, one or three lengths or three vectors, the frame is periodic.
    """

    def __init__(
        self,
        positions: ArrayLike,
        species: str | ArrayLike,
        occupancies: ArrayLike | None = None,
        box: ArrayLike | None = None,
    ) -> None:
        points = point_set(
            positions, in_unit(occupancies, "", "occupancies"), name="atoms", unit="Angstrom"
        )
        self.positions, self.occupancies = points.positions, points.weights
        names = np.asarray(species, str)
        if names.shape not in ((), (len(points),)):
            raise InputError(f"there are {len(points)} atoms, but species of shape {names.shape}")
        self.species = np.broadcast_to(names, len(points))
        self.box = periodic_box(box, "Angstrom")
        if self.occupancies is not None and (self.occupancies < 0).any():
            row = int(np.argmax(self.occupancies < 0))
            raise InputError(f"atoms: the occupancy in row {row} (from 0) is negative")

    def __len__(self) -> int:
        return len(self.positions)

    def __repr__(self) -> str:
        return f"<Atoms: {len(self):,} of {', '.join(np.unique(self.species))}>"


class NamedAtoms(Atoms):
    """Those of a PDB or mmCIF file, each with its name and that of its residue."""

    def __init__(
        self,
        positions: np.ndarray,
        species: np.ndarray,
        occupancies: np.ndarray,
        names: np.ndarray,
        residues: np.ndarray,
    ) -> None:
        super().__init__(positions, species, occupancies)
        self.names, self.residues = names, residues

    @classmethod
    def joined(cls, parts: Sequence["NamedAtoms"]) -> "NamedAtoms":
        columns = "positions", "species", "occupancies", "names", "residues"
        return cls(*(np.concatenate([getattr(part, name) for part in parts]) for name in columns))


def atomic_model(frames: Sequence[Atoms]) -> Scatterers:
    clouds = [list(_groups(frame)) for frame in frames]
    if not all(clouds):
        raise InputError("the model has no atoms, or none with an occupancy above 0")
    if frames[0].occupancies is not None and (absent := frames[0].occupancies == 0).any():
        names = ", ".join(np.unique(frames[0].species[absent]))
        warn(f"{absent.sum():,} atoms of {names} have an occupancy of 0, and are left out")
    boxes = [frame.box for frame in frames if frame.box is not None]
    if 0 < len(boxes) < len(frames):
        raise InputError(f"only {len(boxes)} of the {len(frames)} frames have a periodic box")
    return Scatterers("atoms", clouds, boxes=boxes)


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


def read_xyz(path: Path, periodic: bool | None) -> list[Atoms]:
    """With `periodic` None, a frame is periodic if it has a Lattice and pbc does not deny it."""
    frames: list[Atoms] = []
    with open_text(path) as stream:
        lines = enumerate(stream, 1)
        for number, line in lines:
            require_text(path, line)
            if not (words := line.split("#")[0].translate(_SEPARATORS).split()):
                continue
            if len(words) > 1 or not words[0].isdecimal():
                raise InputError(
                    f"{path}, line {number}: expected the number of atoms in a frame, "
                    f"not {line.strip()!r:.60}"
                    + (f". Has the frame above more than {len(frames[-1])}?" if frames else "")
                )
            count, comment = int(words[0]), next(lines, (0, ""))[1]
            rows = list(islice((row for row in lines if _is_row(row[1])), count))
            if len(rows) < count or not count:
                raise InputError(
                    f"{path}, line {number}: the frame should have {count} atoms after its comment "
                    f"line, and has {len(rows)}"
                )
            keys = {key.lower(): "".join(value) for key, *value in _KEY.findall(comment)}
            box = _box(keys, periodic, f"{path}, line {number + 1}")
            frames.append(_frame(path, rows, keys.get("properties"), box))
    return frames


def with_elements(path: Path, frames: list[Atoms], kept: Sequence[str]) -> list[Atoms]:
    """An XYZ file's frames, where it has names such as OW or CA for species, but those `kept`."""
    names = species = None
    for k, frame in enumerate(frames):
        if names is None or species is None or not np.array_equal(frame.species, names):
            names = frame.species
            sides = frame.box if frame.box is not None and frame.box.ndim == 1 else None
            species = elements.of_bare_names(names, frame.positions, sides, kept)
        if (changed := species != names).any():
            if not k:
                elements.report_guesses(path, names[changed], species[changed])
            real = species != elements.VIRTUAL
            shares = None if frame.occupancies is None else frame.occupancies[real]
            frames[k] = Atoms(frame.positions[real], species[real], shares, frame.box)
    return frames


def _is_row(line: str) -> bool:
    return line.lstrip(" \t\n,;")[:1] not in ("", "#")


def _frame(
    path: Path, rows: list[tuple[int, str]], properties: str | None, box: np.ndarray | None
) -> Atoms:
    columns = _columns(path, properties or "species:S:1:pos:R:3")
    record = np.dtype([("species", "U8"), ("numbers", float, len(columns) - 1)])

    def parse(lines: list[str]) -> np.ndarray:
        if any("," in line or ";" in line for line in lines):
            # Commas separate cells, unless something else does: then they are decimal marks.
            cells = re.split(r"(?<![,\s])[\s;]+(?![,\s])", lines[0].strip())
            marks = str.maketrans(",;", ". ") if len(cells) >= len(columns) else _SEPARATORS
            lines = [line.translate(marks) for line in lines]
        table = np.loadtxt(lines, record, usecols=columns, quotechar='"', ndmin=1)
        if not np.isfinite(table["numbers"]).all():
            raise ValueError
        return table

    try:
        table = parse([line for _, line in rows])
    except ValueError:
        for number, line in rows:
            try:
                parse([line])
            except ValueError:
                raise InputError(
                    f"{path}, line {number}: expected a species and three finite coordinates, "
                    f"not {line.strip()!r:.80}"
                ) from None
        raise InputError(f"{path}: the rows from line {rows[0][0]} mix their separators") from None
    numbers = table["numbers"]
    occupancies = numbers[:, 3] if len(columns) > 4 else None
    return Atoms(numbers[:, :3], table["species"], occupancies, box)


def _columns(path: Path, properties: str) -> list[int]:
    """Those of the species, x, y, z, and the occupancy if there is one."""
    starts, column = {}, 0
    for name, width in re.findall(r"([^:]+):[a-z]:(\d+)", properties.lower()):
        starts[name], column = column, column + int(width)
    species = next((starts[name] for name in ("species", "element", "z") if name in starts), None)
    if species is None or "pos" not in starts:
        raise InputError(f"{path}: Properties must name species and pos, unlike {properties!r}")
    occupancy = [starts["occupancy"]] if "occupancy" in starts else []
    return [species, *range(starts["pos"], starts["pos"] + 3), *occupancy]


def _box(keys: dict[str, str], periodic: bool | None, where: str) -> np.ndarray | None:
    if periodic is None:
        flags = {flag[0] in "Tt1" for flag in re.findall(r"\w+", keys.get("pbc", "T"))}
        if len(flags) > 1:
            raise InputError(
                f"{where}: pbc={keys['pbc']!r} is periodic along some axes only. Choose "
                "--boundary periodic or --boundary free"
            )
        periodic = "lattice" in keys and True in flags
    if not periodic:
        return None
    try:
        vectors = np.array(re.findall(r"[^\s,\[\]]+", keys["lattice"]), float).reshape(3, 3)
    except (KeyError, ValueError):
        raise InputError(f'{where}: expected Lattice="…" with nine numbers, or --box') from None
    return cell_as_box(vectors, where)


def cell_as_box(vectors: np.ndarray, where: str) -> np.ndarray | None:
    """A file's cell, with its vectors as rows. Right angles leave 1e-17 in place of 0."""
    try:
        return periodic_box(np.where(np.abs(vectors) > 1e-9 * np.abs(vectors).max(), vectors, 0))
    except InputError as error:
        raise InputError(
            f"{where}: {error}. --boundary free takes the atoms as one particle"
        ) from None
