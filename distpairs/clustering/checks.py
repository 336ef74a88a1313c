"""Refusals and warnings about what would ruin a correlation function."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from distpairs.base.errors import InputError, warn
from distpairs.base.host import require_memory
from distpairs.clustering.catalogues import Catalogue
from distpairs.clustering.estimates import require_estimator, statistic_of
from distpairs.clustering.options import NEEDS_COSMOLOGY, CorrelationOptions
from distpairs.clustering.pair_weights import set_bits
from distpairs.clustering.regions import nearest_centres, subsample
from distpairs.clustering.samples import Tracer
from distpairs.clustering.separations import Distances
from distpairs.clustering.sums import has_two_axes, total
from distpairs.count.api import SAME_POINTS
from distpairs.jobs.result import Result
from distpairs.mpi.team import Team
from distpairs.pairs.box import inverse_of, vectors_of

COVARIANCE_COPIES = 15  # five matrices, their image as a file, and its growth
SUMS_COPIES = 4  # counts and weighted sums, and their image as a file

PROBES = 1000
LANDMARKS = 8000
TOO_FEW = 20  # points that say nothing of a footprint
DATA_PER_CELL = 25  # so many that clustering alone seldom empties a cell
SET_PROBES, SET_CELLS = 4000, 32


def check_catalogue_options(options: CorrelationOptions, kind: str, box: np.ndarray | None) -> None:
    """Not a validator of the options, since only rank 0 is given the catalogues."""
    if not options.randoms and box is None:
        otherwise = ", or the --box of a periodic simulation" if kind == "xi" else ""
        raise InputError(f"{kind} needs --randoms{otherwise}")
    given = {name for name, value in options if value}
    randoms = {"randoms", "shifted_randoms"}
    for names, needed, what in [
        ({"other_randoms", "reuse_rr"}, {"randoms"}, "needs randoms"),
        ({"random_weights", "random_where", "join_randoms_below"}, randoms, "needs randoms"),
        (
            {"other_shifted_randoms", "shifted_weights"},
            {"shifted_randoms"},
            "needs shifted_randoms",
        ),
        ({n for n in given if n.startswith("other_")}, {"other"}, "would need a second catalogue"),
    ]:
        if names & given and not needed & given:
            raise InputError(f"{min(names & given)} {what}")
    if {"other_randoms", "shifted_randoms"} <= given and "other_shifted_randoms" not in given:
        raise InputError("a second catalogue with its own randoms needs other_shifted_randoms too")
    require_estimator(options.estimator, "shifted_randoms" in given)


def check_covariance_fits(values: int) -> None:
    require_memory(8 * COVARIANCE_COPIES * values**2, f"the covariance of {values:,} bins")


def check_sums_fit(normalisations: Mapping[str, np.ndarray], separations: Distances) -> None:
    rows = sum(normalisation[..., 0, 0].size for normalisation in normalisations.values())
    cells = len(separations.bins) * (len(separations.axis) if separations.axis else 1)
    what = f"the sums of {cells:,} bins for each of {rows // 3:,} terms and regions"
    require_memory(8 * SUMS_COPIES * rows * cells, what)


def check_bits(catalogues: Sequence[Catalogue], realizations: int, offset: int, team: Team) -> None:
    for catalogue in catalogues:
        if (bits := catalogue.bits) is not None:
            most = max(team.over_all_ranks(lambda words: set_bits(words).max(), bits))
            if most + offset > realizations:
                warn(
                    f"{catalogue.name}: a point has {most} bits set, which with an offset of "
                    f"{offset} is more than the {realizations} realizations: check "
                    "--realizations and --bitwise-offset"
                )


def check_box(catalogue: Catalogue, box: np.ndarray, must_fill: bool, team: Team) -> None:
    """Finds a box in other units than the points, which wrapping them would hide."""
    sample = subsample([catalogue.positions], PROBES, np.random.default_rng(0), team)
    fractions = np.ptp(sample @ inverse_of(box), axis=0)
    lengths = np.linalg.norm(vectors_of(box), axis=1)
    if (fractions > 1.5).any():
        effect = "they are wrapped into it"
    elif must_fill and len(sample) >= 100 and (fractions < 0.8).any():
        effect = "the empty part will show as clustering"
    else:
        return
    span, sides = (
        " × ".join(f"{length:.4g}" for length in row) for row in (fractions * lengths, lengths)
    )
    warn(f"{catalogue.name}: the points span about {span}, but the box is {sides}; {effect}")


def check_is_cartesian(catalogue: Catalogue, team: Team) -> None:
    """Finds RA, Dec and redshift in columns with no names: a thin sheet, within their ranges."""
    sample = subsample([catalogue.positions], PROBES, np.random.default_rng(0), team)
    in_range = (sample >= [-180, -90, 0]) & (sample <= [360, 90, 10])
    *across, depth = np.ptp(sample, axis=0)
    if len(sample) >= TOO_FEW and in_range.all() and 0 < 5 * depth < min(across):
        warn(
            f"the coordinates of {catalogue.name} look like RA, Dec and redshift, but are taken "
            f"as x, y and z. A survey {NEEDS_COSMOLOGY}"
        )


def check_catalogues(catalogues: Sequence[Catalogue], team: Team) -> None:
    by_role: dict[str, list[Catalogue]] = defaultdict(list)
    for catalogue in catalogues:
        by_role[catalogue.role].append(catalogue)
    randoms, other_randoms = by_role["randoms"], by_role["other_randoms"]
    for other in by_role["other"]:
        fewer, more = sorted([catalogues[0], other], key=lambda catalogue: catalogue.size)
        common = 1 if fewer.digest == more.digest else _share_in(fewer, more, team)
        if common == 1 and fewer.size == more.size:
            warn(SAME_POINTS.format(f"{fewer.name} and {more.name}"))
        elif common > 0.01:
            warn(
                f"about {common:.0%} of the points of {fewer.name} are in {more.name} too, and "
                "each of those pairs with itself"
            )
    for sets in by_role.values():
        if len(sets) > 1 and (unlike := _unlike_sets([c.positions for c in sets], team)):
            a, b = (sets[k].name for k in unlike)
            warn(
                f"{a} and {b} have different footprints, but each random set must cover the whole "
                f"survey, or the result is wrong. Join the parts of one set with a plus, as in "
                f"north.fits+south.fits, or in Python as a list within the list"
            )
    for catalogue in catalogues:
        own = {"data": randoms, "other": other_randoms or randoms}.get(catalogue.role)
        positions = [random.positions for random in own or ()]
        if own and (found := _footprint_mismatch(catalogue.positions, positions, team)):
            warn(f"{catalogue.name}: {found}; the difference will show as clustering")

    # A wildcard for the randoms may catch the data too.
    first = {c.digest: c for c in catalogues if c.role in ("data", "other") and len(randoms) > 1}
    for catalogue in [*randoms, *other_randoms]:
        if (twin := first.setdefault(catalogue.digest, catalogue)) is not catalogue:
            warn(f"{twin.name} and {catalogue.name} are the same points")
            break


def check_pairs_exist(
    normalisations: Mapping[str, np.ndarray],
    samples: Sequence[tuple[Tracer, Tracer]],
    options: CorrelationOptions,
) -> None:
    for term, normalisation in normalisations.items():
        for index in np.flatnonzero((total(normalisation) == 0).any(axis=(1, 2))).tolist():
            sample, where = samples[index][0], ""
            randoms = sum(points.size for points in sample.randoms)
            if options.slices is not None:
                lower, upper = options.slices.edges[options.slice_pairs()[index][0] :][:2]
                where = f" where {lower:g} ≤ {options.slices.column} < {upper:g}"
            raise InputError(
                f"there are no {term.upper()} pairs{where}: too few points ({sample.data.size:,} "
                f"data, {randoms:,} randoms in {len(sample.randoms)} sets), "
                "or weights that sum to 0"
            )


def check_spread(catalogues: Sequence[Catalogue], regions: int, team: Team) -> None:
    """Finds a catalogue that lies in a few regions, whose samples are then nearly all alike."""
    for role in dict.fromkeys(catalogue.role for catalogue in catalogues):
        own = [c for c in catalogues if c.role == role and regions > 1]
        if not (labels := [(c.regions, c.size) for c in own if c.regions is not None]):
            continue
        step = max(1, sum(c.size for c in own) // (PROBES * regions)) | 1
        sampled = [team.rows_at(part, np.arange(0, size, step)) for part, size in labels]
        sizes = np.bincount(np.concatenate(sampled), minlength=regions)
        shares, most = sizes / np.sum(sizes), min(regions, int(np.sum(sizes)))
        # 1 / Σ share² is the number of regions, if they are equal.
        if 1 / np.square(shares).sum() < max(most / 10, 2 * most / (most + 1)):
            warn(
                f"{own[0].name}: one of the {regions} regions holds {shares.max():.0%} of the "
                "points. They lie in too few regions for the jackknife's errors to mean anything"
            )


def check_regions(names: np.ndarray, normalisations: Mapping[str, np.ndarray]) -> None:
    term = "rr" if "rr" in normalisations else "dd"
    sizes = np.abs(normalisations[term]).sum(axis=(0, 1, 3, 4))
    # Such as those of a misspelt label, or of a -1 that stands for none.
    if len(small := names[sizes <= np.median(sizes) / 5]):
        warn(
            f"{len(small)} of the {len(names)} regions hold few or no "
            f"{'randoms' if term == 'rr' else 'points'} (the first is {small[0]}), "
            "but a jackknife takes its regions to be of about equal size"
        )


def check_invertible(values: int, samples: int, what: str = "regions") -> None:
    if samples <= values:
        warn(
            f"the covariance of {values} bins from {samples} {what} is singular: its diagonal "
            f"serves, but to invert it needs more {what} than bins, as rebin can leave"
        )


def warn_of_empty_bins(result: Result) -> None:
    name = statistic_of(result)
    undefined, findings = np.isnan(result[name]), []
    if undefined.any():
        why = "which no random pair reaches"
        if has_two_axes(result) and not result.attributes.get("skip_empty_cells"):
            why = "where a cell has no random pair; --skip-empty-cells or wider bins mend that"
        findings.append(f"{name} is NaN in {_bins(result, undefined)}, {why}")
    if "jackknife/samples" in result and (thin := np.isnan(result["sigma"]) & ~undefined).any():
        findings.append(
            f"the error is NaN in {_bins(result, thin)}, where a jackknife sample has no pairs left"
        )
    if findings:
        warn("; ".join(findings))


def _bins(result: Result, chosen: np.ndarray) -> str:
    chosen = np.array(chosen.any(axis=-2)) if "mu_edges" in result else chosen
    first = np.argwhere(chosen)[0][-1]
    span = "{:.4g} to {:.4g} ".format(*result["edges"][first : first + 2])
    span = (span + result.units.get("edges", "")).strip()
    return f"the bin from {span}" if chosen.sum() == 1 else f"{chosen.sum()} bins (first: {span})"


def _share_in(one: Catalogue, other: Catalogue, team: Team) -> float:
    """Of the points of one that the other has too, judged from a sample."""
    sample = np.unique(subsample([one.positions], PROBES, np.random.default_rng(0), team), axis=0)
    x, firsts = np.unique(sample[:, 0], return_index=True)

    def found_in(positions: np.ndarray) -> np.ndarray:
        rows = firsts[x[:-1].searchsorted(positions[:, 0])]
        return rows[(sample[rows] == positions).all(axis=1)]

    return len(np.unique(np.concatenate(team.over_all_ranks(found_in, other.positions)))) / len(x)


def _unlike_sets(sets: Sequence[np.ndarray], team: Team) -> tuple[int, int] | None:
    """Two that fill the same cells with other shares of their points than chance would."""
    rng = np.random.default_rng(0)
    cells, shares = subsample(sets, SET_CELLS, rng, team), []
    for positions in sets:
        sample = subsample([positions], SET_PROBES, rng, team)
        shares.append(np.bincount(nearest_centres(sample, cells, team), None, len(cells)))
    sizes = np.sum(shares, axis=1)
    fractions = shares / sizes[:, None]
    # Chance gives 0.4 of that root, and scatters by 0.05 of it.
    usual = sizes.argmax()
    chance = np.sqrt(len(cells) * (1 / sizes + 1 / sizes[usual]))
    beyond = np.abs(fractions - fractions[usual]).sum(axis=1) / 2 - 0.7 * chance
    return (int(usual), int(beyond.argmax())) if beyond.max() > 0.02 else None


def _footprint_mismatch(data: np.ndarray, randoms: Sequence[np.ndarray], team: Team) -> str | None:
    """How data and randoms fail to cover the same ground, in words, judged from small samples."""
    rng = np.random.default_rng(0)
    data, sample = (
        subsample([data], PROBES, rng, team),
        subsample(randoms, PROBES + LANDMARKS, rng, team),
    )
    if len(sample) < TOO_FEW:
        return None
    probes, landmarks = np.split(sample, [min(PROBES, len(sample) // 2)])

    def gaps(points: np.ndarray) -> np.ndarray:
        nearest = landmarks[nearest_centres(points, landmarks, team)]
        return np.linalg.norm(points - nearest, axis=1)

    uncovered = np.mean(gaps(data) > 1.5 * gaps(probes).max())
    if uncovered > 0.01:
        return f"about {uncovered:.0%} of the points lie outside the footprint of the randoms"
    if len(data) >= 4 * DATA_PER_CELL:
        cells = landmarks[: len(data) // DATA_PER_CELL]
        occupied = np.unique(nearest_centres(data, cells, team))
        unused = 1 - np.isin(nearest_centres(probes, cells, team), occupied).mean()
        if unused > 0.2:
            return f"about {unused:.0%} of the randoms lie outside the footprint of the points"
    return None
