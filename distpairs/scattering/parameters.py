"""The numbers of a fit's model by name, which of them vary, and within what bounds."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from distpairs.base.errors import InputError
from distpairs.scattering.options import MAX_SPREAD, FitOptions
from distpairs.scattering.shapes import Shape, layers_of

_SMALLEST = 1e-3  # Å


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


def reshaped(shapes: Sequence[Shape], values: Mapping[tuple[int | str, ...], float]) -> list[Shape]:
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
