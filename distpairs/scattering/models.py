"""Builds the model that a job's options describe, and says how strongly its labels scatter."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from distpairs.base.errors import InputError
from distpairs.io.results import is_result
from distpairs.jobs.result import Result, read_result
from distpairs.scattering import checks, factors, solvent
from distpairs.scattering.atoms import Atoms, atomic_model, standard_name
from distpairs.scattering.distances import Distances
from distpairs.scattering.options import ScatterOptions, assignments
from distpairs.scattering.points import is_table, tabled_model
from distpairs.scattering.sampling import Filling
from distpairs.scattering.scatterers import Scatterers
from distpairs.scattering.simulations import Simulation, is_simulation
from distpairs.scattering.structures import frames_of


def earlier_result(model: object, kind: str) -> Result | None:
    """The result that stands in a model's place, if one does."""
    if isinstance(model, Path) and model.suffix.lower() in (".h5", ".hdf5") and is_result(model):
        model = read_result(model)
    if isinstance(model, Result) and model.kind != kind:
        raise InputError(f"the model is a result of `{model.kind}`, not of `{kind}`")
    return model if isinstance(model, Result) else None


def build_model(options: ScatterOptions, threads: int) -> Scatterers:
    if is_table(options):
        return tabled_model(options, threads)
    if options.model is None:
        if not options.shape:
            raise InputError("there is no model: give a structure, a table, or a --shape to fill")
        options.refuse_for("a model of shapes")
        filling = Filling(
            options.shape, options.points, options.seed, options.sampling, options.overlap
        )
        return filling.model(options.shape)

    frames, simulation = read_atoms(options)
    if options.solvent == "water":
        return model_of(simulation.frames() if simulation else frames, options)
    return simulation.model() if simulation else atomic_model(frames)


def read_atoms(
    options: ScatterOptions, whole_crystals: bool = False, in_vacuum: bool = False
) -> tuple[list[Atoms], Simulation | None]:
    """The chosen frames, or a simulation with its first. `in_vacuum` needs no option to say so."""
    options.refuse_for("atoms")
    simulation = Simulation(options) if is_simulation(options) else None
    frames: list[Atoms] = [simulation.first] if simulation else frames_of(options, whole_crystals)
    if options.solvent == "none":
        is_open = not (in_vacuum or "solvent" in options.model_fields_set)
        is_free = frames[0].box is None and options.radiation != "none"
        if is_open and is_free and checks.polymer_share(frames[0]):
            raise InputError(
                "a protein or nucleic acid scatters quite otherwise in solution than in vacuum: "
                "give --solvent water, or --solvent none. Dummy atoms need --radiation none"
            )
        name = options.model if isinstance(options.model, Path) else "the model"
        checks.require_hydrogens(frames[0], name, options.radiation)
    return frames, simulation


def atoms_of(options: ScatterOptions, whole_crystals: bool = False) -> list[Atoms]:
    """The chosen frames of any model of atoms, all in memory."""
    frames, simulation = read_atoms(options, whole_crystals, in_vacuum=True)
    return simulation.frames() if simulation else frames


def model_of(frames: Sequence[Atoms], options: ScatterOptions) -> Scatterers:
    if options.solvent == "none":
        return atomic_model(frames)
    renamed = {standard_name(old): new for old, new in assignments(options.species).items()}
    return solvent.solvated_model(frames, renamed)


def chosen_factors(
    options: ScatterOptions, model: Scatterers | Distances, q: np.ndarray
) -> factors.Factors:
    """Check the options against a model, or against its counted distances."""
    names = [name for name, _ in model.labels]
    if model.contrasts:
        options.refuse_for(f"a model of {model.kind}")
        given = _by_name("contrasts", options.contrasts, names, atoms=False)
        contrasts = factors.Contrasts(
            {**model.contrasts, **_numbers("contrasts", given, -math.inf)}
        )
        return replace(contrasts, unit="weight²") if model.kind == "points" else contrasts
    options.refuse_for("atoms")
    if model.periodic:
        options.refuse_for("a periodic box")
    elif options.window == "sphere":
        raise InputError("the window sphere applies only to a periodic box")
    in_water = solvent.LAYER in names
    if in_water != (options.solvent == "water"):
        raise InputError("a result keeps its solvent, or its vacuum: count the structure again")
    options.refuse_for("atoms in water" if in_water else "atoms in vacuum")
    options.require_radiation(options.radiation)
    names = solvent.constituents(names) if in_water else names
    species = {name: name.removesuffix("*") for name in names}
    species |= _by_name("species", options.species, names)
    factors.check_species(list(species.values()), options.radiation, q, options.wavelength)
    b_factors = _numbers("b_factor", _by_name("b_factor", options.b_factor, names), 0)
    shares = _deuterium(options.deuterium, species)
    atoms = factors.FormFactors(species, b_factors, options.radiation, options.wavelength, shares)
    if not in_water:
        return atoms
    if options.radiation == "none":
        raise InputError("a solvent needs X-rays or neutrons, and radiation is none")
    contents = dict.fromkeys((name for name, _ in model.labels), 0.0)
    for (name, amount), population in zip(model.labels, model.populations, strict=True):
        contents[name] += amount * population
    numbers = options.excluded_volume, options.hydration, options.d2o, options.concentration
    return solvent.InWater(atoms, contents, *numbers)


def _deuterium(words: Sequence[str], species: Mapping[str, str]) -> dict[str, float]:
    """A share with no name is of the selected hydrogens, or of all if none are."""
    hydrogens = [name for name in species if factors.element_of(species[name]) == "H"]
    selected = [name for name in hydrogens if name == factors.DEUTERATED]
    shares = dict.fromkeys(selected, 1.0)
    for key, share in sorted(_numbers("deuterium", assignments(words), 0).items()):
        named = [n for n in hydrogens if n == standard_name(key)] if key else selected or hydrogens
        if not named:
            known = ", ".join(hydrogens) or "none"
            raise InputError(f"deuterium: {key or 'it'} must name hydrogens: the model has {known}")
        if share > 1:
            raise InputError(f"deuterium: a share is from 0 to 1, not {share:g}")
        shares |= dict.fromkeys(named, share)
    return shares


def _by_name(
    option: str, words: Sequence[str], names: Sequence[str], atoms: bool = True
) -> dict[str, str]:
    """A value with no name is for every name, and one for an element is for its ions too."""
    table: dict[str, str] = {}
    elements = {n: one.element for n in names if atoms and (one := factors.parse_species(n))}
    for key, value in sorted(assignments(words).items()):  # the more general key sorts first
        wanted = standard_name(key) if atoms else key
        matches = [
            n for n in names if wanted in ("", n, n.rstrip("*")) or wanted == elements.get(n) != "H"
        ]
        if not matches:
            known = ", ".join(dict.fromkeys(names))
            raise InputError(f"{option} names {key!r}, but the model has only {known}")
        table |= dict.fromkeys(matches, value)
    return table


def _numbers(option: str, table: Mapping[str, str], least: float) -> dict[str, float]:
    for value in table.values():
        try:
            if not math.isfinite(float(value)) or float(value) < least:
                raise ValueError
        except ValueError:
            sort = "a number" if least < 0 else f"a number from {least:g} up"
            raise InputError(f"{option}: expected NAME=VALUE with {sort}, not {value!r}") from None
    return {name: float(value) for name, value in table.items()}
