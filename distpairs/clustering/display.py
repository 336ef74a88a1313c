"""How a result of `wtheta` or `xi` is shown."""

from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from distpairs.clustering.options import VALUES
from distpairs.jobs.result import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


TERMS = ("dd", "dr", "rd", "rr")


def summary(result: Result) -> dict[str, str]:
    edges, attributes = result["edges"], result.attributes
    sizes = [attributes[name] for name in ("data_rows", "other_rows") if name in attributes]
    lines = {"points": " × ".join(f"{size:,}" for size in sizes), "randoms": "none: a periodic box"}
    if sets := attributes["random_sets"]:
        lines["randoms"] = f"{attributes['randoms_rows']:,}" + f" in {sets:,} sets" * (sets > 1)
    if "slices" in result:
        lines |= {name: f"{n:,}" for name, n in zip(_slices(result), result["points"], strict=True)}
        lines["in no slice"] = f"{sizes[0] - result['points'].sum():,}"
    span = f"from {edges[0]:g} to {edges[-1]:g} {result.units.get('edges', '')}"
    lines["bins"] = f"{len(edges) - 1:,} {span}".strip()
    lines |= {f"{t.upper()} in bins": f"{result[t].sum():,}" for t in TERMS if t in result}
    if result.job.get("reuse_rr"):
        lines["RR in bins"] += f", from {result.job['reuse_rr']}"
    lines |= {"estimator": attributes["estimator"], "errors": "Poisson only, with no jackknife"}
    if "scheme" in attributes:
        regions = len(result["jackknife/labels"])
        lines["errors"] = f"jackknife of {regions:,} regions, scheme {attributes['scheme']}"
    return lines


def table(result: Result) -> dict[str, np.ndarray]:
    edges, name = result["edges"], VALUES[result.kind]
    columns = {"lower": edges[:-1], "upper": edges[1:]}
    if "slices" in result:
        slices = result["slices"][:, None]
        columns = {"slice_lower": slices[:-1], "slice_upper": slices[1:], **columns}
    columns |= {k: result[k] for k in ("mean_separation", name, "sigma", *TERMS) if k in result}
    return {k: np.broadcast_to(values, result[name].shape).ravel() for k, values in columns.items()}


def plot(result: Result, figure: "Figure") -> None:
    if "jackknife/samples" not in result:
        return _plot_values(result, figure.subplots())
    figure.set_size_inches(10, 5.5)
    panels = figure.subplot_mosaic("AB;AC", width_ratios=(3, 2))
    _plot_values(result, panels["A"])
    _plot_correlation_matrix(result, panels["B"])
    return _plot_regions(result, panels["C"])


def _slices(result: Result) -> list[str]:
    if "slices" not in result:
        return [""]
    column = result.attributes["slice_column"]
    return [f"{lower:g} ≤ {column} < {upper:g}" for lower, upper in pairwise(result["slices"])]


def _plot_values(result: Result, axes: "Axes") -> None:
    edges = result["edges"]
    logarithmic = edges[0] > 0 and edges[-1] - edges[-2] > 2 * (edges[1] - edges[0])
    centres = np.sqrt(edges[:-1] * edges[1:]) if logarithmic else (edges[:-1] + edges[1:]) / 2
    values, sigma = np.atleast_2d(result[VALUES[result.kind]], result["sigma"])
    places = np.broadcast_to(result.datasets.get("mean_separation", centres), values.shape)
    axes.set_xscale("log" if logarithmic else "linear")
    if logarithmic:  # powers of ten overlap where the bins span few decades
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_formatter(lambda x, _: _minor_label(x, edges[-1] / edges[0]))
    errors = sigma[sigma > 0]
    if logarithmic and len(errors) and np.nanmax(np.abs(values)) > 30 * errors.min():
        # Linear within the smallest errors, so that w < 0 shows.
        axes.set_yscale("symlog", linthresh=10 ** np.ceil(np.log10(errors.min())), linscale=0.5)
    for name, x, y, error in zip(_slices(result), places, values, sigma, strict=True):
        x, label = np.where(np.isnan(x), centres, x), f" {name}".replace("$", r"\$")  # not TeX
        axes.errorbar(x, y, error, fmt="o", markersize=4, capsize=2, label=label)
    if "slices" in result:
        axes.legend()
    axes.axhline(0, color="grey", linewidth=0.5)
    if result.kind == "wtheta":
        axes.set(xlabel=f"θ ({result.units['edges']})", ylabel="w(θ)")
    else:
        axes.set(xlabel="r", ylabel="ξ(r)")


def _minor_label(x: float, span: float) -> str:
    return f"{x:g}" if span < 5 or (span < 150 and f"{x:e}"[0] in "25") else ""


def _plot_correlation_matrix(result: Result, axes: "Axes") -> None:
    from matplotlib.ticker import MaxNLocator

    sigma = np.where(result["sigma"] > 0, result["sigma"], np.nan).ravel()
    matrix = result["covariance"] / np.outer(sigma, sigma)
    image = axes.imshow(matrix, cmap="RdBu_r", vmin=-1, vmax=1, origin="lower")
    axes.set(xlabel="bin", ylabel="bin", facecolor="grey")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(5, integer=True))
    axes.figure.colorbar(image, label="correlation")


def _plot_regions(result: Result, axes: "Axes") -> None:
    x, y, z = result["jackknife/map/positions"].T.astype(float)
    regions = result["jackknife/map/regions"]
    if result.kind == "wtheta":
        x, y = _unbroken(np.degrees(np.arctan2(y, x))), np.degrees(np.arctan2(z, np.hypot(x, y)))
        axes.set(xlabel="RA (deg)", ylabel="Dec (deg)")
        axes.xaxis.set_major_formatter(lambda ra, _: f"{ra % 360:g}")
        axes.invert_xaxis()  # east is to the left
    else:
        x, y, regions = (values[np.argsort(z)] for values in (x, y, regions))
        axes.set(xlabel="x", ylabel="y")
    colours = regions * 7 % 20  # neighbours in number are often neighbours in place
    axes.scatter(x, y, 4, colours, cmap="tab20", vmin=0, vmax=20, linewidths=0, rasterized=True)
    axes.set_title(f"{len(result['jackknife/labels']):,} regions", fontsize="medium")


def _unbroken(ra: np.ndarray) -> np.ndarray:
    """RA with its jump of 360° moved into the widest gap, so that a field stays in one piece."""
    ordered = np.sort(ra)
    last = ordered[np.diff(ordered, append=ordered[0] + 360).argmax()]
    return np.where(ra > last, ra - 360, ra)
