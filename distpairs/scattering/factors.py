"""How strongly each label of a model scatters, given the radiation, contrasts and B factors."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from distpairs.base.errors import InputError
from distpairs.scattering.atoms import standard_name
from distpairs.scattering.options import ScatterOptions, assignments
from distpairs.scattering.species import Radiation, check_species, form_factors, parse_species


@dataclass(frozen=True)
class Factors:
    """Tables by the names of a model: species for atoms, and contrasts for shapes."""

    contrasts: Mapping[str, float] = field(default_factory=dict)
    species: Mapping[str, str] = field(default_factory=dict)
    b_factors: Mapping[str, float] = field(default_factory=dict)
    radiation: Radiation = "none"

    def amplitudes(self, names: Sequence[str], q: np.ndarray) -> np.ndarray:
        """[name, q]"""
        if self.contrasts:
            return np.outer([self.contrasts[name] for name in names], np.ones(len(q)))
        return form_factors([self.species[name] for name in names], self.radiation, q)

    def damping(self, names: Sequence[str], q: np.ndarray) -> np.ndarray:
        """[name, q]: two of these make the Debye–Waller factor of a pair."""
        b = [self.b_factors.get(name, 0.0) for name in names]
        return np.exp(-np.outer(b, (q / (4 * np.pi)) ** 2))

    @property
    def unit(self) -> str:
        """Of an intensity."""
        if self.contrasts:
            return "(contrast Å³)²"
        return {"xray": "e²", "neutron": "fm²", "none": "1"}[self.radiation]


def chosen_factors(
    options: ScatterOptions, names: Sequence[str], contrasts: Mapping[str, float], q: np.ndarray
) -> Factors:
    """Check the options against a model with these names and, if it is of shapes, contrasts."""
    if contrasts:
        options.refuse(["species", "b_factor", "q_damp", "r_max"], "a model of shapes")
        given = _by_name("contrasts", options.contrasts, names, atoms=False)
        return Factors({**contrasts, **_numbers("contrasts", given, -math.inf)})
    options.refuse(["contrasts"], "atoms")
    species = {name: name for name in names} | _by_name("species", options.species, names)
    check_species(list(species.values()), options.radiation, q)
    b_factors = _numbers("b_factor", _by_name("b_factor", options.b_factor, names), 0)
    return Factors({}, species, b_factors, options.radiation)


def _by_name(
    option: str, words: Sequence[str], names: Sequence[str], atoms: bool = True
) -> dict[str, str]:
    """A value with no name is for every name, and one for an element is for its ions too."""
    table: dict[str, str] = {}
    for key, value in sorted(assignments(words).items()):  # the more general key sorts first
        wanted = standard_name(key) if atoms else key
        matches = [
            name
            for name in names
            if wanted in ("", name) or (atoms and wanted == _element(name) != "H")
        ]
        if not matches:
            known = ", ".join(dict.fromkeys(names))
            raise InputError(f"{option} names {key!r}, but the model has only {known}")
        table |= dict.fromkeys(matches, value)
    return table


def _element(name: str) -> str | None:
    species = parse_species(name)
    return species.element if species else None


def _numbers(option: str, table: Mapping[str, str], least: float) -> dict[str, float]:
    for value in table.values():
        try:
            if not math.isfinite(float(value)) or float(value) < least:
                raise ValueError
        except ValueError:
            sort = "a number" if least < 0 else f"a number from {least:g} up"
            raise InputError(f"{option}: expected NAME=VALUE with {sort}, not {value!r}") from None
    return {name: float(value) for name, value in table.items()}
