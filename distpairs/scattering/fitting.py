"""The `fit` job: change shapes until their curve matches a measured one, by least squares."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy.optimize import least_squares

from distpairs.base.errors import InputError, warn
from distpairs.engine.coordinator import Coordinator
from distpairs.jobs.context import Context
from distpairs.jobs.result import Result
from distpairs.pairs.query import Query
from distpairs.scattering.job import result_of
from distpairs.scattering.measured import Measured, measured_curve, read_curve
from distpairs.scattering.options import FitOptions
from distpairs.scattering.prediction import Parameter, Prediction, Values, parameters_of

FIRST_POINTS, MOST_POINTS = 4_000, 64_000
# Points are added until their noise is these shares of the data's σ and of each uncertainty.
NOISE_IN_DATA, NOISE_IN_PARAMETERS = 0.7, 0.4
POOR_FIT = 10  # reduced χ²

MAX_STEPS = 60


@dataclass(frozen=True)
class Solution:
    values: dict[str, float]  # of every parameter
    model: np.ndarray
    converged: bool
    covariance: np.ndarray  # of the free parameters; infinite where the data do not settle one
    sampling_noise: np.ndarray  # of the model at each q
    sampling_errors: np.ndarray  # what that noise does to each free parameter


def compute(options: FitOptions, context: Context) -> Result:
    pool = context.pool
    parameters = parameters_of(options)
    with pool.record.phase("read"):
        data = _chosen_rows(options)
    if guessed := np.isnan(data.sigma).all():
        warn("the curve has no σ: it is taken as 1% of I, and the misfit scales the uncertainties")
        size = np.abs(data.intensity)
        data = replace(data, sigma=0.01 * np.maximum(size, 1e-9 * size.max() or 1))
    freedom = len(data.q) - sum(one.free for one in parameters.values())
    if freedom < 1:
        raise InputError(f"{len(data.q)} rows are too few for {len(data.q) - freedom} parameters")

    points = options.points or FIRST_POINTS
    while True:
        predict = Prediction(pool, options, parameters, data, points)
        solution = _solve(predict, data, parameters)
        excess = _excess_noise(solution, data)
        if options.points or points == MOST_POINTS or excess <= 1:
            break
        points = min(int(points * np.clip(1.2 * excess, 2, 4)), MOST_POINTS)
        for name, value in solution.values.items():
            parameters[name].value = value

    residuals = (data.intensity - solution.model) / data.sigma
    chi_squared = float(residuals @ residuals / freedom)
    if guessed:
        solution = replace(solution, covariance=solution.covariance * chi_squared)
    elif chi_squared > POOR_FIT:
        warn(
            f"reduced χ² is {chi_squared:.3g}: the model does not describe the data, so the "
            "uncertainties mean little. Try another start, shape or range of q"
        )
    _warn_if_unreliable(solution, data, parameters, predict.points)
    attributes = {"reduced_chi_squared": chi_squared, "converged": solution.converged}
    attributes |= {"points": predict.points, "bin_width": predict.width}
    return _result(solution, data, parameters, attributes)


def queries(options: FitOptions, pool: Coordinator) -> list[Query]:
    """Of the first step. Only their counts tell how many steps, and points, must follow."""
    parameters, points = parameters_of(options), options.points or FIRST_POINTS
    return Prediction(pool, options, parameters, _chosen_rows(options), points).first_queries()


def _chosen_rows(options: FitOptions) -> Measured:
    if isinstance(options.curve, Path):
        data = read_curve(options.curve, options.q_unit, options.entry)
    else:
        data = measured_curve(list(options.curve), options.q_unit or "")
    low, high = options.q_range or (0, np.inf)
    if not (inside := (low <= data.q) & (data.q <= high)).any():
        raise InputError(f"q_range holds no rows: q is {data.q.min():g} to {data.q.max():g} 1/Å")
    data = data.rows(inside)
    if not np.nan_to_num(data.sigma).any():
        data = replace(data, sigma=np.full(len(data.q), np.nan))
    usable = np.isfinite(data.intensity) & ((data.sigma > 0) | np.isnan(data.sigma).all())
    if not usable.all():
        at = ", ".join(f"{q:g}" for q in data.q[~usable][:5])
        warn(f"left out {(~usable).sum()} rows with no I, or no σ above 0, such as at q = {at}")
    data = data.rows(usable)
    if data.slit.any():
        warn("the curve was measured with a slit, and that smearing is not applied")
    return replace(data, dq=0 * data.dq) if options.smearing == "none" else data


def _excess_noise(solution: Solution, data: Measured) -> float:
    in_data = solution.sampling_noise / data.sigma / NOISE_IN_DATA
    in_parameters = solution.sampling_errors / np.sqrt(np.diag(solution.covariance))
    return float(max(in_data.max(), in_parameters.max(initial=0) / NOISE_IN_PARAMETERS))


def _warn_if_unreliable(
    solution: Solution, data: Measured, parameters: Mapping[str, Parameter], points: int
) -> None:
    if not solution.converged:
        warn(f"the fit did not settle in {MAX_STEPS} steps: start nearer, or vary less")
    if (noise := (solution.sampling_noise / data.sigma).max()) > 1:
        warn(
            f"the sampling noise of {points:,} points is up to {noise:.2g} times the data's σ: "
            f"try --points {1.5 * noise * points:.0f}"
        )
    free = [one for one in parameters.values() if one.free]
    errors = np.sqrt(np.diag(solution.covariance))
    if loose := [one.name for one, error in zip(free, errors, strict=True) if np.isinf(error)]:
        warn(f"the data do not settle {', '.join(loose)}: hold one of them fixed")
    for one, error, shift in zip(free, errors, solution.sampling_errors, strict=True):
        if shift > error:
            warn(f"the points' noise moves {one.name} by about {shift:.1g}, over its uncertainty")
        value = solution.values[one.name]
        if min(value - one.low, one.high - value) < 0.01 * error < np.inf:
            warn(f"{one.name} ended at its bound, {value:.4g}, so its uncertainty means little")


def _result(
    solution: Solution, data: Measured, parameters: Mapping[str, Parameter], attributes: dict
) -> Result:
    free = [one for one in parameters.values() if one.free]
    quantities = {
        "q": (data.q, "1/Å"),
        "intensity": (data.intensity, ""),
        "sigma": (data.sigma, ""),
        "dq": (data.dq, "1/Å"),
        "model": (solution.model, ""),
        "residuals": ((data.intensity - solution.model) / data.sigma, ""),
        "sampling_noise": (solution.sampling_noise, ""),
        "parameters/names": (np.array([one.name for one in free], str), ""),
        "parameters/units": (np.array([one.unit for one in free], str), ""),
        "parameters/values": (np.array([solution.values[one.name] for one in free]), ""),
        "parameters/uncertainties": (np.sqrt(np.diag(solution.covariance)), ""),
        "parameters/sampling_errors": (solution.sampling_errors, ""),
        "parameters/covariance": (solution.covariance, ""),
    }
    return result_of("fit", quantities, attributes)


def _solve(predict: Prediction, data: Measured, parameters: Mapping[str, Parameter]) -> Solution:
    start = _linear_start(predict, data, parameters)
    free = [one for one in parameters.values() if one.free]
    # A scale may be 1e-12 and a radius 1e3, so the solver sees each in units of its own size.
    usual = {"background": float(np.median(data.sigma)), "spread": 0.1, "scale": start["scale"]}
    contrast = max(abs(value) for name, value in start.items() if name.endswith(".contrast"))
    units = np.array([predict.step(one) or usual.get(one.name, contrast) for one in free])
    steps = [1.0 if one.unit else 1e-2 for one in free]
    low, high = np.array([(one.low, one.high) for one in free]).reshape(-1, 2).T / units

    def values_at(x: np.ndarray) -> Values:
        return start | {one.name: float(v) for one, v in zip(free, x * units, strict=True)}

    def residuals(x: np.ndarray) -> np.ndarray:
        return (predict(values_at(x)) - data.intensity) / data.sigma

    def jacobian(x: np.ndarray) -> np.ndarray:
        columns = []
        for k, step in enumerate(np.diag(steps)):
            below, above = np.maximum(x - step, low), np.minimum(x + step, high)
            columns.append((residuals(above) - residuals(below)) / (above - below)[k])
        return np.transpose(columns)

    x = np.array([start[one.name] for one in free]) / units
    slopes, converged = np.empty((len(data.q), 0)), True
    if free:
        found = least_squares(
            residuals, x, jacobian, (low, high), x_scale="jac", ftol=1e-5, max_nfev=MAX_STEPS
        )
        x, slopes, converged = found.x, found.jac / units, found.success
    values, covariance = dict(values_at(x)), _covariance(slopes)
    deviations = predict.sample_deviations(values)
    shifts = np.nan_to_num(covariance, posinf=0) @ slopes.T @ (deviations / data.sigma).T
    noise, errors = np.linalg.norm(deviations, axis=0), np.linalg.norm(shifts, axis=1)
    return Solution(values, predict(values), converged, covariance, noise, errors)


def _linear_start(
    predict: Prediction, data: Measured, parameters: Mapping[str, Parameter]
) -> dict[str, float]:
    """The starting values, with the best scale and background where none is given."""
    start = {name: one.value for name, one in parameters.items()}
    particle = predict(start | {"scale": 1.0, "background": 0.0})
    peak = np.abs(particle).max()
    design = np.stack([particle / peak, np.ones(len(particle))], axis=1) / data.sigma[:, None]
    height, background = np.linalg.lstsq(design, data.intensity / data.sigma)[0]
    scale = (height if height > 0 else np.abs(data.intensity).max()) / peak
    for name, value in (("scale", scale), ("background", background)):
        if np.isnan(start[name]):
            start[name] = float(np.clip(value, parameters[name].low, parameters[name].high))
    return start


def _covariance(slopes: np.ndarray) -> np.ndarray:
    """(JᵀJ)⁻¹, with an infinite variance for parameters that can stand in for each other."""
    norms = np.linalg.norm(slopes, axis=0)
    norms[norms == 0] = 1
    _, strengths, directions = np.linalg.svd(slopes / norms, full_matrices=False)
    settled = strengths > 1e-6
    spread = directions[settled] / strengths[settled, None] / norms
    covariance = spread.T @ spread
    loose = np.flatnonzero((np.abs(directions[~settled]) > 1e-3).any(axis=0))
    covariance[loose, loose] = np.inf
    return covariance
