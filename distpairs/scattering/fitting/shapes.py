"""Shapes as the model of a fit: by a closed form, or by counting pseudo-electrons."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache, partial
from itertools import product
from typing import Any

import numpy as np

from distpairs.base.errors import warn
from distpairs.engine.coordinator import Coordinator
from distpairs.pairs.query import Query
from distpairs.scattering.accuracy import usual_width
from distpairs.scattering.curve import Curve
from distpairs.scattering.distances import Distances
from distpairs.scattering.factors import Contrasts
from distpairs.scattering.fitting import closed_forms
from distpairs.scattering.fitting.options import FitOptions
from distpairs.scattering.fitting.parameters import (
    Parameter,
    Parameters,
    Values,
    chosen,
    linear,
    spread,
)
from distpairs.scattering.fitting.sample import Sample, crowding, settle_hard_radius
from distpairs.scattering.fitting.solver import Data, Fit, Model, Solution, solve
from distpairs.scattering.histograms import count_distances, distance_queries
from distpairs.scattering.sampling import Filling
from distpairs.scattering.scatterers import Scatterers
from distpairs.scattering.shapes import Shape, layers_of

FIRST_POINTS, MOST_POINTS = 4_000, 64_000
# Points are added until their noise is these shares of the data's σ and of each uncertainty.
NOISE_IN_DATA, NOISE_IN_PARAMETERS = 0.7, 0.4
_SMALLEST = 1e-3  # Å


def fit_shapes(options: FitOptions, coordinator: Coordinator, sample: Sample, data: Data) -> Fit:
    parameters = _parameters(options)
    if _is_exact(options):
        solution = solve(ExactShapes(options, parameters, sample), data)
        return Fit(solution, {}, {"points": 0, "bin_width": 0.0})

    if closed_forms.has_closed_form(options.shape, options.overlap):  # whose search is wider
        found = solve(ExactShapes(options, _parameters(options), sample), data).values
        sizes = [one for one in parameters.values() if one.free and one.places and one.low > 0]
        if any(not 3 / 4 < found[one.name] / one.value < 4 / 3 for one in sizes):
            for one in sizes:
                one.value = found[one.name]
    points = options.points or FIRST_POINTS
    while True:
        model = SampledShapes(options, parameters, sample, coordinator, points)
        solution = solve(model, data)
        if options.points or points == MOST_POINTS or (excess := _excess_noise(solution)) <= 1:
            break
        points = min(int(points * np.clip(1.2 * excess, 2, 4)), MOST_POINTS)
        for name, value in solution.values.items():
            parameters[name].value = value
    if (noise := (solution.sampling_noise / data.sigma).max()) > 1:
        warn(
            f"the sampling noise of {model.points:,} points is up to {noise:.2g} times the data's "
            f"σ: try --points {1.5 * noise * model.points:.0f}"
        )
    return Fit(solution, {}, {"points": model.points, "bin_width": model.width})


def first_queries(options: FitOptions, coordinator: Coordinator, sample: Sample) -> list[Query]:
    """Of one step. Only their counts tell how many steps, and points, must follow."""
    if _is_exact(options):
        return []
    points = options.points or FIRST_POINTS
    return SampledShapes(options, _parameters(options), sample, coordinator, points).first_queries()


def _is_exact(options: FitOptions) -> bool:
    is_asked = options.points or options.bin_width
    return not is_asked and closed_forms.has_closed_form(options.shape, options.overlap)


def _excess_noise(solution: Solution) -> float:
    in_data = solution.sampling_noise / solution.data.sigma / NOISE_IN_DATA
    in_parameters = solution.sampling_errors / np.sqrt(np.diag(solution.unscaled_covariance))
    return float(max(in_data.max(), in_parameters.max(initial=0) / NOISE_IN_PARAMETERS))


def _parameters(options: FitOptions) -> Parameters:
    every = [*_of_shapes(options.shape), spread(options), *linear(options), *crowding(options)]
    parameters = chosen(every, options)
    settle_hard_radius(parameters, _equivalent_radius(options.shape))
    return parameters


def _of_shapes(shapes: Sequence[Shape]) -> Iterator[Parameter]:
    parameters: Parameters = {}

    def add(name: str, value: float, low: float, unit: str, *place: int | str) -> None:
        parameter = parameters.setdefault(name, Parameter(name, value, low, unit=unit))
        parameter.places += [place] if place else []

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
    return iter(parameters.values())


def _equivalent_radius(shapes: Sequence[Shape]) -> float:
    """Of the sphere that has their outer volume."""
    volume = sum(shape.unit_volume * shape.half_axes().prod() for shape in shapes)
    return float(np.cbrt(3 * volume / (4 * np.pi)))


class _Shapes(Model):
    def __init__(self, options: FitOptions, parameters: Parameters, sample: Sample) -> None:
        self._options, self.parameters, self._sample = options, parameters, sample
        # Layers of one name keep their own sizes, unless the fit sets one for them all.
        given = {one.name: one.value for one in _of_shapes(options.shape)}
        placed = (one for one in parameters.values() if one.places)
        self._geometry = [one for one in placed if one.free or one.value != given[one.name]]
        self._layers = {layer.name for layer in layers_of(options.shape)}
        self._first = self._shapes({name: one.value for name, one in parameters.items()})

    def _shapes(self, values: Values) -> list[Shape]:
        shapes = self._options.shape
        tables = [shape.model_dump(mode="json") for shape in shapes]
        for one in self._geometry:
            for *path, last in one.places:
                table: Any = tables
                for key in path:
                    table = table[key]
                table[last] = values[one.name]
        return [shape.parse(table) for shape, table in zip(shapes, tables, strict=True)]

    def _contrasts(self, values: Values) -> Mapping[str, float]:
        return {name: values[f"{name}.contrast"] for name in self._layers}


class ExactShapes(_Shapes):
    def __init__(self, options: FitOptions, parameters: Parameters, sample: Sample) -> None:
        super().__init__(options, parameters, sample)
        for one in self._geometry:
            one.size = (one.value if one.low > 0 else closed_forms.reach_of(self._first)) / 100

    def __call__(self, values: Values) -> np.ndarray:
        shapes, contrasts = self._shapes(values), self._contrasts(values)
        # In steps, so that the nodes of the sums stay where they are as the sizes change.
        reach = 1.25 ** math.ceil(math.log(closed_forms.reach_of(shapes), 1.25) + 1)
        curve = partial(closed_forms.intensity, shapes, contrasts)
        return self._sample(curve, reach, _equivalent_radius(shapes), values)

    def starts(self) -> Iterator[Values]:
        """χ² has a hollow for each way that the model's fringes can lie on the data's."""
        sizes = [one for one in self._geometry if one.free and one.low > 0]
        for factor in np.geomspace(3 / 4, 4 / 3, 16) if sizes else ():
            yield {one.name: one.nearest(factor * one.value) for one in sizes}

    def rivals(self, values: Values, is_poor: bool) -> Iterator[Values]:
        """The start may be far off: in all sizes together, or in one."""
        sizes = [one for one in self._geometry if one.free and one.low > 0 and is_poor]
        for factor in np.geomspace(1 / 5, 5, 81) if sizes else ():
            yield {one.name: one.nearest(factor * one.value) for one in sizes}
        for one, factor in product(sizes if sizes[1:] else (), np.geomspace(1 / 4, 4, 24)):
            yield {one.name: one.nearest(factor * values[one.name])}


class SampledShapes(_Shapes):
    """The same points and the same bins serve every step, so the curve changes smoothly.

    Only a change of geometry is counted again.
    """

    is_cheap = False

    def __init__(
        self,
        options: FitOptions,
        parameters: Parameters,
        sample: Sample,
        coordinator: Coordinator,
        points: int,
    ) -> None:
        super().__init__(options, parameters, sample)
        contrasts = {name: parameters[f"{name}.contrast"] for name in self._layers}
        empty = {name for name, one in contrasts.items() if not one.free and one.value == 0}
        self._filling = Filling(
            self._first, points, options.seed, options.sampling, options.overlap, empty
        )
        self._coordinator, self.points = coordinator, self._filling.points
        self._start = self._filling.model(self._first)
        q_max = np.hypot(sample.data.q, sample.data.slit).max()
        self.width = options.bin_width or usual_width(
            options.accuracy, q_max, self._start.reach, "shapes"
        )
        for one in self._geometry:  # a difference below a bin would mostly measure the binning
            turn = math.degrees(4 * self.width / self._start.reach)
            one.size, one.step = 2 * self.width if one.unit == "Å" else turn, 1.0
        self._counted = lru_cache(2 * len(self._geometry) + 2)(self._count)

    def __call__(self, values: Values) -> np.ndarray:
        return self._observed(values, lambda curve: curve.intensity)

    def sample_deviations(self, values: Values) -> np.ndarray:
        return self._observed(values, Curve.sample_deviations)

    def first_queries(self) -> list[Query]:
        """Of the start, and of either side of it in each parameter that moves points."""
        return self._queries(self._start) * (1 + 2 * sum(one.free for one in self._geometry))

    def _observed(self, values: Values, quantity: Callable[[Curve], np.ndarray]) -> np.ndarray:
        distances = self._counted(tuple((one.name, values[one.name]) for one in self._geometry))
        factors = Contrasts(self._contrasts(values))
        return self._sample(
            lambda q: quantity(Curve(distances, factors, q)),
            distances.reach,
            _equivalent_radius(self._shapes(values)),
            values,
        )

    def _count(self, geometry: tuple[tuple[str, float], ...]) -> Distances:
        model = self._filling.model(self._shapes(dict(geometry)))
        return count_distances(
            self._coordinator, model, self._queries(model), self.width, resumable=False
        )

    def _queries(self, model: Scatterers) -> list[Query]:
        return distance_queries(model, self.width, precision=self._options.precision)
