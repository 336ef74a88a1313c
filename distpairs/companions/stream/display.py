"""How a result of `stream` is shown."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from distpairs.jobs.result import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def summary(result: Result) -> dict[str, str]:
    given = result.attributes
    rate = given["bytes"] / max(given["flow_seconds"], 1e-9) / 1e9
    lines = {"frames": f"{given['frames']:,} in {given['flow_seconds']:.3f} s, {rate:.3g} GB/s"}
    if "latency_median" in given:
        median, slow = (1000 * given[f"latency_{name}"] for name in ("median", "p99"))
        lines["lost"] = f"{given['lost_frames']:,}"
        lines["latency"] = f"median {median:.3g} ms, 99th percentile {slow:.3g} ms"
    for name in _kept(result):
        frames, (label, x_label) = result[name], given[f"{name}_labels"]
        _, row, column = np.unravel_index(frames.argmax(), frames.shape)
        peak = f", at {x_label} {_x(result, name)[column]:.4g} of row {row}"
        lines[label] = f"median {np.median(frames):.6g}, greatest {frames.max():.6g}"
        lines[label] += peak if frames.shape[1] > 1 else ""
    tasks = table(result)
    for name, frames, speed in zip(tasks["task"], tasks["frames/s"], tasks["GB/s"], strict=True):
        lines[f"  {name}"] = f"{frames:>11,.0f} frames/s {speed:9.3f} GB/s" if frames > 0 else ""
    return lines


def table(result: Result) -> dict[str, np.ndarray]:
    """A task's rate is what it took in, over the time that the lanes spent on it."""
    columns = {name: result[f"tasks/{name}"] for name in ("frames", "bytes", "seconds")}
    seconds = np.where(columns["seconds"] > 0, columns["seconds"], np.nan)
    rates = {"frames/s": columns["frames"] / seconds, "GB/s": columns["bytes"] / seconds / 1e9}
    return {"task": result["tasks/name"], **columns, **rates}


def plot(result: Result, figure: Figure) -> None:
    kept, has_latency = _kept(result), "latency/counts" in result
    rows = -(-(len(kept) + 1 + has_latency) // 2)
    figure.set_size_inches(10, 3.6 * rows)
    panels = iter(figure.subplots(rows, 2, squeeze=False).flat)
    for name in kept:
        _plot_last_frame(result, name, next(panels))

    tasks = table(result)
    shown = (tasks["frames"] == result.attributes["frames"]) & (tasks["GB/s"] > 0)
    axes = next(panels)
    axes.barh(tasks["task"][shown][::-1], tasks["frames/s"][shown][::-1], log=bool(shown.any()))
    axes.set_xlabel("throughput of one lane (frames/s)")
    if has_latency:
        axes = next(panels)
        shares = np.cumsum(result["latency/counts"]) / result["latency/counts"].sum()
        axes.stairs(shares, 1000 * result["latency/edges"], baseline=None)
        for name, label, color in (("median", "median", "C1"), ("p99", "99th percentile", "C3")):
            value = 1000 * result.attributes[f"latency_{name}"]
            axes.axvline(value, color=color, linestyle=":", label=f"{label}, {value:.3g} ms")
        axes.set(xlabel="latency (ms)", ylabel="share of frames")
        axes.legend(loc="lower right")
    for unused in panels:
        unused.remove()


def _plot_last_frame(result: Result, name: str, axes: Axes) -> None:
    frame, x = result[name][-1], _x(result, name)
    label, x_label = result.attributes[f"{name}_labels"]
    if len(frame) == 1:
        axes.plot(x, frame[0], linewidth=0.8)
        axes.set_ylabel(label, parse_math=False)
    else:
        spans_decades = frame.min() > 0 and frame.max() > 1e3 * frame.min()
        norm = "log" if spans_decades else "linear"
        image = axes.pcolormesh(x, np.arange(len(frame)), frame, norm=norm, rasterized=True)
        axes.figure.colorbar(image).set_label(label, parse_math=False)
        axes.set_ylabel("row")
    axes.set_xlabel(x_label, parse_math=False)


def _kept(result: Result) -> list[str]:
    """The datasets of `memory-out` tasks that hold any frame."""
    return [n for n in result.datasets if f"{n}_labels" in result.attributes and result[n].size]


def _x(result: Result, name: str) -> np.ndarray:
    start, step = result.attributes[f"{name}_x"]
    return start + step * np.arange(result[name].shape[2])
