"""Counts a model's distances, in the widest bins that reach the accuracy: those count faster."""

from functools import reduce
from itertools import combinations, zip_longest
from typing import Any

import numpy as np

from distpairs.base.errors import InputError
from distpairs.engine.coordinator import Coordinator
from distpairs.pairs.bins import MAX_BINS, Bins
from distpairs.pairs.channels import Table
from distpairs.pairs.index import Index
from distpairs.pairs.points import PointSet
from distpairs.pairs.query import Precision, Product, Query, Rows
from distpairs.scattering.accuracy import first_width, round_width
from distpairs.scattering.curve import Curve
from distpairs.scattering.distances import Distances
from distpairs.scattering.factors import Factors
from distpairs.scattering.options import ScatterOptions
from distpairs.scattering.scatterers import Scatterers

MAX_CELLS = 2**27  # rows × bins on a device: 1 GB of counts

CHOSEN_CELLS = 2**24  # rows × bins at most, where the width is ours to choose
TRIAL_ATOMS = 800
LARGE = 5 * TRIAL_ATOMS  # a smaller model gains nothing from a trial


def finest_width(model: Scatterers, cells: int = MAX_CELLS) -> float:
    rows = len(model.labels) ** 2 * len({product.table for product in _products(model)})
    return model.reach / max(min(cells // rows, MAX_BINS) - 200, 100)


def count_distances(
    pool: Coordinator,
    model: Scatterers,
    width: float,
    mean_distances: bool = False,
    *,
    precision: Precision = "exact",
    r_max: float | None = None,
    resumable: bool = True,
) -> Distances:
    """`r_max` shortens the count in a periodic box. A free model is counted with no cut-off."""
    bins = _bins(model, width, r_max)
    sets, products = model.point_sets, _products(model)

    def count(sets: list[PointSet], box: np.ndarray | None, resumable: bool) -> dict[str, Table]:
        also = ("offset",) if mean_distances else ()
        query = Query(Index(sets, box), products, bins, Rows.BY_LABEL, precision, also)
        tables = pool.count(query, resumable=resumable)
        return {
            name: {k: _unordered_rows(v) for k, v in table.items()}
            for name, table in tables.items()
        }

    particular: dict[str, Any]
    if model.kind == "shapes":
        tables = count(sets, None, resumable)
        total = reduce(_add, tables.values())
        particular = _of_samples(model, tables)
    else:
        frames = zip_longest(sets, model.boxes)
        resumable = resumable and len(sets) == 1
        total = reduce(_add, (count([frame], box, resumable)["pairs"] for frame, box in frames))
        particular = _of_frames(model)

    names, amounts = zip(*model.labels, strict=True)
    moved = {"exact": 0.0, "single": 2.0**-20 * bins.edges[-1]}.get(precision, 3**0.5 * width)
    return Distances(
        kind=model.kind,
        contrasts=model.contrasts,
        width=width,
        names=np.array(names),
        amounts=np.array(amounts),
        slack=moved + 2.0**-20 * width,  # kernels sum offsets in steps of 2⁻²² of a bin
        counts=total["count"],
        weighted=total.get("weight"),
        offsets=total["offset"] * np.diff(bins.edges) if mean_distances else None,
        **particular,
    )


def _bins(model: Scatterers, width: float, r_max: float | None) -> Bins:
    if width < finest_width(model):
        raise InputError(
            f"bins of {width:g} Å are too many for a model {model.reach:.4g} Å across with "
            f"{len(model.labels)} labels: the finest are {finest_width(model):.2g} Å"
        )
    if not model.boxes:  # with room for the opt-in precisions to move a pair outwards
        return Bins(np.arange(int(model.reach * (1 + 1e-5) / width) + 3) * width)
    last = min(model.reach, r_max or model.reach)
    if width > last:
        raise InputError(f"bins of {width:g} Å are wider than the longest distance, {last:g} Å")
    return Bins(np.minimum(np.arange(int(last / width * (1 + 1e-12)) + 1) * width, last))


def _products(model: Scatterers) -> list[Product]:
    if model.kind == "atoms":
        return [Product(0)]
    samples = range(len(model.clouds))
    across = [Product(a, b, f"{a} {b}") for a, b in combinations(samples, 2)]
    return across + [Product(a, table="within") for a in samples if model.independent_points]


def _unordered_rows(table: np.ndarray) -> np.ndarray:
    """[a, b, bin] as [row, bin], with a ≤ b."""
    pairs = zip(*np.triu_indices(len(table)), strict=True)
    return np.array([table[a, a] if a == b else table[a, b] + table[b, a] for a, b in pairs])


def _add(one: Table, other: Table) -> Table:
    return {channel: one[channel] + other[channel] for channel in one}


def _of_samples(model: Scatterers, tables: dict[str, Table]) -> dict[str, Any]:
    samples = len(model.clouds)
    sums = {name: t.get("weight", t["count"]) for name, t in tables.items()}
    by_sample = [
        sum(table for name, table in sums.items() if str(sample) in name.split())
        for sample in range(samples)
    ]
    return {
        "populations": _label_sums(model, 1).sum(axis=0),
        "squared_populations": np.zeros(len(model.labels)),  # a density has no self term
        "normalisation": 1.0 if model.independent_points else samples / (samples - 1),
        "by_sample": np.array(by_sample),
    }


def _of_frames(model: Scatterers) -> dict[str, Any]:
    populations, squares = _label_sums(model, 1), _label_sums(model, 2)
    fields = {
        "populations": populations.mean(axis=0),
        "squared_populations": squares.mean(axis=0),
        "normalisation": 1 / len(model.clouds),
    }
    if model.boxes:
        a, b = np.triu_indices(len(model.labels))
        pairs = populations[:, a] * populations[:, b]
        pairs = np.where(a == b, (pairs - squares[:, a]) / 2, pairs)
        volumes = np.prod(model.boxes, axis=1)
        fields |= {"pair_densities": (1 / volumes) @ pairs, "volume": float(volumes.mean())}
    return fields


def _label_sums(model: Scatterers, power: int) -> np.ndarray:
    """Σ weightᵖ as [cloud, label]."""
    sums = np.zeros((len(model.clouds), len(model.labels)))
    for row, cloud in zip(sums, model.clouds, strict=True):
        for group in cloud:
            label = model.label_of(group)
            row[label] += len(group.positions) * (group.amount / model.labels[label][1]) ** power
    return sums


def accurate_curve(
    pool: Coordinator, model: Scatterers, factors: Factors, q: np.ndarray, options: ScatterOptions
) -> Curve:
    """Count again, more finely, while the estimated error of an atomic curve is too large."""
    of_atoms, finest = model.kind == "atoms", finest_width(model, CHOSEN_CELLS)
    mean = of_atoms if options.bin_distance == "auto" else options.bin_distance == "mean"

    def counted(width: float) -> Curve:
        distances = count_distances(
            pool, model, width, mean, precision=options.precision, r_max=options.r_max
        )
        return Curve(distances, factors, q)

    if options.bin_width:
        return counted(options.bin_width)
    usual = width = first_width(options.accuracy, q.max(), model.reach, model.kind)
    # u16 moves the atoms themselves by part of a bin, which no histogram shows.
    if of_atoms and mean and options.precision != "u16" and len(model.point_sets[0]) >= LARGE:
        width = _tried_width(pool, model, factors, q, options.accuracy, usual)
    while True:
        curve = counted(max(width, finest))
        if not of_atoms or width <= finest:
            return curve
        with pool.record.phase("transform"):
            if curve.relative_error <= options.accuracy:
                return curve
        shrink = (options.accuracy / curve.relative_error) ** (0.5 if mean else 1)
        width = min(round_width(0.8 * shrink * width), usual)


def _tried_width(
    pool: Coordinator,
    model: Scatterers,
    factors: Factors,
    q: np.ndarray,
    accuracy: float,
    usual: float,
) -> float:
    """Peaks much sharper or much wider than a bin allow wider bins. A piece of the model tells."""
    wider = {first_width(times**2 * accuracy, q.max(), model.reach, "atoms") for times in (10, 4)}
    if wider == {usual}:
        return usual
    piece = model.piece(TRIAL_ATOMS)
    for width in sorted(wider - {usual}, reverse=True):
        distances = count_distances(pool, piece, width, True, resumable=False)
        with pool.record.phase("transform"):
            # The whole has deeper minima than the piece.
            if Curve(distances, factors, q).relative_error <= accuracy / 4:
                return width
    return usual
