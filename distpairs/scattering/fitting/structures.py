"""The models that a fit reads, and their ranking."""

import math
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from distpairs.base.errors import InputError, noting, warn
from distpairs.io.trajectories import chosen_frames
from distpairs.scattering import checks
from distpairs.scattering.atoms import Atoms, atomic_model
from distpairs.scattering.fitting.options import FitOptions
from distpairs.scattering.fitting.solver import Solution
from distpairs.scattering.job import Quantities
from distpairs.scattering.models import (
    atoms_of,
    earlier_result,
    model_of,
    read_atoms,
)
from distpairs.scattering.options import ScatterOptions
from distpairs.scattering.points import is_table, tabled_model
from distpairs.scattering.scatterers import Scatterers

ATOMS, POINTS, PERIODIC = "a structure's I(q)", "a model of points", "a periodic model's I(q)"


class Structure(NamedTuple):
    name: str
    atoms: Atoms
    options: ScatterOptions


class Candidate(NamedTuple):
    """What may explain an I(q): a frame of a particle, a table, or all the frames of a box."""

    name: str
    positions: np.ndarray
    model: Callable[[], Scatterers]  # a solvent's layer is made only when its turn comes
    options: ScatterOptions
    sort: str = ATOMS  # for `refuse_for`


def structures_of(options: FitOptions, **others: Any) -> list[Structure]:
    """For a G(r): every chosen frame. `others` are options of `scatter` that were not given."""
    found = []
    for name, own in _models(options, **others):
        found += _each_frame(name, atoms_of(own, whole_crystals=True), own)
    return found


def candidates_of(options: FitOptions, threads: int) -> list[Candidate]:
    found = []
    for name, own in _models(options):
        if is_table(own):
            whole, sort = tabled_model(own, threads), POINTS
        else:
            frames, simulation = read_atoms(own, in_vacuum=True)
            if frames[0].box is None or own.solvent == "water":
                frames = simulation.frames() if simulation else frames
                for one, atoms, _ in _each_frame(name, frames, own):
                    model = partial(model_of, [atoms], own)
                    found.append(Candidate(one, atoms.positions, model, own))
                continue
            whole = simulation.model() if simulation else atomic_model(frames)
            sort = PERIODIC
        positions = whole.point_sets[0].positions
        found.append(Candidate(name, positions, partial(replace, whole), own, sort))
    if len(sorts := {one.sort for one in found}) > 1:
        raise InputError("the models must all be particles of atoms, all periodic, or all tables")
    options.refuse_for(sorts.pop())
    return found


def _models(options: FitOptions, **others: Any) -> Iterator[tuple[str, ScatterOptions]]:
    for number, model in enumerate(options.model, 1):
        own = options.to_scatter(model, **others)
        if earlier_result(own.model, "scatter"):
            raise InputError("a model to fit is a structure or a table, and not a result")
        yield str(model if isinstance(model, Path) else number), own


def _each_frame(name: str, frames: Sequence[Atoms], options: ScatterOptions) -> list[Structure]:
    return [
        Structure(f"{name}:{k + 1}" if len(frames) > 1 else name, frame, options)
        for k, frame in zip(chosen_frames(options.frames, sys.maxsize), frames, strict=False)
    ]


def ranking(names: Sequence[str], alone: Sequence[Solution], columns: dict[str, Any]) -> Quantities:
    """From the least of the first column up, with each structure's own parameters."""
    for name, count in Counter(one.name for own in alone for one, _ in own.at_bounds).items():
        warn(f"{name} ended at a bound for {count:,} of the {len(alone):,} structures, each alone")
    for name in dict.fromkeys(one.name for solution in alone for one in solution.free):
        columns[name] = [solution.values.get(name, math.nan) for solution in alone]
    order = np.argsort(next(iter(columns.values())), kind="stable")
    return {
        f"ranking/{name}": (np.array(values)[order], "Å" * (name == "radius_of_gyration"))
        for name, values in ({"names": names} | columns).items()
    }


def with_solvent(options: FitOptions) -> FitOptions:
    """A protein or nucleic acid is in water, unless they say otherwise."""
    if "solvent" in options.model_fields_set or options.radiation == "none":
        return options
    wet = options.model_copy(update={"solvent": "water"})
    as_written = {"frames": "1", "waters": "keep", "deuterate": None}
    for own in map(wet.to_scatter, options.model):
        if not (is_table(own) or earlier_result(own.model, "scatter")):
            with noting(quiet=True):  # it is read again
                (first,) = atoms_of(own.model_copy(update=as_written))
            if checks.polymer_share(first):
                return wet
    return options
