"""Solids with shells, placed and turned. Each is a unit solid stretched along its axes."""

import math
import re
import tomllib
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, ClassVar, Literal, NamedTuple

import numpy as np
from pydantic import Field, PlainSerializer, PlainValidator

from distpairs.base.errors import InputError
from distpairs.base.options import Accepts, Options, Several, converted_to

Length = Annotated[float, Field(gt=0), converted_to("Angstrom")]
Vector = tuple[float, float, float]


class Shell(Options):
    """Adds its thickness to each half-axis, so it covers the ends of a cylinder too."""

    thickness: Length
    contrast: float = 1.0
    name: str | None = None


class Shape(Options):
    """The unit solid spans −1 to 1. It is round in its first `round_axes` axes, else flat."""

    round_axes: ClassVar[int]
    unit_volume: ClassVar[float]

    kind: str
    contrast: float = 1.0
    name: str | None = None
    shells: Several[Shell] = Field(default_factory=list)  # from the inside out
    position: Vector = (0, 0, 0)
    rotation: Vector = (0, 0, 0)  # degrees about the fixed x, then y, then z axis

    def core_axes(self) -> Vector:
        raise NotImplementedError

    def half_axes(self, shells: int | None = None) -> np.ndarray:
        """Of the core with that many shells; by default, with all."""
        return np.add(self.core_axes(), sum(shell.thickness for shell in self.shells[:shells]))

    def turn(self) -> np.ndarray:
        """The matrix from the shape's own axes to the model's."""
        matrix = np.eye(3)
        for axis, angle in enumerate(np.radians(self.rotation)):
            plane, cos, sin = [(axis + 1) % 3, (axis + 2) % 3], np.cos(angle), np.sin(angle)
            matrix[plane] = np.array([[cos, -sin], [sin, cos]]) @ matrix[plane]
        return matrix

    def place(self, own: np.ndarray) -> np.ndarray:
        return (own @ self.turn().T if any(self.rotation) else own) + self.position

    def contains(self, points: np.ndarray) -> np.ndarray:
        """Whether each point is within the outermost shell, or on its surface."""
        squares = ((points - self.position) @ self.turn() / self.half_axes()) ** 2
        round_part, flat = np.hsplit(squares, [self.round_axes])
        return (round_part.sum(axis=1) <= 1 + 1e-12) & (flat <= 1 + 1e-12).all(axis=1)


class Sphere(Shape):
    round_axes, unit_volume = 3, 4 / 3 * math.pi
    kind: Literal["sphere"]
    radius: Length

    def core_axes(self) -> Vector:
        return self.radius, self.radius, self.radius


class Ellipsoid(Shape):
    round_axes, unit_volume = 3, 4 / 3 * math.pi
    kind: Literal["ellipsoid"]
    radius: Length  # along x, and along y unless radius_y is given
    radius_y: Length | None = None
    radius_z: Length

    def core_axes(self) -> Vector:
        return self.radius, self.radius_y or self.radius, self.radius_z


class Cylinder(Shape):
    round_axes, unit_volume = 2, 2 * math.pi
    kind: Literal["cylinder"]
    radius: Length
    length: Length  # along z

    def core_axes(self) -> Vector:
        return self.radius, self.radius, self.length / 2


class Box(Shape):
    round_axes, unit_volume = 0, 8.0
    kind: Literal["box"]
    width: Length
    depth: Length
    height: Length

    def core_axes(self) -> Vector:
        return self.width / 2, self.depth / 2, self.height / 2


_KINDS: dict[str, type[Shape]] = {c.__name__.lower(): c for c in (Sphere, Ellipsoid, Cylinder, Box)}


def parse_shape(given: Any) -> Shape:
    """From a table, or from "sphere:radius=20,contrast=2", whose keys are an inline TOML table."""
    if isinstance(given, Shape):
        return given
    if isinstance(given, str):
        kind, _, keys = given.partition(":")
        keys = re.sub(r"(?i)\b(name\s*=\s*)([\w.-]+)", r'\1"\2"', keys)  # a shell eats quotes
        keys = re.sub(r"(?<![\w.])\.(?=\d)", "0.", keys)  # TOML takes neither .33
        keys = re.sub(r"(?<=\d)\.(?=[eE][-+]?\d|\s*([,}\]]|$))", ".0", keys)  # nor 20.
        try:
            given = tomllib.loads(f"keys = {{{keys}}}")["keys"] | {"kind": kind.strip()}
        except tomllib.TOMLDecodeError:
            raise InputError(
                f"expected KIND:KEY=VALUE,… such as cylinder:radius=20,length=80, not {given!r}"
            ) from None
    if not isinstance(given, Mapping):
        raise InputError(f"expected a table with a kind and its sizes, not {given!r:.80}")
    named = next((str(value) for key, value in given.items() if key.lower() == "kind"), "")
    if named.lower() not in _KINDS:
        raise InputError(f"kind must be one of {', '.join(_KINDS)}, not {named!r}")
    return _KINDS[named.lower()].parse(given)


AnyShape = Annotated[
    Shape,
    PlainValidator(parse_shape),
    PlainSerializer(lambda shape: shape.model_dump(mode="json")),
    Accepts("str | Mapping[str, Any]"),
]


class Layer(NamedTuple):
    """A core (depth 0) or a shell (1, 2, …) of `shapes[shape]`."""

    name: str
    contrast: float
    shape: int
    depth: int


def layers_of(shapes: Sequence[Shape]) -> list[Layer]:
    """One without a name is called after its kind, or "shell"; numbered if there are several."""
    parts = [
        (part, k, depth, "shell" if depth else shape.kind)
        for k, shape in enumerate(shapes)
        for depth, part in enumerate(list[Shape | Shell]([shape, *shape.shells]))
    ]
    unnamed = [None if part.name else word for part, _, _, word in parts]
    layers, contrasts = [], dict[str, float]()
    for index, (part, k, depth, word) in enumerate(parts):
        number = unnamed[: index + 1].count(word) if unnamed.count(word) > 1 else ""
        name = part.name or f"{word}{number}"
        if contrasts.setdefault(name, part.contrast) != part.contrast:
            raise InputError(f"the layers named {name!r} must have one contrast")
        layers.append(Layer(name, part.contrast, k, depth))
    return layers
