"""The `rdf` job: from a trajectory to every partial g(r), with coordination numbers and errors."""

from dataclasses import dataclass, replace

import numpy as np

from distpairs.base.errors import InputError
from distpairs.base.units import require_one_length
from distpairs.engine.coordinator import Coordinator
from distpairs.engine.frames import Frames, FrameSums
from distpairs.io.elements import VIRTUAL
from distpairs.io.topologies import Topology
from distpairs.io.trajectories import open_trajectory
from distpairs.jobs.result import Result
from distpairs.jobs.trajectories import Selection, Snapshots
from distpairs.liquids import checks
from distpairs.liquids.exclusions import Exclusions
from distpairs.liquids.options import RdfOptions
from distpairs.pairs.bins import Bins
from distpairs.pairs.index import Index
from distpairs.pairs.points import index_labels
from distpairs.pairs.query import Product, Query, RowRule

UNITS = {"edges": "Å", "r": "Å", "counts": "pairs", "blocks/inverse_volumes": "1/Å³"}


@dataclass(frozen=True)
class _Request:
    frames: Frames
    selections: list[Selection]
    excluded: np.ndarray  # pairs in a frame, as [a, b]

    @property
    def pairs(self) -> np.ndarray:
        """Those of a frame that may be in a bin, as [a, b]. Within one set, a <= b."""
        first, second = self.selections[0].populations, self.selections[-1].populations
        pairs = np.outer(first, second)
        if len(self.selections) == 1:
            pairs = np.triu(pairs, 1) + np.diag(first * (first - 1) // 2)
        return pairs - self.excluded

    @property
    def passes(self) -> list[Frames]:
        """A coordination number needs the pairs below the first edge too."""
        query = self.frames.query
        if not (first := query.bins.edges[0]):
            return [self.frames]
        return [self.frames, replace(self.frames, query=replace(query, bins=Bins([0, first])))]

    def ordered(self, table: np.ndarray) -> np.ndarray:
        """An [a, b, …] table, where within one set each pair is seen from both of its ends."""
        return table + table.swapaxes(0, 1) if len(self.selections) == 1 else table


def compute(options: RdfOptions, coordinator: Coordinator) -> Result:
    with coordinator.record.phase("read"):
        request = _request(options)
    return _result(request, *map(coordinator.count_frames, request.passes))


def queries(options: RdfOptions, coordinator: Coordinator) -> list[Query]:
    return [one.query for one in _request(options).passes for _ in range(len(one.source))]


def _request(options: RdfOptions) -> _Request:
    where = str(options.bins.spelling())
    bins = Bins(options.bins.values(lambda unit: require_one_length({"rdf": "Å", where: unit})))
    trajectory, topology = open_trajectory(
        options.trajectory, options.topology, options.frames, options.box
    )
    checks.require_periodic(trajectory, topology)
    selections = _selections(options, topology, len(trajectory))
    exclusions = Exclusions.of(options.exclude, options.bonds_apart, topology, selections)
    if exclusions and options.precision != "exact":
        raise InputError("exclusions, and selections that overlap, need precision exact")

    source = Snapshots(trajectory, selections, periodic=True)
    product = Product(0, 1) if len(selections) > 1 else Product(0)
    query = Query(Index([]), [product], bins, RowRule.BY_LABEL, options.precision)
    sets = [selection.points(topology.positions) for selection in selections]
    query = Frames(query, source).query_of(0, Index(sets, topology.box))
    frames = Frames(query, source, min(options.blocks, len(source)), exclusions)
    shape = query.table_shapes["pairs"]
    request = _Request(
        frames, selections, exclusions.pairs(selections) if exclusions else np.zeros(shape, int)
    )
    if not request.pairs.any():
        raise InputError(
            "the selected atoms make no pair" + " that is not excluded" * bool(exclusions)
        )
    return request


def _selections(options: RdfOptions, topology: Topology, frames: int) -> list[Selection]:
    """Two that have the same atoms are one."""
    chosen = [topology.followed(options.select, frames)]
    if options.other_select is not None:
        other = topology.followed(options.other_select, frames, "other_select")
        chosen += [other] * (not np.array_equal(other, chosen[0]))
    if options.labels is not None:
        names, numbers = index_labels(options.labels)
        if len(numbers) != len(topology.positions):
            raise InputError(
                f"there are {len(topology.positions):,} atoms, and {len(numbers):,} labels"
            )
        return [Selection.of(rows, names[numbers]) for rows in chosen]
    labels = topology.labels(options.by, *chosen)
    if options.by == "element":
        chosen = [rows[labels[rows] != VIRTUAL] for rows in chosen]
        if not all(map(len, chosen)):
            raise InputError("a selection has only virtual sites, with no element: give --by name")
        checks.require_atoms(topology, np.concatenate(chosen), labels)
    return [Selection.of(rows, labels) for rows in chosen]


def _result(request: _Request, sums: FrameSums, nearer: FrameSums | None = None) -> Result:
    edges, selections = request.frames.query.bins.edges, request.selections
    by_block = np.array([tables["pairs"]["count"] for tables in sums.tables])
    seen = np.array([request.ordered(counts) for counts in by_block])
    pairs, shells = request.ordered(request.pairs), 4 / 3 * np.pi * np.diff(edges**3)
    ideal = np.where(pairs > 0, pairs, np.nan)[..., None] * shells  # in a unit of volume
    within = seen.cumsum(axis=-1)
    if nearer:
        within += [request.ordered(tables["pairs"]["count"]) for tables in nearer.tables]
    estimates = {
        "g": _ratio(seen / ideal, sums.inverse_volumes),
        "g_total": _ratio(seen.sum(axis=(1, 2)) / (pairs.sum() * shells), sums.inverse_volumes),
        "coordination": _ratio(within / selections[0].populations[:, None, None], sums.frames),
    }
    datasets = {
        "edges": edges,
        "r": (edges[1:] + edges[:-1]) / 2,
        "counts": by_block.sum(axis=0),
        "pairs": request.pairs,
    }
    for prefix, selection in zip(["", "other_"], selections, strict=False):
        datasets |= {f"{prefix}labels": selection.names, f"{prefix}atoms": selection.populations}
    for name, (value, error) in estimates.items():
        datasets |= {name: value, f"{name}_error": error}
    datasets |= {
        "blocks/counts": by_block,
        "blocks/frames": sums.frames,
        "blocks/inverse_volumes": sums.inverse_volumes,
    }
    frames = int(sums.frames.sum())
    attributes = {
        "frames": frames,
        "volume": float(sums.volumes.sum() / frames),
        "excluded_pairs": int(request.excluded.sum()),
    }
    return Result("rdf", datasets, dict(UNITS), attributes)


def _ratio(sums: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Σ sums / Σ weights over the blocks, and its standard error, which one block leaves NaN."""
    mean = sums.sum(axis=0) / weights.sum()
    squares = sum(w * (own / w - mean) ** 2 for own, w in zip(sums, weights, strict=True))
    return mean, np.sqrt(squares / (weights.sum() * (len(weights) - 1 or np.nan)))
