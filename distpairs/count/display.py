"""How a result of `count` is shown."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from distpairs.jobs.result import Result

if TYPE_CHECKING:
    from matplotlib.figure import Figure


MOST_CURVES = 10


def summary(result: Result) -> dict[str, str]:
    edges, attributes = result["edges"], result.attributes
    sizes = [attributes[name] for name in ("points", "other_points") if name in attributes]
    span = f"from {edges[0]:g} to {edges[-1]:g} {result.units.get('edges', '')}"
    lines = {
        "points": " × ".join(f"{size:,}" for size in sizes),
        "bins": f"{len(edges) - 1:,} {span}".strip(),
        "pairs in bins": f"{result['counts'].sum():,} of {attributes['pairs']:,}",
    }
    if "weighted" in result:
        lines["weighted sum"] = f"{result['weighted'].sum():.10g}"
    if "by_label" in result:
        lines["labels"] = "{} × {}".format(*result["by_label"].shape)
    return lines


def table(result: Result) -> dict[str, np.ndarray]:
    columns = {"lower": result["edges"][:-1], "upper": result["edges"][1:]}
    columns |= {name: result[name] for name in ("counts", "weighted") if name in result}
    return columns | {f"counts {pair}": counts for pair, counts in _by_label(result).items()}


def plot(result: Result, figure: Figure) -> None:
    edges, unit = result["edges"], result.units.get("edges")
    panels = figure.subplots(1 + ("weighted" in result), sharex=True, squeeze=False)[:, 0]

    def steps(axes: int, values: np.ndarray, **style: str) -> None:
        panels[axes].plot(edges, np.append(values, values[-1]), drawstyle="steps-post", **style)

    steps(0, result["counts"], color="black", label="all")
    if 1 < len(by_label := _by_label(result)) <= MOST_CURVES:
        for pair, counts in by_label.items():
            steps(0, counts, label=f" {pair}".replace("$", r"\$"))  # labels are not TeX
        panels[0].legend()
    panels[0].set_ylabel("pairs in the bin")
    if "weighted" in result:
        steps(1, result["weighted"], color="black")
        panels[1].set_ylabel(r"$\Sigma\, w_i w_j$")
    if edges[0] > 0 and edges[-1] - edges[-2] > 3 * (edges[1] - edges[0]):
        panels[0].set_xscale("log")
        panels[0].set_yscale("log" if result["counts"].any() else "linear")
    panels[-1].set_xlabel(f"distance ({unit})" if unit else "distance", parse_math=False)


def _by_label(result: Result) -> dict[str, np.ndarray]:
    if "by_label" not in result:
        return {}
    first, second = (result.datasets.get(name, ["all"]) for name in ("labels", "other_labels"))
    return {
        f"{first[a]} × {second[b]}": result["by_label"][a, b]
        for a, b in np.ndindex(result["by_label"].shape[:2])
        if a <= b or "other_points" in result.attributes
    }
