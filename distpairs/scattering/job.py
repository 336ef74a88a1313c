"""The `scatter` job: build a model, count it finely enough, and transform the counts."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from distpairs.base.errors import InputError, warn
from distpairs.engine.coordinator import Coordinator
from distpairs.jobs.context import Context
from distpairs.jobs.result import Result, read_result
from distpairs.pairs.query import Query
from distpairs.scattering.accuracy import round_width
from distpairs.scattering.curve import Curve
from distpairs.scattering.histograms import Binning
from distpairs.scattering.models import build_model, chosen_factors
from distpairs.scattering.options import MODEL_OPTIONS, ScatterOptions
from distpairs.scattering.results import scatter_result, stored_distances
from distpairs.scattering.scatterers import Scatterers
from distpairs.scattering.shapes import Shape, Sphere, layers_of
from distpairs.scattering.transform import require_room

# A job that starts from a result keeps these, unless it gives its own.
_KEPT_OPTIONS = "radiation species b_factor contrasts accuracy q_damp r_step r_max"
_KEPT_ATTRIBUTES = ("points", "frames", "sphere_layers", "sphere_radii")


def compute(options: ScatterOptions, context: Context) -> Result:
    if (earlier := _earlier_result(options)) is not None:
        return _from_result(earlier, options)
    binning = _binning(options, context.pool)
    curve = binning.accurate_curve()
    with context.pool.record.phase("transform"):
        _warn_if_inaccurate(curve, options.accuracy, "give a finer --bin-width")
        return scatter_result(curve, options, _about(binning.model, options.shape))


def queries(options: ScatterOptions, pool: Coordinator) -> list[Query]:
    """At the first width. Only their counts tell whether a finer one must follow."""
    if _earlier_result(options) is not None:
        return []
    binning = _binning(options, pool)
    return binning.queries(binning.first_width())


def _earlier_result(options: ScatterOptions) -> Result | None:
    model: Any = options.model
    if isinstance(model, Path) and model.suffix.lower() in (".h5", ".hdf5"):
        return read_result(model)
    return model if isinstance(model, Result) else None


def _binning(options: ScatterOptions, pool: Coordinator) -> Binning:
    with pool.record.phase("read"):
        model = build_model(options)
        q, samples = _q_values(options, model), len(model.clouds) if model.kind == "shapes" else 1
        factors = chosen_factors(options, model, q)
        require_room(math.comb(len(model.labels) + 1, 2) * samples, model.reach, q)
    if options.precision == "u16" and model.kind == "atoms":
        warn(
            "u16 moves the atoms onto a grid, so a crystal can miss the accuracy: only "
            "error_bound allows for that, and estimated_error does not"
        )
    return Binning(pool, model, factors, q, options)


def _from_result(earlier: Result, options: ScatterOptions) -> Result:
    distances = stored_distances(earlier)
    options.refuse([*MODEL_OPTIONS, "bin_width", "bin_distance"], "an earlier result")
    kept = {
        name: earlier.job[name] for name in set(_KEPT_OPTIONS.split()) - options.model_fields_set
    }
    options = options.model_copy(update=kept)
    q = earlier["q"] if options.q is None else _q_values(options)
    curve = Curve(distances, chosen_factors(options, distances, q), q)
    _warn_if_inaccurate(curve, options.accuracy, "count the model itself again")
    about = {name: value for name, value in earlier.attributes.items() if name in _KEPT_ATTRIBUTES}
    result = scatter_result(curve, options, about)
    result.job = kept
    return result


def _q_values(options: ScatterOptions, model: Scatterers | None = None) -> np.ndarray:
    """In 1/Å."""
    if options.q is None:
        if model is not None and model.kind == "shapes":
            return np.linspace(0, round_width(60 / model.reach), 501)[1:]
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


def _warn_if_inaccurate(curve: Curve, accuracy: float, remedy: str) -> None:
    width, of_atoms = curve.distances.width, curve.distances.kind == "atoms"
    error = curve.relative_error if of_atoms else (curve.q.max() * width) ** 2 / 12
    if error > accuracy:
        warn(
            f"with bins of {width:g} Å, I(q) may be off by {error:.1g} of its value, and the "
            f"accuracy asked for is {accuracy:g}: {remedy}, or lower the highest q"
        )


def _about(model: Scatterers, shapes: Sequence[Shape]) -> dict[str, Any]:
    sizes = [len(points) for points in model.point_sets]
    if model.kind == "atoms":
        return {"points": sizes[0], "frames": len(sizes)}
    about: dict[str, Any] = {"points": sum(sizes)}
    if len(shapes) == 1 and isinstance(shapes[0], Sphere):
        layers = layers_of(shapes)
        about["sphere_layers"] = [layer.name for layer in layers]
        about["sphere_radii"] = [float(shapes[0].half_axes(layer.depth)[0]) for layer in layers]
    return about
