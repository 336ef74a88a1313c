"""The `rdf` job: from a trajectory to every partial g(r), with coordination numbers and errors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from distpairs.base.errors import InputError
from distpairs.base.units import require_one_length
from distpairs.engine.coordinator import Coordinator
from distpairs.engine.frames import Frames, FrameSums
from distpairs.io.elements import VIRTUAL
from distpairs.io.topologies import Topology
from distpairs.io.trajectories import open_trajectory
from distpairs.jobs.result import Result
from distpairs.jobs.trajectories import Selection
from distpairs.liquids import checks
from distpairs.liquids.centres import Centres
from distpairs.liquids.exclusions import Exclusions
from distpairs.liquids.options import RdfOptions
from distpairs.liquids.snapshots import LiquidSnapshots, Space
from distpairs.pairs.bins import Bins
from distpairs.pairs.box import volume
from distpairs.pairs.index import Index
from distpairs.pairs.points import index_labels
from distpairs.pairs.query import Product, Query, RowRule

UNITS = {"edges": "Å", "r": "Å", "counts": "pairs"}


@dataclass(frozen=True)
class _Request:
    frames: Frames
    source: LiquidSnapshots
    selections: list[Selection]
    excluded: np.ndarray  # pairs in a frame, as [a, b]

    def pairs_among(self, populations: Sequence[np.ndarray]) -> np.ndarray:
        """Those of a frame that may be in a bin, as [a, b]. Within one set, a <= b."""
        pairs = np.outer(first := populations[0], populations[-1])
        if len(populations) == 1:
            pairs = np.triu(pairs, 1) + np.diag(first * (first - 1) // 2)
        return pairs - self.excluded

    @property
    def pairs(self) -> np.ndarray:
        return self.pairs_among([selection.populations for selection in self.selections])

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
    checks.require_cell(trajectory, topology)
    if options.plane is None:
        checks.require_depth(topology)
    chosen = _chosen(options, topology, len(trajectory))
    centres: list[Centres] = []
    if options.centres:
        groups = topology.residues() if options.centres == "residue" else topology.molecules()
        centres = [Centres.of(topology, groups, rows) for rows in chosen]
        selections = [_of_centres(one, options, topology) for one in centres]
    else:
        selections = _of_atoms(chosen, options, topology)
    exclusions = Exclusions.of(options.exclude, options.bonds_apart, topology, selections)
    if exclusions and options.precision != "exact":
        raise InputError("exclusions, and selections that overlap, need precision exact")
    if exclusions and topology.is_roster:
        raise InputError(f"atoms come and go in {topology.name}, so no two selections may overlap")

    first = topology.positions, topology.box
    space = Space.of(trajectory.periodic, options.plane, bins.edges[-1], *first)
    source = LiquidSnapshots(trajectory, selections, True, space, centres, not topology.is_roster)
    product = Product(0, 1) if len(selections) > 1 else Product(0)
    query = Query(Index([]), [product], bins, RowRule.BY_LABEL, options.precision)
    with trajectory.naming(0):
        index = source.index(*first)
    query = Frames(query, source).query_of(0, index)
    frames = Frames(query, source, min(options.blocks, len(source)), exclusions)
    shape = query.table_shapes["pairs"]
    request = _Request(
        frames,
        source,
        selections,
        exclusions.pairs(selections) if exclusions else np.zeros(shape, int),
    )
    if not request.pairs.any():
        raise InputError(
            "the selected atoms make no pair" + " that is not excluded" * bool(exclusions)
        )
    return request


def _chosen(options: RdfOptions, topology: Topology, frames: int) -> list[np.ndarray]:
    """The atoms of each selection. Two that have the same are one."""
    chosen = [topology.followed(options.select, frames)]
    if options.other_select is not None:
        other = topology.followed(options.other_select, frames, "other_select")
        chosen += [other] * (not np.array_equal(other, chosen[0]))
    return chosen


def _of_centres(centres: Centres, options: RdfOptions, topology: Topology) -> Selection:
    """A centre goes by its group's first atom, so that it never pairs with its own group's."""
    if options.labels is not None or options.by != "element":
        return _of_atoms([centres.firsts], options, topology)[0]
    names = centres.names(topology, options.centres == "molecule")
    return Selection(centres.firsts, *index_labels(names))


def _of_atoms(chosen: list[np.ndarray], options: RdfOptions, topology: Topology) -> list[Selection]:
    if options.labels is not None:
        if topology.is_roster:
            raise InputError(f"atoms come and go in {topology.name}, so label them by type")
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


class _Census(NamedTuple):
    """Of frames whose atoms come and go. Each has the blocks' sums over their frames."""

    populations: list[np.ndarray]  # [block, label], for each selection
    pairs: np.ndarray  # [block, a, b]
    pairs_by_volume: np.ndarray

    @classmethod
    def of(cls, request: _Request) -> Self:
        frames = request.frames
        populations = [np.zeros((frames.blocks, len(one.names))) for one in request.selections]
        pairs, by_volume = np.zeros((2, frames.blocks, *request.excluded.shape))
        with request.source.reader() as read:
            for block, part in frames.parts(range(len(frames.source))):
                for index in map(read, part):
                    own = [np.bincount(s.labels, minlength=s.label_count) for s in index.sets]  # type: ignore[arg-type]
                    for sums, one in zip(populations, own, strict=True):
                        sums[block] += one
                    pairs[block] += (among := request.pairs_among(own))
                    by_volume[block] += among / volume(index.boxes[0]) * request.source.space.excess
        return cls(populations, pairs, by_volume)


def _result(request: _Request, sums: FrameSums, nearer: FrameSums | None = None) -> Result:
    edges, selections, space = (
        request.frames.query.bins.edges,
        request.selections,
        request.source.space,
    )
    by_block = np.array([tables["pairs"]["count"] for tables in sums.tables])
    seen = np.array([request.ordered(counts) for counts in by_block])
    shells, inverse_volumes = space.shells(edges), sums.inverse_volumes * space.excess
    within, frames = seen.cumsum(axis=-1), int(sums.frames.sum())
    if nearer:
        within += [request.ordered(tables["pairs"]["count"]) for tables in nearer.tables]
    if request.source.alike:
        pairs, populations = request.pairs, [selection.populations for selection in selections]
        both = request.ordered(pairs)
        ideal = np.where(both > 0, both, np.nan)[..., None] * shells  # in a unit of volume
        estimates = {
            "g": _ratio(seen / ideal, inverse_volumes),
            "g_total": _ratio(seen.sum(axis=(1, 2)) / (both.sum() * shells), inverse_volumes),
            "coordination": _ratio(within / populations[0][:, None, None], sums.frames),
        }
    else:
        census = _Census.of(request)
        pairs, *populations = (
            own.sum(axis=0) / frames for own in [census.pairs, *census.populations]
        )
        ideal = (
            np.array([request.ordered(own) for own in census.pairs_by_volume])[..., None] * shells
        )
        estimates = {
            "g": _ratio(seen, ideal),
            "g_total": _ratio(seen.sum(axis=(1, 2)), ideal.sum(axis=(1, 2))),
            "coordination": _ratio(within, census.populations[0][..., None, None]),
        }
    datasets = {
        "edges": edges,
        "r": (edges[1:] + edges[:-1]) / 2,
        "counts": by_block.sum(axis=0),
        "pairs": pairs,
    }
    for prefix, selection, atoms in zip(["", "other_"], selections, populations, strict=False):
        datasets |= {f"{prefix}labels": selection.names, f"{prefix}atoms": atoms}
    for name, (value, error) in estimates.items():
        datasets |= {name: value, f"{name}_error": error}
    datasets |= {
        "blocks/counts": by_block,
        "blocks/frames": sums.frames,
        "blocks/inverse_volumes": inverse_volumes,
    }
    is_flat = space.normal is not None
    attributes = {
        "frames": frames,
        "area" if is_flat else "volume": float(sums.volumes.sum() / frames / space.excess),
        "excluded_pairs": int(request.excluded.sum()),
    }
    units = UNITS | {"blocks/inverse_volumes": "1/Å²" if is_flat else "1/Å³"}
    return Result("rdf", datasets, units, attributes)


def _ratio(sums: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Σ sums / Σ weights over the blocks, and its standard error, which one block leaves NaN."""
    total, blocks = weights.sum(axis=0), np.count_nonzero(weights, axis=0)
    with np.errstate(invalid="ignore", divide="ignore"):  # a label may be absent from a block
        mean = sums.sum(axis=0) / total
        each = (w * (own / w - mean) ** 2 for own, w in zip(sums, weights, strict=True))
        squares = sum(np.where(w, own, 0) for own, w in zip(each, weights, strict=True))
        return mean, np.sqrt(squares / (total * np.where(blocks > 1, blocks - 1, np.nan)))
