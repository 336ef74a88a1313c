"""From catalogues to terms that are ready to count: on all ranks together, or on rank 0 alone."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from distpairs.clustering import checks, results
from distpairs.clustering.catalogues import Catalogue, read_catalogues
from distpairs.clustering.choices import Choices
from distpairs.clustering.cosmology import Cosmology
from distpairs.clustering.counts import Terms
from distpairs.clustering.options import BY_ROW, CATALOGUES, Arrays, CorrelationOptions
from distpairs.clustering.pair_weights import Corrections, bit_factors
from distpairs.clustering.periodic import excess_neighbours
from distpairs.clustering.regions import Regions, assign_regions
from distpairs.clustering.rows import Reader
from distpairs.clustering.samples import Tracer, samples_of
from distpairs.clustering.separations import Distances
from distpairs.clustering.sines import SinCos
from distpairs.engine.coordinator import Coordinator
from distpairs.engine.worker import Worker
from distpairs.jobs.result import Result
from distpairs.jobs.shares import all_ranks_read
from distpairs.mpi.team import Team
from distpairs.pairs.box import wrapped


@dataclass
class Setup:
    """What rank 0 settles before any catalogue is read."""

    options: CorrelationOptions
    result: Result  # which gains the attributes that describe the catalogues
    separations: Distances
    cosmology: Cosmology | None
    sin_cos: SinCos
    upweights: dict[str, np.ndarray]
    centres: np.ndarray | None  # of an earlier run's regions
    as_version_1: bool  # whose checkpoint needs the same regions again


@dataclass
class Prepared:
    samples: list[tuple[Tracer, Tracer]]
    terms: Terms
    regions: Regions | None
    hashes: dict[str, str]
    excess: np.ndarray | None  # of each sample, for the jackknife of a box without randoms


def prepare(setup: Setup, coordinator: Coordinator, alone: bool) -> Prepared:
    options, roster = setup.options, coordinator.roster
    if roster.size > 1 and options.scattered:
        bare = options.model_copy(update=dict.fromkeys(_own_rows(options)))
        return roster.all_take(_prepare, replace(setup, options=bare))
    tables = [t for sets in Choices(options).sources.values() for parts in sets for t in parts]
    with_arrays = any(isinstance(value, Arrays) for _, value in options)
    if not (alone or with_arrays) and all_ranks_read(tables, roster):
        return roster.all_take(_prepare, setup)
    with Team(coordinator.threads) as team:
        return _prepare(roster.worker, team, setup)


def _own_rows(options: CorrelationOptions) -> dict[str, Any]:
    return {name: value for name, value in options if name in CATALOGUES + BY_ROW}


def _prepare(worker: Worker, team: Team, setup: Setup) -> Prepared:
    options, result, separations = setup.options, setup.result, setup.separations
    box, phase = separations.box, worker.record.phase
    if options.scattered and team.world.size > 1:
        options = options.model_copy(update=_own_rows(worker.given))
    with team.world.warning_once():
        with phase("read"):
            choices = Choices(options)
            reader = Reader(options, choices, setup.cosmology, setup.sin_cos, team)
            catalogues = read_catalogues(reader, choices, team)
            if box is not None:  # regions and footprints are those of the images in the box
                for catalogue in catalogues:
                    checks.check_box(catalogue, box, not options.randoms, team)
                    _wrap(catalogue.positions, box, team)
            checks.check_catalogues(catalogues, team)
            if result.kind == "xi" and box is None and "on_sky" not in result.attributes:
                checks.check_is_cartesian(catalogues[0], team)
        with phase("regions"):
            regions = assign_regions(
                catalogues, options, setup.centres, box, setup.as_version_1, team
            )
            count = 1 if regions is None else len(regions.names)
            checks.check_spread(catalogues, count, team)
        with phase("prepare"):
            hashes = results.rr_hashes(result, catalogues, separations, count, options, team)
            result.attributes |= {f"hash_{name}": value for name, value in hashes.items()}
            result.attributes |= results.rows_read(catalogues)
            by_bits = _bit_factors(result, catalogues, options, team)
            corrections = Corrections(by_bits, setup.upweights, result.attributes.get("theta_cut"))
            samples = samples_of(catalogues, options, count, team)
            terms = Terms(samples, separations, corrections, options, team)
    excess = None
    if box is not None and regions and not options.randoms:
        with phase("expect"):
            cells = regions.centres, separations.edges, separations.axis, box
            sets = [[terms.singly_weighted(tracer.data) for tracer in pair] for pair in samples]
            excess = np.array([excess_neighbours(a, b, *cells, team) for a, b in sets])
    worker.shares = terms.sets
    return Prepared(samples, terms, regions, hashes, excess)


def _bit_factors(
    result: Result, catalogues: Sequence[Catalogue], options: CorrelationOptions, team: Team
) -> np.ndarray | None:
    if (bits := catalogues[0].bits) is None:
        return None
    realizations = options.realizations or catalogues[0].bit_count + options.bitwise_offset
    checks.check_bits(catalogues, realizations, options.bitwise_offset, team)
    result.attributes["realizations"] = realizations
    return bit_factors(bits.shape[1], realizations, options.bitwise_offset)


def _wrap(positions: np.ndarray, box: np.ndarray, team: Team) -> None:
    team.each_chunk(
        lambda rows: np.copyto(positions[rows], wrapped(positions[rows], box)), len(positions)
    )
