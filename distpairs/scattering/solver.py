"""Weighted least squares within bounds, and the uncertainties of its answer."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.optimize import least_squares

from distpairs.scattering.measured import Measured
from distpairs.scattering.parameters import Parameter
from distpairs.scattering.prediction import Prediction, Values

MAX_STEPS = 60


@dataclass(frozen=True)
class Solution:
    values: dict[str, float]  # of every parameter
    model: np.ndarray
    converged: bool
    covariance: np.ndarray  # of the free parameters; infinite where the data do not settle one
    sampling_noise: np.ndarray  # of the model at each q
    sampling_errors: np.ndarray  # what that noise does to each free parameter


def solve(predict: Prediction, data: Measured, parameters: Mapping[str, Parameter]) -> Solution:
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
