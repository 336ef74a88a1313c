"""`distpairs scatter`."""

from __future__ import annotations

import math

from distpairs.cli.command import JobCommand
from distpairs.cli.scatter_plot import plot
from distpairs.files.results import Result
from distpairs.lazy import np
from distpairs.scattering.options import ScatterOptions

_COLUMNS = "q q_nm two_theta intensity error_bound sampling_noise exact sq fq"
_RADIATIONS = {"xray": "X-rays", "neutron": "neutrons", "none": "unit form factors"}


def summary(result: Result) -> dict[str, str]:
    about, q, intensity = result.attributes, result["q"], result["intensity"]
    names = ", ".join(dict.fromkeys(result["distances/names"]))
    lines = {"model": f"{about['points']:,} pseudo-electrons in {names:.200}"}
    if "radiation" in about:
        frames = f", {about['frames']:,} frames" if about["frames"] > 1 else ""
        lines["model"] = f"{about['points']:,} atoms of {names:.200}{frames}"
        medium = f"in {about['medium']}" if "medium" in about else "in a periodic box"
        lines["curve"] = f"{_RADIATIONS[about['radiation']]}, {medium}"
    lines["q"] = f"{len(q):,} from {q.min():g} to {q.max():g} 1/Å"
    lines[f"I({q[0]:g})"] = f"{intensity[0]:.6g} {result.units['intensity']}".removesuffix(" 1")
    if math.isfinite(about.get("radius_of_gyration", math.nan)):
        lines["radius of gyration"] = f"{about['radius_of_gyration']:.5g} Å"
    where = "mean distances" if "distances/offsets" in result else "centres"
    lines["bins"] = f"{about['bin_width']:g} Å wide, at their {where}"
    if "estimated_error" in about:
        error = max(about["estimated_error"], 1e-9)
        lines["error from bins"] = f"about {error:.1g} of I, or less"
    if "sampling_noise" in result and (peak := intensity.max()) > 0:
        lines["sampling noise"] = f"up to {result['sampling_noise'].max() / peak:.1g} of the peak"
        if "exact" in result:
            difference = np.abs(intensity - result["exact"]).max() / peak
            lines["from the exact curve"] = f"up to {difference:.1g} of the peak"
    return lines


def table(result: Result) -> dict[str, np.ndarray]:
    columns = {name: result[name] for name in _COLUMNS.split() if name in result}
    partials = dict(zip(result["partials/pairs"], result["partials/intensity"], strict=True))
    return columns | {f"intensity {pair}": v for pair, v in partials.items() if len(partials) > 1}


COMMAND = JobCommand(
    ScatterOptions,
    "distpairs.scattering.job:compute",
    example="distpairs scatter protein.pdb --q 0.005:0.5:200 -o protein.h5\n"
    "distpairs scatter gold.cif --shape sphere:radius=20 --q 0.05:25:500 -o gold.h5\n"
    "distpairs scatter gold.h5 --radiation neutron -o gold-neutron.h5\n"
    "distpairs scatter --shape cylinder:radius=20,length=100 -o rod.h5",
    summary=summary,
    plot=plot,
    table=table,
)
