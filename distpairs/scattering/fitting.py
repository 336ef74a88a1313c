"""The `fit` job: change shapes until their curve matches a measured one."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from distpairs.base.errors import InputError, warn
from distpairs.jobs.context import Context
from distpairs.jobs.result import Result
from distpairs.scattering.fit_options import FitOptions
from distpairs.scattering.measured import Measured, measured_curve, read_curve
from distpairs.scattering.parameters import Parameter, parameters_of
from distpairs.scattering.prediction import Prediction
from distpairs.scattering.results import result_of
from distpairs.scattering.solver import MAX_STEPS, Solution, solve

FIRST_POINTS, MOST_POINTS = 4_000, 64_000
# Points are added until their noise is these shares of the data's σ and of each uncertainty.
NOISE_IN_DATA, NOISE_IN_PARAMETERS = 0.7, 0.4
POOR_FIT = 10  # reduced χ²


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
        solution = solve(predict, data, parameters)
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
    _warn_of_doubts(solution, data, parameters, predict.points)
    attributes = {"reduced_chi_squared": chi_squared, "converged": solution.converged}
    attributes |= {"points": predict.points, "bin_width": predict.width}
    return _result(solution, data, parameters, attributes)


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
    return replace(data, dq=0 * data.dq) if options.smearing == "none" else data


def _excess_noise(solution: Solution, data: Measured) -> float:
    in_data = solution.sampling_noise / data.sigma / NOISE_IN_DATA
    in_parameters = solution.sampling_errors / np.sqrt(np.diag(solution.covariance))
    return float(max(in_data.max(), in_parameters.max(initial=0) / NOISE_IN_PARAMETERS))


def _warn_of_doubts(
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
