"""Elements of atoms that a file gives only by name, such as CA, OW or 1HB."""

import re
from collections.abc import Container, Mapping, Sequence

import numpy as np

from distpairs.base.errors import warn

VIRTUAL = "virtual"  # stands for the element of a site that has none

WATERS = {"HOH", "DOD", "WAT", "H2O", "D2O", "SOL", "TIP", "SPC", "OPC", "SWM"}  # cut to three
WATERS |= {"TP3", "TP4", "TP5", "T3P", "T4P", "T5P", "T4E", "HO4", "HO5"}
# The force fields' names for ions that do not spell their element.
_IONS = {"SOD": "Na", "POT": "K", "CLA": "Cl", "CAL": "Ca", "LIT": "Li", "CES": "Cs"}
_IONS |= {"RUB": "Rb", "BAR": "Ba", "CAD": "Cd", "IOD": "I"}
_ORGANIC = "HCNOSP"
# Names that start as those elements do, and spell another. Its bonds are longer than this, in Å.
_SHORTEST_BONDS = {
    **dict.fromkeys(re.findall("..", "CLCOCRCUNBNINPOSSBSCSESMSNSRPDPMPOPRPTPU"), 1.62),
    **dict.fromkeys(re.findall("..", "CACDCECFCMCSHEHFHGHONANDNEPAPB"), 1.9),
    "SI": 0.0,  # as short as sulfur's
}
_PHOSPHATE = re.compile(r"PO[34]\d?")  # a coarse-grained bead, and not polonium
_SITE = re.compile(r"(MW|EPW?|LP[A-Z]?|DUM)\d*")
_WATER_SITE = re.compile(r"(M|OM|OL|L|DO[HW]?|VS|IW)\d*")


def is_virtual(name: str, residue: str = "") -> bool:
    """Whether a name is that of a charge, a lone pair or a dummy, which scatters nothing."""
    name, is_water = name.upper(), residue.upper() in WATERS
    return bool(_SITE.fullmatch(name) or (is_water and _WATER_SITE.fullmatch(name)))


def in_polymer(name: str) -> str | None:
    """In an amino acid, a nucleotide or water, a name starts with its element."""
    letters = _letters(name)
    # Stand-ins for a methyl's hydrogens, in a force field or for NMR, and Drude particles.
    if re.match("[MQ]|D[CNOS]", letters) and not name.endswith("'"):
        return VIRTUAL
    return "Se" if letters == "SE" else letters[0] if letters[:1] in tuple(_ORGANIC + "D") else None


def as_ion(name: str, residue: str) -> str | None:
    """Such as SOD in SOD, or ZN in ZN2."""
    own, of_residue = _letters(name), _letters(residue)
    if own in _IONS and of_residue in (own, "ION", _IONS[own].upper(), ""):
        return _IONS[own]
    is_alone = of_residue in (own, "ION") or _IONS.get(of_residue, "").upper() == own
    is_alone |= name.endswith(("+", "-"))
    return own.capitalize() if is_alone and 0 < len(own) <= 2 else None


def in_topology(
    name: str, residue: str, by_mass: str, is_polymer: bool, symbols: Container[str]
) -> str | None:
    """None for a name that only `by_bonds` can settle. `by_mass` is an element, or empty."""
    letters = _letters(name)
    if is_virtual(name, residue[:3]):
        return VIRTUAL
    if by_mass and letters.startswith(by_mass.upper()):
        return by_mass
    if is_polymer or residue[:3].upper() in WATERS:
        return in_polymer(name) or name
    if (ion := as_ion(name, residue)) and ion in symbols:
        return ion
    if letters[:1] in tuple(_ORGANIC):
        return None
    spelled = (letters[:length].capitalize() for length in (2, 1) if len(letters) <= 2)
    return next((symbol for symbol in spelled if symbol in symbols), name)


def by_bonds(
    name: str, chosen: np.ndarray, positions: np.ndarray, sides: np.ndarray | None = None
) -> np.ndarray:
    """The element of each chosen atom, all of this name, or "" where the name does not tell.

    CA is carbon within a bond's length of another atom, and else calcium. In a gas some atoms
    come as close by chance, so most of the name's atoms must.
    """
    letters, count = _letters(name), len(chosen)
    if letters[:1] not in tuple(_ORGANIC):
        return np.full(count, "")
    if letters not in _SHORTEST_BONDS or _PHOSPHATE.fullmatch(name):
        return np.full(count, letters[0])
    from scipy.spatial import KDTree

    if sides is not None:
        positions = positions % sides % sides  # a tiny negative number gives the side itself
    nearest = KDTree(positions, boxsize=sides).query(positions[chosen], [2])[0][:, 0]
    bonded = (nearest > 0.7) & (nearest < _SHORTEST_BONDS[letters])
    return np.where(bonded & (2 * bonded.sum() >= count), letters[0], letters.capitalize())


def of_bare_names(
    names: np.ndarray, positions: np.ndarray, sides: np.ndarray | None, kept: Sequence[str]
) -> np.ndarray:
    """Species, for names with no residue. One that is written as a symbol, such as Ca, stays.

    More positions than names may follow, as neighbours.
    """
    unique = sorted(set(names.tolist()))
    water = "SOL" if any(name.upper().startswith(("OW", "OH2")) for name in unique) else ""
    species = names.astype(np.result_type(names, "U8"))
    for name in unique:
        letters = re.sub(r"[\W\d_].*", "", name.lstrip("0123456789"))
        is_symbol = len(letters) < 2 or (letters.istitle() and letters.upper() in _SHORTEST_BONDS)
        if letters.capitalize() in kept or re.search("[-+]", name):
            continue
        chosen = np.flatnonzero(names == name)
        if is_virtual(name, water):
            species[chosen] = VIRTUAL
        elif ion := _IONS.get(name.upper()) or ("O" if name.upper() == "WAT" else None):
            species[chosen] = ion
        elif not is_symbol:
            found = by_bonds(name, chosen, positions, sides)
            species[chosen] = np.where(np.isin(found, ("", letters.capitalize())), name, found)
        elif re.search("['*]", name):  # a sugar's C1'
            species[chosen] = letters
    return species


def report_guesses(
    source: object, names: np.ndarray, elements: np.ndarray, origin: str = "names"
) -> None:
    """Of the atoms whose elements were guessed."""
    by_element: dict[str, list[str]] = {}
    for name, element in sorted(set(zip(names.tolist(), elements.tolist(), strict=True))):
        by_element.setdefault(element, []).append(name)
    if sites := by_element.pop(VIRTUAL, None):
        count = (elements == VIRTUAL).sum()
        warn(f"{source}: {count:,} virtual sites ({_listed(sites)}) are no atoms, and are left out")
    if by_element:
        warn(f"{source}: elements are guessed from {origin}: {_described(by_element)}")


def _described(by_element: Mapping[str, list[str]]) -> str:
    return "; ".join(f"{element} for {_listed(names)}" for element, names in by_element.items())


def _listed(names: list[str]) -> str:
    """Those that could be read otherwise come first."""
    names = sorted(names, key=lambda name: _letters(name) not in _SHORTEST_BONDS)
    return ", ".join(names[:6]) + ", …" * (len(names) > 6)


def _letters(name: str) -> str:
    return re.sub(r"[^A-Z].*", "", name.upper().lstrip("0123456789"))
