"""How a result of `fdtd` is shown."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from distpairs.jobs.result import Result

if TYPE_CHECKING:
    from matplotlib.figure import Figure


MOST_LISTED = 8


def summary(result: Result) -> dict[str, str]:
    about, found = result.attributes, result["frequencies"]
    height, width = result["h_squared"].shape

    def listed(values: np.ndarray) -> str:
        more = f" and {len(values) - MOST_LISTED} more" * (len(values) > MOST_LISTED)
        return (", ".join(f"{value:.6g}" for value in values[:MOST_LISTED]) or "none") + more

    lines = {
        "grid": f"{width:,} × {height:,} cells, {about['polarization'].upper()}",
        "steps": f"{about['steps']:,} of {about['time_step']:g}, "
        f"at {about['cell_updates_per_second'] / 1e9:,.3g} Gcell updates/s",
        "frequencies": listed(found),
    }
    if radius := result.job.get("radius"):
        lines["2π R × those"] = listed(2 * np.pi * radius * found)
    lines["energy"] = f"{result['energy'][-1]:.8g} at the end"
    free = result["energy"][result["energy_steps"] >= about.get("sources_off", np.inf)]
    if len(free) > 1 and free[0] > 0:
        lines["energy"] += f"; varies by {np.ptp(free) / free[0]:.2g} once the sources are off"
    return lines


def plot(result: Result, figure: Figure) -> None:
    panels = figure.subplot_mosaic([["picture", "spectrum"], ["picture", "energy"]])
    picture, spectrum, energy = panels["picture"], panels["spectrum"], panels["energy"]
    glow = result["h_squared"]
    y, x = np.array(glow.shape) / 2
    # The cells next to a source would outshine all others.
    brightest = np.quantile(glow, 0.999)
    picture.imshow(glow, "inferno", origin="lower", extent=(-x, x, -y, y), vmin=0, vmax=brightest)
    picture.set(title="$H^2$ summed over time", xlabel="x (cells)", ylabel="y (cells)")
    if (power := result["spectrum/power"]).any():
        spectrum.semilogy(result["spectrum/frequency"], power, color="black", linewidth=0.7)
        spectrum.set_ylim(bottom=1e-10 * power.max())
    spectrum.set(xlabel="frequency (c / cell)", ylabel="power at the probes")
    energy.plot(result["energy_steps"], result["energy"], color="black")
    energy.set(xlabel="step", ylabel="energy", ylim=(0, None))
    for axes in (spectrum, energy):
        axes.locator_params("x", nbins=4)


def table(result: Result) -> dict[str, np.ndarray]:
    return {"frequency": result["frequencies"]}
