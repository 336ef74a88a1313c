"""What every chain of a refinement shares: its start, its limits and its targets, all checked."""

import hashlib
import itertools
import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from distpairs.base.errors import InputError, warn
from distpairs.pairs.box import heights
from distpairs.scattering.atoms import Atoms, standard_name
from distpairs.scattering.factors import parse_species
from distpairs.scattering.models import atoms_of, earlier_result
from distpairs.scattering.options import ScatterOptions
from distpairs.scattering.refine.options import RefineOptions
from distpairs.scattering.refine.targets import (
    Target,
    counted_edges,
    ideal_counts,
    read_rows,
    target_of,
)

SWAP_SHARE = 0.1
LONGEST_SIDE = 1_000_000  # Å


@dataclass(frozen=True)
class Problem:
    start: Atoms
    box: np.ndarray
    names: np.ndarray  # of the species, sorted
    labels: np.ndarray  # each atom's place among them
    closest: np.ndarray  # [a, b]
    edges: np.ndarray
    targets: list[Target]
    moves: int
    max_shift: float
    swap_share: float
    seed: int
    identity: str  # a hash of all that decides a chain's course

    @classmethod
    def of(cls, options: RefineOptions) -> "Problem":
        start = _start(options)
        box, (names, labels) = start.box, np.unique(start.species, return_inverse=True)
        assert box is not None
        half = float(heights(box).min()) / 2
        if heights(box).max() > LONGEST_SIDE:
            raise InputError(
                f"the box is {heights(box).max():g} Å across, and {LONGEST_SIDE:,} at most"
            )
        if (options.r_max or 0) > half:
            raise InputError(f"r_max is above half the box's least height, which is {half:.6g} Å")
        if options.swaps and len(names) == 1:
            raise InputError(f"there is nothing to swap: every atom is {names[0]}")
        swaps = SWAP_SHARE * (len(names) > 1) if options.swaps is None else options.swaps
        closest = _closest(options.closest, names.tolist(), half)

        measurements = [
            read_rows(f"{kind}{number}", given, options, start)
            for kind in ("gr", "sq")
            for number, given in enumerate(getattr(options, kind), 1)
        ]
        if not options.closest and not any(one.is_pdf and one.x[0] <= 1 for one in measurements):
            raise InputError(
                "nothing keeps the atoms apart, as no G(r) starts within 1 Å: give --closest, or "
                "--closest 0 if they may overlap"
            )
        edges = counted_edges(measurements, options.r_max or half)
        targets = [target_of(rows, start, np.bincount(labels), edges) for rows in measurements]
        for rows in measurements:
            if rows.is_pdf and rows.x[-1] > half and not options.r_max:
                warn(f"{rows.source} is fitted only to half the box, which is {half:.6g} Å")

        numbers = options.moves, options.max_shift, swaps, options.seed
        digest = hashlib.sha256(f"refine {numbers} {names.tolist()}".encode())
        arrays = [start.positions, labels, box, closest, edges]
        for rows in measurements:
            settings = rows.settings.model_dump_json(include={"radiation", "species", "scale"})
            digest.update(f"{rows.name} {settings} {rows.settings.q_damp}".encode())
            arrays += [rows.x, rows.values, rows.sigma]
        for array in arrays:
            digest.update(array.tobytes())
        return cls(start, box, names, labels, closest, edges, targets, *numbers, digest.hexdigest())

    @cached_property
    def ideal(self) -> np.ndarray:
        return ideal_counts(np.bincount(self.labels), self.box, self.edges)

    def models(self, by_label: np.ndarray) -> list[np.ndarray]:
        excess = by_label - self.ideal
        return [target.model(excess) for target in self.targets]

    def chi_squared(self, models: list[np.ndarray]) -> float:
        fits = zip(self.targets, models, strict=True)
        return float(sum((target.residuals(model) ** 2).sum() for target, model in fits))


def _start(options: RefineOptions) -> Atoms:
    """With its box, and its species' standard names."""
    start: Any = options.start
    if start is None:
        raise InputError("start must be given; with comm, on rank 0 at least")
    if earlier_run := earlier_result(start, "refine"):
        start = Atoms(earlier_run["positions"], earlier_run["species"], box=earlier_run["box"])
    given = options.model_dump(include={"radiation", "species", "box", "cells"}, exclude_none=True)
    reading = ScatterOptions.parse(given | {"model": start, "boundary": "periodic"})
    *earlier, start = atoms_of(reading)
    if earlier:
        warn(f"{options.start} has {len(earlier) + 1:,} frames, and the last is the start")
    if len(start) < 2:
        raise InputError("the start needs at least two atoms")
    if start.occupancies is not None and (start.occupancies != 1).any():
        row = int(np.argmax(start.occupancies != 1))
        raise InputError(
            f"atom {row + 1} has the occupancy {start.occupancies[row]:g}: each must be there whole"
        )
    names, labels = np.unique(start.species, return_inverse=True)
    species = np.array([standard_name(name) for name in names.tolist()])[labels]
    return Atoms(start.positions, species, box=start.box)


def _closest(words: list[str], names: list[str], half: float) -> np.ndarray:
    """A distance with no names is for every other pair, and an element stands for its ions too."""
    spellings = [{n, one.element if (one := parse_species(n)) else n} for n in names]
    closest = np.zeros((len(names), len(names)))
    given: dict[tuple[object, ...], tuple[str, float]] = {}
    for word in sorted(words, key=lambda word: len(word.rpartition("=")[0])):
        pair, _, distance = word.replace(" ", "").lower().rpartition("=")
        named = [
            not pair or pair in (f"{a}-{b}".lower() for a, b in itertools.product(first, second))
            for first, second in itertools.product(spellings, repeat=2)
        ]
        if not any(named):
            raise InputError(f"closest: {word!r} names no pair A-B of {', '.join(names)}")
        try:
            value = float(distance)
        except ValueError:
            value = math.nan
        if not 0 <= value <= half:
            raise InputError(f"closest: {word!r} must give 0 to half the box, which is {half:g} Å")
        chosen = np.reshape(named, closest.shape)
        chosen = chosen | chosen.T
        earlier, its_value = given.setdefault((not pair, *chosen.flat), (word, value))
        if its_value != value:
            raise InputError(
                f"closest: {earlier!r} and {word!r} are for the same pairs. Name each pair once, "
                f"as in {names[0]}-{names[-1]}={value:g}"
            )
        closest[chosen] = value
    return closest
