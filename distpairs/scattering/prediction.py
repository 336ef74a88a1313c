"""A fit's parameters, and the curve that they predict as the instrument would see it."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np
from scipy.interpolate import CubicSpline

from distpairs.base.errors import InputError
from distpairs.engine.coordinator import Coordinator
from distpairs.pairs.query import Query
from distpairs.scattering.accuracy import usual_width
from distpairs.scattering.curve import Curve
from distpairs.scattering.distances import Distances
from distpairs.scattering.factors import Contrasts
from distpairs.scattering.histograms import count_distances, distance_queries
from distpairs.scattering.measured import Measured
from distpairs.scattering.options import MAX_SPREAD, FitOptions
from distpairs.scattering.sampling import Filling
from distpairs.scattering.scatterers import Scatterers
from distpairs.scattering.shapes import Shape, layers_of

_SMALLEST = 1e-3  # Å

Values = Mapping[str, float]

Curves = Callable[[np.ndarray], np.ndarray]  # q -> [..., q]

_SIZES = np.linspace(-7, 4, 221)  # standard deviations from the size that scatters most
_RESOLUTION = np.linspace(-4, 4, 41)


@dataclass
class Parameter:
    name: str
    value: float
    low: float = -math.inf
    high: float = math.inf
    unit: str = ""  # Å or degrees if it moves points
    free: bool = False
    # Where it lives among the shapes' options. Layers of one name share their parameters.
    places: list[tuple[int | str, ...]] = field(default_factory=list)


def parameters_of(options: FitOptions) -> dict[str, Parameter]:
    """A scale or background that is not given starts as NaN."""
    parameters = _of_shapes(options.shape)
    parameters["spread"] = Parameter("spread", options.spread, 0, MAX_SPREAD)
    for name, given, low in (
        ("scale", options.scale, 0),
        ("background", options.background, -math.inf),
    ):
        value = math.nan if given is None else given
        parameters[name] = Parameter(name, value, low, free=given is None)
    for word in options.vary:
        name, _, bounds = word.partition("=")
        _free(_named(parameters, name.strip()), bounds)
    return parameters


def _reshaped(
    shapes: Sequence[Shape], values: Mapping[tuple[int | str, ...], float]
) -> list[Shape]:
    """The shapes, with the value at each place changed."""
    tables = [shape.model_dump(mode="json") for shape in shapes]
    for (*path, last), value in values.items():
        table: Any = tables
        for key in path:
            table = table[key]
        table[last] = value
    return [shape.parse(table) for shape, table in zip(shapes, tables, strict=True)]


def _of_shapes(shapes: Sequence[Shape]) -> dict[str, Parameter]:
    parameters: dict[str, Parameter] = {}

    def add(name: str, value: float, low: float, unit: str, *place: int | str) -> None:
        parameters.setdefault(name, Parameter(name, value, low, unit=unit)).places.append(place)

    for name, _, index, depth in layers_of(shapes):
        part = shapes[index].shells[depth - 1] if depth else shapes[index]
        path = (index, "shells", depth - 1) if depth else (index,)
        for key, value in part:
            if key == "contrast":
                add(f"{name}.contrast", value, -math.inf, "")
            elif key in ("position", "rotation"):
                unit = "Å" if key == "position" else "degrees"
                for k, axis in enumerate("xyz"):
                    add(f"{name}.{key}.{axis}", value[k], -math.inf, unit, *path, key, k)
            elif isinstance(value, float):
                add(f"{name}.{key}", value, _SMALLEST, "Å", *path, key)
    return parameters


def _named(parameters: Mapping[str, Parameter], name: str) -> Parameter:
    """The layer may be left out of a name that is unique without it."""
    matches = [full for full in parameters if f".{full}".lower().endswith(f".{name}".lower())]
    if len(matches) != 1:
        usual = [full for full in parameters if full.count(".") < 2]
        raise InputError(f"vary: {name!r} must be one of {', '.join(matches or usual)}")
    return parameters[matches[0]]


def _free(parameter: Parameter, bounds: str) -> None:
    try:
        low, high = (bounds or ":").split(":")
        parameter.low = max(parameter.low, float(low or "-inf"))
        parameter.high = min(parameter.high, float(high or "inf"))
    except ValueError:
        raise InputError(f"vary: expected {parameter.name}=LOW:HIGH, not {bounds!r}") from None
    if not parameter.low < parameter.high:
        raise InputError(f"vary: the bounds {bounds} leave {parameter.name} no room")
    if parameter.name == "spread" and parameter.value == 0:  # where χ² has no slope
        parameter.value = min(max(0.05, parameter.low), parameter.high)
    if parameter.value < parameter.low or parameter.value > parameter.high:
        raise InputError(f"vary: {parameter.name} starts at {parameter.value:g}, outside {bounds}")
    parameter.free = True


class Prediction:
    """The same points and the same bins serve every step, so the curve changes smoothly.

    Only a change of geometry is counted again.
    """

    def __init__(
        self,
        pool: Coordinator,
        options: FitOptions,
        parameters: Mapping[str, Parameter],
        data: Measured,
        points: int,
    ) -> None:
        self._pool, self._options, self._data = pool, options, data
        self._geometry = [one for one in parameters.values() if one.free and one.unit]
        self._layers = {layer.name for layer in layers_of(options.shape)}
        contrasts = {name: parameters[f"{name}.contrast"] for name in self._layers}
        empty = {name for name, one in contrasts.items() if not one.free and one.value == 0}
        if not any(one.value for one in contrasts.values()):
            raise InputError("every contrast is 0, so the model does not scatter")

        shapes = self.shapes({name: one.value for name, one in parameters.items()})
        self._filling = Filling(
            shapes, points, options.seed, options.sampling, options.overlap, empty
        )
        self.points = self._filling.points
        self._start = self._filling.model(shapes)
        self.width = options.bin_width or usual_width(
            options.accuracy, data.q.max(), self._start.reach, "shapes"
        )
        self._counted = lru_cache(2 * len(self._geometry) + 2)(self._count)

    def __call__(self, values: Values) -> np.ndarray:
        particle = self._observed(values, lambda curve: curve.intensity)
        return values["scale"] * particle + values["background"]

    def sample_deviations(self, values: Values) -> np.ndarray:
        """[sample, q], whose squares add up to the variance from sampling."""
        return values["scale"] * self._observed(values, Curve.sample_deviations)

    def first_queries(self) -> list[Query]:
        """Of one step: the start, and either side of it in each parameter that moves points."""
        return self._queries(self._start) * (1 + 2 * len(self._geometry))

    def shapes(self, values: Values) -> list[Shape]:
        changed = {place: values[one.name] for one in self._geometry for place in one.places}
        return _reshaped(self._options.shape, changed)

    def step(self, parameter: Parameter) -> float | None:
        """For a difference that moves points. One below a bin would mostly measure the binning."""
        length = 2 * self.width
        return {"Å": length, "degrees": math.degrees(2 * length / self._start.reach)}.get(
            parameter.unit
        )

    def _observed(self, values: Values, quantity: Callable[[Curve], np.ndarray]) -> np.ndarray:
        distances = self._counted(tuple((one.name, values[one.name]) for one in self._geometry))
        factors = Contrasts({name: values[f"{name}.contrast"] for name in self._layers})
        return observed(
            lambda q: quantity(Curve(distances, factors, q)),
            distances.reach,
            self._data.q,
            self._data.dq,
            values["spread"],
        )

    def _count(self, geometry: tuple[tuple[str, float], ...]) -> Distances:
        model = self._filling.model(self.shapes(dict(geometry)))
        return count_distances(self._pool, model, self._queries(model), self.width, resumable=False)

    def _queries(self, model: Scatterers) -> list[Query]:
        return distance_queries(model, self.width, precision=self._options.precision)


def observed(
    curves: Curves, reach: float, q: np.ndarray, dq: np.ndarray, spread: float
) -> np.ndarray:
    """`curves` of a particle `reach` across, averaged over its sizes and smeared, at `q`.

    A particle scaled by s has the curve s⁶ I(sq). Here ln s is normal about 0, with deviation
    `spread`, and the factor s⁶ only moves that distribution by 6 spread².
    """
    if spread:
        scales = np.exp(spread * (_SIZES + 6 * spread))
        curves = _averaged(curves, reach, lambda k: np.outer(k, scales), _SIZES)
        reach *= math.exp(spread * (1 + 6 * spread))
    if dq.any():
        curves = _averaged(
            curves, reach, lambda k: k[:, None] + np.outer(dq, _RESOLUTION), _RESOLUTION
        )
    return math.exp(18 * spread**2) * curves(q)


def _averaged(curves: Curves, reach: float, nodes: Curves, deviations: np.ndarray) -> Curves:
    """The mean over nodes[q, node], each with the normal weight of its deviation."""
    weights = np.exp(-(deviations**2) / 2)

    def mean(q: np.ndarray) -> np.ndarray:
        # No ripple of the curve is shorter than 2π/reach, so a spline stands in for it.
        wanted = np.abs(nodes(q))
        grid = np.arange(int(4 * reach * wanted.max()) + 5) / (4 * reach)
        return CubicSpline(grid, curves(grid), axis=-1)(wanted) @ weights / weights.sum()

    return mean
