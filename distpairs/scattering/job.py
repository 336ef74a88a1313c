"""The `scatter` job: build a model, count it finely enough, and lay out its curves as a result."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from distpairs.base.errors import InputError, warn
from distpairs.engine.coordinator import Coordinator
from distpairs.jobs.result import Result
from distpairs.pairs.query import Query
from distpairs.scattering import checks
from distpairs.scattering.accuracy import round_width
from distpairs.scattering.curve import BARNS, Curve, RealSpace, radius_from_slope
from distpairs.scattering.distances import Distances
from distpairs.scattering.histograms import Binning
from distpairs.scattering.models import build_model, chosen_factors, earlier_result
from distpairs.scattering.options import PDF_Q_MIN, R_STEP, WIDE_ANGLE, ScatterOptions
from distpairs.scattering.scatterers import Scatterers
from distpairs.scattering.shapes import Shape, Sphere, layers_of
from distpairs.scattering.solvent import InWater
from distpairs.scattering.transform import require_room, sphere_amplitude

# A job that starts from a result keeps these, unless it gives its own.
_KEPT_OPTIONS = "radiation species b_factor contrasts accuracy q_damp r_step r_max solvent d2o "
_KEPT_OPTIONS += "concentration excluded_volume hydration window pdf_q_min self_term deuterium"
_KEPT_ATTRIBUTES = ("points", "frames", "sphere_layers", "sphere_radii")
_OF_Q = "intensity error_bound sq fq cross_section partials/intensity partials/sq"

Quantities = dict[str, tuple[np.ndarray, str]]  # name -> values, unit
# The names of `Distances` in a result, which must never change. Any contrasts are stored too.
_STORED = (
    "width names amounts populations squared_populations normalisation slack counts weighted "
    "offsets by_sample pair_densities volume"
)


def compute(options: ScatterOptions, coordinator: Coordinator) -> Result:
    if earlier := earlier_result(options.model, "scatter"):
        return _from_result(earlier, options)
    binning = _binning(options, coordinator)
    curve = binning.accurate_curve()
    with coordinator.record.phase("transform"):
        warn_if_inaccurate(curve, options.accuracy, "give a finer --bin-width")
        return _result(curve, options, _about(binning.model, options.shape))


def queries(options: ScatterOptions, coordinator: Coordinator) -> list[Query]:
    """At the first width. Only their counts tell whether a finer one must follow."""
    if earlier_result(options.model, "scatter"):
        return []
    binning = _binning(options, coordinator)
    streamed = binning.model.snapshots
    return binning.queries(binning.first_width()) * (len(streamed) if streamed else 1)


def _binning(options: ScatterOptions, coordinator: Coordinator) -> Binning:
    with coordinator.record.phase("read"):
        model = build_model(options, coordinator.threads)
        q, samples = _q_values(options, model), model.samples or 1
        factors = chosen_factors(options, model, q)
        require_room(math.comb(len(model.labels) + 1, 2) * samples, model.reach, q)
    if options.precision == "u16" and not model.samples:
        warn(
            "u16 moves the atoms onto a grid, so a crystal can miss the accuracy: only "
            "error_bound allows for that, and estimated_error does not"
        )
    return Binning(coordinator, model, factors, q, options)


def _from_result(earlier: Result, options: ScatterOptions) -> Result:
    distances = _stored_distances(earlier)
    options.refuse_for("an earlier result")
    names = (set(_KEPT_OPTIONS.split()) & earlier.job.keys()) - options.model_fields_set
    kept = {name: earlier.job[name] for name in names}
    options.require_radiation(kept.get("radiation", "xray"))
    options = options.model_copy(update=kept)
    distances = replace(distances, self_term=options.self_term and distances.by_sample is None)
    q = earlier["q"] if options.q is None else _q_values(options)
    curve = Curve(distances, chosen_factors(options, distances, q), q)
    most = 10 * options.accuracy if q.max() > earlier["q"].max() else math.inf
    warn_if_inaccurate(curve, options.accuracy, "count the model itself again", most)
    about = {name: value for name, value in earlier.attributes.items() if name in _KEPT_ATTRIBUTES}
    result = _result(curve, options, about)
    result.job = kept
    return result


def _q_values(options: ScatterOptions, model: Scatterers | None = None) -> np.ndarray:
    """In 1/Å."""
    if options.q is None:
        if model is not None and model.contrasts:
            return np.linspace(0, round_width(60 / (model.reach or 60)), 501)[1:]
        if options.solvent == "water":
            return np.linspace(0, 0.5, 501)
        if model is not None and model.boxes:
            lowest = math.tau / min(model.reach, options.r_max or math.inf)
            return np.linspace(lowest, max(25, 2 * lowest), 500)
        return np.linspace(0.05, 25, 500)

    def check_unit(stated: str) -> None:
        if "nm" in stated.lower() and options.q_unit != "1/nm":
            raise InputError(f"the file of q says {stated}: give --q-unit 1/nm")

    values = options.q.values(check_unit)
    if values.min() < 0:
        raise InputError(f"q must not be negative, but one value is {values.min():g}")
    if options.q_unit == "2theta":
        if values.max() > 180:
            raise InputError(f"2theta is at most 180 degrees, not {values.max():g}")
        return 4 * np.pi * np.sin(np.radians(values / 2)) / options.wavelength
    return values / 10 if options.q_unit == "1/nm" else values


def warn_if_inaccurate(curve: Curve, accuracy: float, remedy: str, most: float = math.inf) -> None:
    """An error over `most` is refused."""
    width, is_sampled = curve.distances.width, curve.distances.by_sample is not None
    error = (curve.q.max() * width) ** 2 / 12 if is_sampled else curve.relative_error
    if error > accuracy:
        message = (
            f"with bins of {width:g} Å, I(q) may be off by {error:.1g} of its value, and the "
            f"accuracy asked for is {accuracy:g}: {remedy}, or lower the highest q"
        )
        if error > most:
            raise InputError(f"{message}. A higher --accuracy accepts it")
        warn(message)


def _pdf_range(q: np.ndarray, radius: float, options: ScatterOptions) -> tuple[float, float]:
    """No measured G(r) has the particle's own peak, which ends at q R_g = 3.5 in a sphere."""
    low, high = float(q.min()), float(q.max())
    if options.pdf_q_min is not None:
        return min(options.pdf_q_min, high), high
    is_in_peak = radius > 3.5 / PDF_Q_MIN and (options.q is None or low * radius < 3.5)
    return max(low, PDF_Q_MIN) if is_in_peak and high > WIDE_ANGLE else low, high


def _about(model: Scatterers, shapes: Sequence[Shape]) -> dict[str, Any]:
    about: dict[str, Any] = {"points": model.size}
    if not model.samples:
        return about | {"frames": model.frames}
    if len(shapes) == 1 and isinstance(shapes[0], Sphere):
        layers = layers_of(shapes)
        about["sphere_layers"] = [layer.name for layer in layers]
        about["sphere_radii"] = [float(shapes[0].half_axes(layer.depth)[0]) for layer in layers]
    return about


def result_of(kind: str, quantities: Quantities, attributes: dict[str, Any]) -> Result:
    datasets = {name: values for name, (values, _) in quantities.items()}
    units = {name: unit for name, (_, unit) in quantities.items() if unit}
    return Result(kind, datasets, units, attributes)


def _result(curve: Curve, options: ScatterOptions, about: Mapping[str, Any]) -> Result:
    """`about` holds the attributes that describe the model."""
    if curve.distances.periodic:
        curve = replace(curve, distances=replace(curve.distances, window=options.window))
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
    attributes = {
        **about,
        "model": distances.kind,
        "bin_width": distances.width,
        "accuracy": options.accuracy,
    }
    if isinstance(curve.factors, InWater):
        attributes |= curve.factors.about
    elif distances.kind == "atoms":
        s = curve.structure_factor()
        ends = _pdf_range(curve.q, space.radius_of_gyration(), options)
        r, pdf = space.reduced_pdf(
            ends, options.r_step or R_STEP, options.r_max, options.q_damp, options.window == "lorch"
        )
        attributes |= {} if distances.periodic else {"pdf_q_range": ends}
        quantities |= {
            "sq": (s, ""),
            "fq": (curve.q * (s - 1), "1/Å"),
            "pdf/r": (r, "Å"),
            "pdf/G": (pdf, "1/Å²"),
        }
        if unit in BARNS:
            quantities["cross_section"] = (curve.cross_section(), "barn/sr/atom")
    if distances.kind == "atoms":
        attributes["radiation"] = options.radiation
    if distances.by_sample is None:
        attributes["estimated_error"] = curve.relative_error
    else:
        quantities["sampling_noise"] = (curve.sampling_noise, unit)
        if "sphere_radii" in about:
            contrasts = curve.factors.amplitudes(about["sphere_layers"], np.zeros(1))[:, 0]
            quantities["exact"] = (_layered_sphere(about["sphere_radii"], contrasts, curve.q), unit)
    if distances.periodic:
        quantities["gr"] = (space.correlation(), "")
        quantities["partials/gr"] = (space.partial_correlations(), "")
        quantities["partials/sq"] = (curve.partial_structure_factors(), "")
        known = checks.resolved(curve)
        for name in quantities.keys() & _OF_Q.split():
            quantities[name] = np.where(known, quantities[name][0], np.nan), quantities[name][1]
    elif isinstance(curve.factors, InWater):
        near_zero = Curve(distances, curve.factors, np.array([0, 0.05 / distances.reach]))
        attributes["radius_of_gyration"] = radius_from_slope(near_zero.q, near_zero.intensity)
    else:
        attributes["radius_of_gyration"] = space.radius_of_gyration()
        if distances.kind == "atoms":
            attributes["medium"] = "vacuum, with no solvent"
    for name in _STORED.split():
        if (value := getattr(distances, name)) is not None:
            quantities[f"distances/{name}"] = (np.asarray(value), "")
    if distances.contrasts:
        by_label = [distances.contrasts[name] for name in distances.names]
        quantities["distances/contrasts"] = (np.array(by_label), "")
    return result_of("scatter", quantities, attributes)


def _stored_distances(result: Result) -> Distances:
    stored: dict[str, Any] = {}
    for name in _STORED.split():
        if (values := result.datasets.get(f"distances/{name}")) is not None:
            stored[name] = values if values.ndim else values.item()
    contrasts = zip(stored["names"].tolist(), result.datasets.get("distances/contrasts", ()))  # noqa: B905
    return Distances(result.attributes["model"], contrasts=dict(contrasts), **stored)


def _layered_sphere(radii: list[float], contrasts: np.ndarray, q: np.ndarray) -> np.ndarray:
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
