"""What a trajectory's atoms are: their selection, labels, residues and bonds."""

import re
import warnings
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np

from distpairs.base.errors import InputError, warn
from distpairs.io import elements, text_frames
from distpairs.io.frame_files import as_file, format_of, mdanalysis, opening

By = Literal["element", "name", "type", "resname", "none"]

MASS_TOLERANCE = 0.015  # less than lies between nitrogen and a united CH₂
_BY_PLACE = re.compile(r"\b(around|(sph|cy|iso)(layer|zone)|point|prop\b[^()]*?\b[xyz])\b")


def read_topology(path: Path) -> Any:
    """As a Universe, with no frames."""
    library = mdanalysis()
    with opening(path, " as a topology"):
        try:
            parser = library.topology.core.get_parser_for(str(path), form := format_of(path))
        except ValueError:
            raise InputError(
                f"cannot tell the format of {path}: a topology is such as .tpr, .gro, .psf, "
                ".prmtop, .pdb or LAMMPS's .data"
            ) from None
        is_dump = form == "LAMMPSDUMP"
        with parser(
            as_file(text_frames.first_frame(path, form)) if is_dump else str(path)
        ) as opened:
            return library.Universe(opened.parse(), to_guess=())


@dataclass
class Topology:
    """It has a Universe, or else one species for each atom, or neither."""

    name: str
    positions: np.ndarray  # in the first frame
    box: np.ndarray | None
    universe: Any = None
    species: np.ndarray | None = None
    is_bare: bool = False  # the species are a file's, and may be names such as OW
    group: np.ndarray | None = None  # the atoms that were given, if not all
    is_ours: bool = True  # so that the Universe may be changed

    @property
    def is_blank(self) -> bool:
        return self.universe is None and self.species is None

    def select(self, choice: Any, option: str = "select") -> np.ndarray:
        """The rising numbers of atoms: by MDAnalysis's words, an AtomGroup, numbers or a mask."""
        everything = np.arange(len(self.positions))
        if choice is None:
            return everything if self.group is None else self.group
        if isinstance(choice, str):
            rows = self._described(choice, option)
        else:
            try:
                rows = everything[atoms_of(choice) if hasattr(choice, "universe") else choice]
            except IndexError as error:
                raise InputError(f"{option}: {error}") from None
        if not np.size(rows):
            raise InputError(f"{option}: {choice!r:.80} has no atom of {self.name}")
        return np.unique(rows)

    def labels(self, by: By, *selections: np.ndarray) -> np.ndarray:
        """Of all atoms. Guesses among the selected are reported; a site's element is VIRTUAL."""
        if by == "none" or (by == "element" and self.is_blank):
            return np.full(len(self.positions), "all")
        if by == "element":
            given, found, origin = self._elements
            rows = np.unique(np.concatenate(selections))
            rows = rows[given[rows] != ""]
            if origin == "types":
                warn(f"{self.name} tells no elements, so its atoms are labelled by their types")
            else:
                self._report(given[rows], found[rows], origin)
            return found
        if self.universe is None and self.species is not None and by != "resname":
            return self.species
        return self._column(f"{by}s", f"by {by}")

    def _report(self, given: np.ndarray, found: np.ndarray, origin: str) -> None:
        distinct = np.unique(found).tolist()
        symbols = mdanalysis().guesser.tables.SYMB2Z if self.universe else distinct
        unknown = [name for name in distinct if name not in (*symbols, "D", elements.VIRTUAL)]
        is_guess = ~np.isin(found, unknown) & (found != given)
        elements.report_guesses(self.name, given[is_guess], found[is_guess], origin)
        if unknown:
            warn(
                f"{self.name}: {', '.join(unknown):.60} are no elements, and stay as labels. In "
                "a coarse-grained model, no name tells an element"
            )

    def residues(self) -> np.ndarray:
        """A number for each atom."""
        if self.universe is None or len(self.universe.residues) == 1:
            raise InputError(f"{self.name} has no residues to exclude: give a topology that has")
        return self.universe.atoms.resindices

    def any_bonds(self) -> np.ndarray:
        """[bond, 2]"""
        bonds: Any = getattr(self.universe, "bonds", ())
        return np.array(bonds.indices if len(bonds) else [], int).reshape(-1, 2)

    def bonds(self) -> np.ndarray:
        if not len(bonds := self.any_bonds()):
            raise InputError(
                f"{self.name} has no bonds to exclude: give a topology that has, such as TPR, PSF, "
                "PRMTOP or LAMMPS data, or exclude by residue"
            )
        return bonds

    def _column(self, name: str, purpose: str) -> np.ndarray:
        if (column := self.optional(name)) is None:
            raise InputError(f"{purpose} needs {name}, and {self.name} has none: give a topology")
        return column

    def optional(self, name: str) -> np.ndarray | None:
        values = getattr(getattr(self.universe, "atoms", None), name, None)
        return None if values is None else values.astype(str if values.dtype == object else float)

    def _described(self, words: str, option: str) -> np.ndarray:
        library, universe = mdanalysis(), self.universe
        if universe is None:
            universe = library.Universe.empty(len(self.positions))
            if self.species is not None:
                universe.add_TopologyAttr("names", self.species)
        if self.is_ours:
            cell = (
                None if self.box is None else np.diag(self.box) if self.box.ndim == 1 else self.box
            )
            sides = None if cell is None else library.lib.mdamath.triclinic_box(*cell)
            universe.load_new(self.positions.astype(np.float32)[None], dimensions=sides)
            for word in ("element", "type") if hasattr(universe.atoms, "names") else ():
                if word in words and not hasattr(universe.atoms, f"{word}s"):
                    universe.add_TopologyAttr(f"{word}s", self._elements[1])
        # The first selection lies within a given group. The other need not.
        among = universe.atoms[self.select(None)] if option == "select" else universe.atoms
        try:
            with warnings.catch_warnings(action="ignore"):
                rows = among.select_atoms(words).ix
        except (library.SelectionError, AttributeError, ValueError) as error:
            raise InputError(f"{option}: cannot select {words!r} in {self.name}: {error}") from None
        if _BY_PLACE.search(words):
            warn(f"{option}: {words!r} is decided in one frame, and those atoms are followed")
        return rows

    @cached_property
    def _elements(self) -> tuple[np.ndarray, np.ndarray, str]:
        """What each was guessed from, or "" if it was not; the elements; and what those are."""
        sides = self.box if self.box is not None and self.box.ndim == 1 else None
        if self.universe is None:
            assert self.species is not None
            found = self.species
            if self.is_bare:
                found = elements.of_bare_names(self.species, self.positions, sides, ())
            return np.where(found == self.species, "", self.species), found, "names"

        blank = np.full(len(self.positions), "")
        stated, masses, names = map(self.optional, ["elements", "masses", "names"])
        stated = blank if stated is None else np.char.capitalize(stated)
        if (stated != "").all():
            return blank, stated, "names"
        weighed = blank if masses is None else _by_mass(masses)
        if names is not None:
            found = self._by_names(names, weighed, sides, stated == "")
            return np.where(stated == "", names, ""), np.where(stated == "", found, stated), "names"
        types, found = self._column("types", "by element"), np.where(stated == "", weighed, stated)
        if (found == "").all():
            return blank, types, "types"
        guessed = np.where(stated == "", np.char.add("type ", types), "")
        return guessed, np.where(found == "", types, found), "masses"

    def _by_names(
        self, names: np.ndarray, weighed: np.ndarray, sides: np.ndarray | None, wanted: np.ndarray
    ) -> np.ndarray:
        """A name that tells no element stays."""
        residues, in_polymer = self.optional("resnames"), np.zeros(len(names), bool)
        if residues is None:
            residues = np.full(len(names), "")
        else:
            in_polymer[self.universe.select_atoms("protein or nucleic").ix] = True
        keys = np.rec.fromarrays([names, residues, weighed])
        _, firsts, kinds = np.unique(keys, return_index=True, return_inverse=True)
        symbols = mdanalysis().guesser.tables.SYMB2Z
        by_kind = [
            elements.in_topology(names[k], residues[k], weighed[k], in_polymer[k], symbols)
            for k in firsts
        ]
        found = np.array([element or "" for element in by_kind], "U8")[kinds]
        for name in np.unique(names[wanted & (found == "")]):
            chosen = np.flatnonzero((names == name) & (found == ""))
            bonded = elements.by_bonds(name, chosen, self.positions, sides)
            found[chosen] = np.where(bonded == "", name, bonded)
        return found


def atoms_of(group: Any) -> np.ndarray:
    """The numbers of an AtomGroup's atoms."""
    if hasattr(group, "update_selection"):
        raise InputError(
            "a selection that is updated in each frame cannot be followed: give its .atoms"
        )
    return np.unique(group.atoms.ix)


def _by_mass(masses: np.ndarray) -> np.ndarray:
    """The element of each, or "". A mass of just 1 is a default, or in reduced units."""
    tables = mdanalysis().guesser.tables
    known = {name.capitalize(): mass for name, mass in tables.masses.items()}
    known = {name: mass for name, mass in known.items() if name in tables.SYMB2Z}
    distinct, kinds = np.unique(masses, return_inverse=True)
    gaps = np.abs(distinct[:, None] - list(known.values()))
    is_near = (gaps.min(axis=1) < MASS_TOLERANCE) & (distinct != 1)
    return np.where(is_near, np.array(list(known))[gaps.argmin(axis=1)], "")[kinds]
