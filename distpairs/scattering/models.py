"""Builds the model that a job's options describe, and says how strongly its labels scatter."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from distpairs.base.errors import InputError, warn
from distpairs.jobs.result import Result, read_result
from distpairs.scattering import factors, solvent
from distpairs.scattering.atoms import Atoms, atomic_model, standard_name
from distpairs.scattering.distances import Distances
from distpairs.scattering.options import ScatterOptions, assignments
from distpairs.scattering.sampling import Filling
from distpairs.scattering.scatterers import Scatterers
from distpairs.scattering.simulations import Simulation, is_simulation
from distpairs.scattering.structures import frames_of


def earlier_result(model: object, kind: str) -> Result | None:
    """The result that stands in a model's place, if one does."""
    if isinstance(model, Path) and model.suffix.lower() in (".h5", ".hdf5"):
        model = read_result(model)
    if isinstance(model, Result) and model.kind != kind:
        raise InputError(f"the model is a result of `{model.kind}`, not of `{kind}`")
    return model if isinstance(model, Result) else None


def build_model(options: ScatterOptions) -> Scatterers:
    if options.model is None:
        if not options.shape:
            raise InputError("there is no model: give a structure file, or a --shape to fill")
        options.refuse_for("a model of shapes")
        filling = Filling(
            options.shape, options.points, options.seed, options.sampling, options.overlap
        )
        return filling.model(options.shape)

    options.refuse_for("atoms")
    if is_simulation(options):
        simulation = Simulation(options)
        in_vacuum = options.solvent == "none"
        return simulation.model() if in_vacuum else model_of(simulation.frames(), options)
    frames = frames_of(options)
    if isinstance(options.model, Path) and options.frames is None and frames[0].box is None:
        if len(frames) > 1:
            warn(
                f"{options.model} has {len(frames):,} models or frames, and only the first is "
                "used: --frames all averages them"
            )
        frames = frames[:1]
    return model_of(frames, options)


def atoms_of(options: ScatterOptions, whole_crystals: bool = False) -> list[Atoms]:
    """The chosen frames of any model, all in memory."""
    return (
        Simulation(options).frames()
        if is_simulation(options)
        else frames_of(options, whole_crystals)
    )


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
    if model.kind == "shapes":
        options.refuse_for("a model of shapes")
        given = _by_name("contrasts", options.contrasts, names, atoms=False)
        return factors.Contrasts({**model.contrasts, **_numbers("contrasts", given, -math.inf)})
    options.refuse_for("atoms")
    in_water = solvent.LAYER in names
    if in_water != (options.solvent == "water"):
        raise InputError("a result keeps its solvent, or its vacuum: count the structure again")
    options.refuse_for("atoms in water" if in_water else "atoms in vacuum")
    names = solvent.constituents(names) if in_water else names
    species = {name: name for name in names} | _by_name("species", options.species, names)
    factors.check_species(list(species.values()), options.radiation, q)
    b_factors = _numbers("b_factor", _by_name("b_factor", options.b_factor, names), 0)
    atoms = factors.FormFactors(species, b_factors, options.radiation, options.wavelength)
    if not in_water:
        return atoms
    if options.radiation == "none":
        raise InputError("a solvent needs X-rays or neutrons, and radiation is none")
    if options.d2o and options.radiation == "xray" and "d2o" in options.model_fields_set:
        warn("X-rays see no difference in D₂O: for neutrons, give --radiation neutron")
    contents = dict.fromkeys((name for name, _ in model.labels), 0.0)
    for (name, amount), population in zip(model.labels, model.populations, strict=True):
        contents[name] += amount * population
    numbers = options.excluded_volume, options.hydration, options.d2o, options.concentration
    return solvent.InWater(atoms, contents, *numbers)


def _by_name(
    option: str, words: Sequence[str], names: Sequence[str], atoms: bool = True
) -> dict[str, str]:
    """A value with no name is for every name, and one for an element is for its ions too."""
    table: dict[str, str] = {}
    elements = {n: one.element for n in names if atoms and (one := factors.parse_species(n))}
    for key, value in sorted(assignments(words).items()):  # the more general key sorts first
        wanted = standard_name(key) if atoms else key
        matches = [n for n in names if wanted in ("", n) or wanted == elements.get(n) != "H"]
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
