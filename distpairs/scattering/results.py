"""What a result of `scatter` holds, and how its distances come back out of it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from distpairs.base.errors import InputError
from distpairs.jobs.result import Result
from distpairs.scattering.curve import Curve, RealSpace
from distpairs.scattering.distances import Distances
from distpairs.scattering.options import R_STEP, ScatterOptions
from distpairs.scattering.transform import sphere_amplitude

Quantities = dict[str, tuple[np.ndarray, str]]  # name -> values, unit
# The names of `Distances` in a result, which must never change. Shapes also store their contrasts.
_STORED = (
    "width names amounts populations squared_populations normalisation slack counts weighted "
    "offsets by_sample pair_densities volume"
)


def result_of(kind: str, quantities: Quantities, attributes: dict[str, Any]) -> Result:
    datasets = {name: values for name, (values, _) in quantities.items()}
    units = {name: unit for name, (_, unit) in quantities.items() if unit}
    return Result(kind, datasets, units, attributes)


def scatter_result(curve: Curve, options: ScatterOptions, about: Mapping[str, Any]) -> Result:
    """`about` holds the attributes that describe the model."""
    distances, unit = curve.distances, curve.factors.unit
    space = RealSpace(distances, curve.factors, options.r_step or options.bin_width or R_STEP)
    quantities = _abscissae(curve.q, options) | {
        "intensity": (curve.intensity, unit),
        "error_bound": (curve.error_bound(), unit),
        "partials/pairs": (np.array(distances.name_pairs), ""),
        "partials/intensity": (curve.partials(), unit),
        "r": (space.r, "Å"),
        "pr": (space.distance_distribution(), f"{unit}/Å"),
    }
    attributes = {**about, "bin_width": distances.width, "accuracy": options.accuracy}
    if distances.kind == "atoms":
        s = curve.structure_factor()
        r, pdf = space.reduced_pdf(curve.q, options.r_step or R_STEP, options.r_max, options.q_damp)
        quantities |= {
            "sq": (s, ""),
            "fq": (curve.q * (s - 1), "1/Å"),
            "pdf/r": (r, "Å"),
            "pdf/G": (pdf, "1/Å²"),
        }
        attributes |= {"radiation": options.radiation, "estimated_error": curve.relative_error}
    else:
        quantities["sampling_noise"] = (curve.sampling_noise, unit)
        if "sphere_radii" in about:
            contrasts = curve.factors.amplitudes(about["sphere_layers"], np.zeros(1))[:, 0]
            quantities["exact"] = (layered_sphere(about["sphere_radii"], contrasts, curve.q), unit)
    if distances.periodic:
        quantities["gr"] = (space.correlation(), "")
        quantities["partials/gr"] = (space.partial_correlations(), "")
        quantities["partials/sq"] = (curve.partial_structure_factors(), "")
    else:
        attributes["radius_of_gyration"] = space.radius_of_gyration()
        if distances.kind == "atoms":
            attributes["medium"] = "vacuum, with no solvent"
    for name in _STORED.split():
        if (value := getattr(distances, name)) is not None:
            quantities[f"distances/{name}"] = (np.asarray(value), "")
    if distances.kind == "shapes":
        by_label = [distances.contrasts[name] for name in distances.names]
        quantities["distances/contrasts"] = (np.array(by_label), "")
    return result_of("scatter", quantities, attributes)


def stored_distances(result: Result) -> Distances:
    if result.kind != "scatter":
        raise InputError(f"the model is a result of `{result.kind}`, not of `scatter`")
    stored: dict[str, Any] = {}
    for name in _STORED.split():
        if (values := result.datasets.get(f"distances/{name}")) is not None:
            stored[name] = values if values.ndim else values.item()
    if "distances/contrasts" not in result:
        return Distances("atoms", **stored)
    contrasts = zip(stored["names"].tolist(), result["distances/contrasts"], strict=True)
    return Distances("shapes", contrasts=dict(contrasts), **stored)


def layered_sphere(radii: list[float], contrasts: np.ndarray, q: np.ndarray) -> np.ndarray:
    """The exact curve, from each layer's outer radius and contrast."""
    steps = -np.diff([*contrasts, 0])
    volumes = 4 / 3 * np.pi * np.power(radii, 3)
    return (sphere_amplitude(np.outer(q, radii)) @ (steps * volumes)) ** 2


def _abscissae(q: np.ndarray, options: ScatterOptions) -> Quantities:
    """`q` is always in 1/Å."""
    quantities = {"q": (q, "1/Å")}
    if options.q_unit == "1/nm":
        quantities["q_nm"] = (10 * q, "1/nm")
    if options.wavelength is not None:
        sines = q * options.wavelength / (4 * np.pi)
        angles = np.arcsin(np.where(sines <= 1 + 1e-12, np.minimum(sines, 1), np.nan))
        quantities["two_theta"] = (2 * np.degrees(angles), "degrees")
    return quantities
