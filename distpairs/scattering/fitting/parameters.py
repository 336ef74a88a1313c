"""The numbers of a model, and which of them the options free or hold."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from distpairs.base.errors import InputError
from distpairs.scattering.fitting.options import MAX_SPREAD, FitOptions

Values = Mapping[str, float]


@dataclass
class Parameter:
    name: str
    value: float
    low: float = -math.inf
    high: float = math.inf
    unit: str = ""
    free: bool = False
    size: float = 1.0  # of a change that matters; the solver's differences are `step` of it
    step: float = 1e-2
    start: float | None = None  # once it is freed, if the user gave none; NaN for midway
    limits: tuple[float, float] | None = None  # of the user's bounds, if wider than the usual
    # Where it lives among the shapes' options. Layers of one name share their parameters.
    places: list[tuple[int | str, ...]] = field(default_factory=list)

    def nearest(self, value: float) -> float:
        """Within the bounds."""
        return float(min(max(value, self.low), self.high))


Parameters = dict[str, Parameter]


def linear(options: FitOptions) -> list[Parameter]:
    """The scale and the background. One that is not given is NaN until the solver finds it."""
    return [
        Parameter(name, math.nan if given is None else given, low, free=given is None)
        for name, given, low in (
            ("scale", options.scale, 0),
            ("background", options.background, -math.inf),
        )
    ]


def spread(options: FitOptions) -> Parameter:
    start = None if options.spread else 0.05  # since χ² has no slope at 0
    return Parameter("spread", options.spread, 0, MAX_SPREAD, size=0.1, start=start)


def _size_contrasts(parameters: Parameters) -> None:
    """A change that matters is one like the largest."""
    contrasts = [one for name, one in parameters.items() if name.endswith(".contrast")]
    for one in contrasts:
        one.size = max(abs(other.value) for other in contrasts)
        if not one.size:
            raise InputError("every contrast is 0, so the model does not scatter")


def chosen(every: Iterable[Parameter], options: FitOptions) -> Parameters:
    parameters = {one.name: one for one in every}
    varied = set()
    for word in options.vary:
        name, _, bounds = word.partition("=")
        for one in _named(parameters, name.strip(), "vary"):
            _free(one, bounds)
            varied.add(one.name)
    for word in options.hold:
        name, _, value = word.partition("=")
        for one in _named(parameters, name.strip(), "hold"):
            if one.name in varied:
                raise InputError(f"{one.name} is both varied and held")
            _hold(one, value)
    _size_contrasts(parameters)
    return parameters


def _named(parameters: Parameters, name: str, option: str) -> list[Parameter]:
    """The layer may be left out of a name that is unique without it. u is every element's."""
    matches = [full for full in parameters if f".{full}".lower().endswith(f".{name}".lower())]
    matches = [name] if name in matches else matches
    if name.lower() == "u" and (each := [k for k in parameters if k.startswith("u.")]):
        matches = each
    elif len(matches) != 1:
        usual = [full for full in parameters if full.count(".") < 2]
        raise InputError(f"{option}: {name!r} must be one of {', '.join(matches or usual)}")
    return [parameters[full] for full in matches]


def _free(parameter: Parameter, bounds: str) -> None:
    least, most = parameter.limits or (parameter.low, parameter.high)
    try:
        low, high = (bounds or ":").split(":")
        parameter.low = max(least, float(low or parameter.low))
        parameter.high = min(most, float(high or parameter.high))
    except ValueError:
        raise InputError(f"vary: expected {parameter.name}=LOW:HIGH, not {bounds!r}") from None
    if not parameter.low < parameter.high:
        raise InputError(f"vary: the bounds {bounds} leave {parameter.name} no room")
    if parameter.start is not None:
        midway = (parameter.low + parameter.high) / 2
        midway = midway if math.isfinite(midway) else parameter.value
        if math.isinf(start := midway if math.isnan(parameter.start) else parameter.start):
            raise InputError(f"vary: give {parameter.name}=LOW:HIGH, and it starts midway")
        parameter.value = parameter.nearest(start)
    if parameter.value < parameter.low or parameter.value > parameter.high:
        raise InputError(f"vary: {parameter.name} starts at {parameter.value:g}, outside {bounds}")
    parameter.free = True


def _hold(parameter: Parameter, value: str) -> None:
    least, most = parameter.limits or (parameter.low, parameter.high)
    try:
        parameter.value, parameter.free = float(value or parameter.value), False
    except ValueError:
        parameter.value = math.nan
    if not (least <= parameter.value <= most and math.isfinite(parameter.value)):
        raise InputError(
            f"hold: expected {parameter.name}=VALUE, from {least:g} to {most:g}, not {value!r}"
        )
