"""From a result's sums to its correlation function, multipoles or w_p, and their covariance."""

from collections.abc import Mapping, Sequence
from typing import get_args

import numpy as np
from numpy.polynomial import Legendre

from distpairs.base.errors import InputError
from distpairs.clustering.options import VALUES, Estimator
from distpairs.clustering.periodic import with_whole_variance
from distpairs.clustering.sums import PairSums, as_stored, dropped_shares, has_two_axes, ratio
from distpairs.count.display import second_axis_of
from distpairs.jobs.result import Result

DEFAULT_MULTIPOLES = (0, 2, 4)
WITH_SHIFTED: tuple[Estimator, ...] = ("landy-szalay", "natural")

Terms = Mapping[str, np.ndarray]


def statistic_of(result: Result) -> str:
    """The dataset that `sigma` and `covariance` belong to."""
    if "mu_edges" in result:
        return "multipoles"
    return "wp" if "pi_edges" in result else VALUES[result.kind]


def choose_statistic(result: Result, orders: Sequence[int] | None, skips: bool | None) -> None:
    """Records how the second axis is summed over. None leaves a choice as it is."""
    if orders and "mu_edges" not in result:
        raise InputError("multipoles need bins of mu")
    if skips and not has_two_axes(result):
        raise InputError("skip_empty_cells needs bins of mu or of pi")
    if skips is not None:
        result.attributes["skip_empty_cells"] = skips
    if "mu_edges" in result:
        chosen = np.array(orders or result.datasets.get("multipole_orders", DEFAULT_MULTIPOLES))
        if (chosen % 2).any() and result["mu_edges"][0] >= 0:
            raise InputError("odd multipoles need signed bins of mu, such as lin:-1:1:100")
        if len(set(chosen.tolist())) < len(chosen):
            raise InputError("a multipole is named twice")
        result.datasets["multipole_orders"] = chosen


class Projection:
    """Sums over the second axis: [slice, bin, second bin] becomes [slice, order, bin]."""

    def __init__(self, result: Result) -> None:
        self._skips = result.attributes.get("skip_empty_cells", False)
        axis = second_axis_of(result)
        edges = np.array([0.0, 1]) if axis is None else axis.edges
        self._widths = np.diff(edges)
        if axis is None or axis.measure == "pi":
            self.matrix = self._widths[None] * (2 if axis and not axis.signed else 1)
        else:
            orders = result["multipole_orders"].tolist()
            integrals = [(2 * n + 1) * np.diff(Legendre.basis(n).integ()(edges)) for n in orders]
            self.matrix = np.array(integrals) / self._widths.sum()
        # Where each second bin's pairs lie in their other order: the mean of the matrix there, and
        # the share that stays in the bin.
        self.mirrored, self.staying = self.matrix, np.ones(len(self._widths))
        if edges[0] < 0:
            running = np.cumsum(np.pad(self.matrix * self._widths, [(0, 0), (1, 0)]), axis=1)
            self.mirrored = -np.diff([np.interp(-edges, edges, row) for row in running])
            self.mirrored /= self._widths
            self.staying = 2 * np.maximum(np.minimum(-edges[:-1], edges[1:]), 0) / self._widths

    def __call__(self, values: np.ndarray) -> np.ndarray:
        if self._skips:
            values = np.nan_to_num(values) * self.scales(values)
        return np.einsum("...bc,lc->...lb", values, self.matrix)

    def scales(self, values: np.ndarray) -> np.ndarray:
        """By how much each bin's cells make up for those that are skipped."""
        if not self._skips:
            return np.ones((*values.shape[:-1], 1))
        return ratio(self._widths.sum(), ~np.isnan(values) @ self._widths)[..., None]


def add_estimates(result: Result, sums: Mapping[str, PairSums]) -> None:
    """By the result's attributes `estimator` and, if it has regions, `scheme`."""
    project, statistic = Projection(result), statistic_of(result)
    whole = {term: pairs.fractions() for term, pairs in sums.items()}
    regions, dropped = sums["dd"].weighted.shape[2], {}
    if scheme := result.attributes.get("scheme"):
        for term, pairs in sums.items():
            dropped[term] = pairs.sample_fractions(dropped_shares(scheme, term, regions))

    def stored(values: np.ndarray) -> np.ndarray:
        """Of [slice, order, bin]."""
        return as_stored(result, values if statistic == "multipoles" else values[:, 0], cells=False)

    require_estimator(result.attributes["estimator"], shifted="ss" in sums)
    for estimator in WITH_SHIFTED if "ss" in sums else get_args(Estimator):
        cells = estimate(estimator, whole)
        values, at_root = project(cells), {}
        if dropped:
            samples = estimate(estimator, dropped)
            if sums["rr"].counts is None:
                samples = with_whole_variance(samples, cells, sums["dd"])
            variances, samples = (regions - 1) * samples.var(axis=0), project(samples)
            covariance = jackknife_covariance(samples)
            at_root["jackknife/samples"] = np.array([*map(stored, samples)])
        else:
            variances, covariance = _poisson_errors(result, estimator, sums, whole, project)
        found = {
            VALUES[result.kind]: as_stored(result, cells),
            statistic: stored(values),
            "sigma": stored(np.sqrt(np.maximum(np.diag(covariance), 0)).reshape(values.shape)),
            "covariance": covariance,
        }
        if statistic != VALUES[result.kind]:
            found["cell_sigma"] = as_stored(result, np.sqrt(variances))
        result.datasets |= {f"estimators/{estimator}/{key}": value for key, value in found.items()}
        if estimator == result.attributes["estimator"]:
            result.datasets |= found | at_root
    result.attributes["errors"] = "jackknife" if dropped else "poisson"


def require_estimator(estimator: Estimator, shifted: bool) -> None:
    if shifted and estimator not in WITH_SHIFTED:
        raise InputError(f"with shifted randoms, the estimator is {' or '.join(WITH_SHIFTED)}")


def estimate(estimator: Estimator, fractions: Terms) -> np.ndarray:
    """NaN in a cell that has none of the random pairs that the estimator needs."""
    dd, rr = fractions["dd"], fractions["rr"]
    dr = fractions.get("dr", fractions.get("ds", rr))
    rd, ss = fractions.get("rd", fractions.get("sd", dr)), fractions.get("ss", rr)
    match estimator:
        case "landy-szalay":
            return ratio(dd - dr - rd + ss, rr)
        case "natural":
            return ratio(dd - ss, rr)
        case "davis-peebles":
            return ratio(dd, dr) - 1
        case "hamilton":
            return ratio(dd, ratio(dr * rd, rr)) - 1


def jackknife_covariance(samples: np.ndarray) -> np.ndarray:
    """Of samples [region, …], over all their other axes as one."""
    regions = len(samples)
    deviations = (samples - samples.mean(axis=0)).reshape(regions, -1)
    return (regions - 1) / regions * (deviations.T @ deviations)


def _poisson_errors(
    result: Result,
    estimator: Estimator,
    sums: Mapping[str, PairSums],
    fractions: Terms,
    project: Projection,
) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's variance, and the projection's covariance, from the noise of the counts alone."""
    values, step, noise = estimate(estimator, fractions), 1e-7, {}
    for term, pairs in sums.items():
        if pairs.counts is not None:
            nudged = estimate(estimator, {**fractions, term: fractions[term] * (1 + step)})
            own = (nudged - values) / step * np.sqrt(pairs.variances())
            # An empty cell adds no noise, but a bin that is all empty tells nothing of its noise.
            noise[term] = np.where(np.isnan(own).all(axis=2)[..., None], np.nan, np.nan_to_num(own))

    # Of a set with itself, RD has the pairs of DR, and where both orders count, all come twice.
    variances, alike = sum(own**2 for own in noise.values()), with_themselves(result)[:, None, None]
    twice = alike & result.attributes.get("ordered", False)
    for forth, back in ("dr", "rd"), ("ds", "sd"):
        if back in noise:
            variances += 2 * noise[forth] * noise[back] * (alike & ~twice)

    matrix, (slices, bins, _) = project.matrix, values.shape
    scaled = variances * project.scales(values) ** 2
    blocks = np.einsum("sbc,lc,mc->sblm", scaled, matrix, matrix)
    repeats = np.einsum("sbc,lc,mc->sblm", scaled * twice, matrix, project.mirrored)
    blocks += (repeats + repeats.swapaxes(2, 3)) / 2
    blocks[np.isnan(project(values)).any(axis=1)] = np.nan
    covariance = np.zeros((slices, len(matrix), bins) * 2)
    s, b = np.ogrid[:slices, :bins]
    covariance[s, :, b, s, :, b] = blocks
    variances = variances * (1 + twice * project.staying)
    return np.where(np.isnan(values), np.nan, variances), covariance.reshape(
        blocks[..., 0].size, -1
    )


def slice_pairs_of(result: Result) -> np.ndarray:
    """The two slices of each entry along the first axis, [entry, 2]."""
    if "slice_pairs" in result:
        return result["slice_pairs"]
    return (
        np.arange(len(result["slices"]) - 1 if "slices" in result else 1).repeat(2).reshape(-1, 2)
    )


def with_themselves(result: Result) -> np.ndarray:
    """Which of those entries are autocorrelations."""
    first, second = slice_pairs_of(result).T
    return (first == second) & ("other_rows" not in result.attributes)
