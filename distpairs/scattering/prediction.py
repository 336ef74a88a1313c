"""The curve that a fit's parameters predict, as the instrument would see it."""

import math
from collections.abc import Callable, Mapping
from functools import lru_cache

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
from distpairs.scattering.options import FitOptions
from distpairs.scattering.parameters import Parameter, reshaped
from distpairs.scattering.sampling import Filling
from distpairs.scattering.scatterers import Scatterers
from distpairs.scattering.shapes import Shape, layers_of

Values = Mapping[str, float]

Curves = Callable[[np.ndarray], np.ndarray]  # q -> [..., q]

_SIZES = np.linspace(-7, 4, 221)  # standard deviations from the size that scatters most
_RESOLUTION = np.linspace(-4, 4, 41)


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
        return reshaped(self._options.shape, changed)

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
