"""How a result of `fit` is shown."""

import math
from typing import TYPE_CHECKING

import numpy as np

from distpairs.jobs.result import Result

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def summary(result: Result) -> dict[str, str]:
    q, about = result["q"], result.attributes
    smeared = "smeared by dq" if result["dq"].any() else "not smeared"
    noise = (result["sampling_noise"] / result["sigma"]).max()
    lines = {
        "data": f"{len(q):,} rows from {q.min():g} to {q.max():g} 1/Å, {smeared}",
        "model": f"{about['points']:,} pseudo-electrons, with noise up to {noise:.2g} σ",
    }
    columns = (result[f"parameters/{key}"] for key in ("names", "values", "uncertainties", "units"))
    for name, value, error, unit in zip(*columns, strict=True):
        lines[str(name)] = f"{_with_error(value, error)} {unit}".strip()
    return lines | {"reduced χ²": f"{about['reduced_chi_squared']:.4g}"}


def _with_error(value: float, error: float) -> str:
    """The value has digits down to the second of its error."""
    if not (value and 0 < error < math.inf):
        return f"{value:.4g} ± {error:.2g}"
    digits = math.floor(math.log10(abs(value))) - math.floor(math.log10(error)) + 2
    return f"{value:#.{max(digits, 2)}g}".rstrip(".") + f" ± {error:.2g}"


def table(result: Result) -> dict[str, np.ndarray]:
    names = ("q", "intensity", "sigma", "dq", "model", "residuals", "sampling_noise")
    return {name: result[name] for name in names}


def plot(result: Result, figure: "Figure") -> None:
    order = np.argsort(result["q"])
    q, model = result["q"][order], result["model"][order]
    curve, residuals = figure.subplots(2, sharex=True, height_ratios=[3, 1])
    intensity, sigma = result["intensity"][order], result["sigma"][order]
    curve.errorbar(q, intensity, sigma, fmt=".", color="grey", elinewidth=0.6, label="measured")
    label = f"fit, reduced χ² = {result.attributes['reduced_chi_squared']:.3g}"
    curve.plot(q, model, color="tab:red", label=label, zorder=3)
    curve.set(xscale="log", ylabel="I")
    if (model > 0).any():
        curve.set_yscale("log")
        curve.set_ylim(bottom=model[model > 0].min() / 5)
    curve.legend()
    curve.xaxis.set_major_formatter("{x:g}")
    curve.xaxis.set_minor_formatter(lambda x, _: f"{x:g}" if f"{x:e}"[0] in "25" else "")
    residuals.axhline(0, color="tab:red", linewidth=0.8)
    residuals.plot(q, result["residuals"][order], ".", color="grey")
    residuals.set(xlabel="q (1/Å)", ylabel="(I − fit) / σ")
