"""Fills shapes with pseudo-electrons, which move smoothly when the shapes change.

Sobol points avoid each other, so the pairs within one sample are biased: they lack the near ones.
Pairs between independently scrambled samples are not, and keep the low noise. So a model is
several samples, only pairs between them count, and their scatter measures the noise.
"""

from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from distpairs.scattering.options import Overlap, Sampling
from distpairs.scattering.scatterers import Group, Scatterers
from distpairs.scattering.shapes import Layer, Shape, Sphere, layers_of

SAMPLES = 8
_BITS = 32


class _Piece(NamedTuple):
    """A core, a spherical shell, or what a shell adds as it grows along one axis."""

    layer: Layer
    inner: np.ndarray  # half-axes; zeros for a core
    outer: np.ndarray
    volume: float


class Filling:
    """Points in unit solids, drawn once. `model` maps them into shapes of the same kinds."""

    def __init__(
        self,
        shapes: Sequence[Shape],
        points: int,
        seed: int,
        sampling: Sampling = "sobol",
        overlap: Overlap = "add",
        empty: Collection[str] = (),
    ) -> None:
        self._sampling, self._overlap, self._empty = sampling, overlap, empty
        pieces = list(self._pieces(shapes))
        volumes = np.array([piece.volume for piece in pieces])
        sizes = np.maximum(np.rint(volumes / volumes.sum() * points / SAMPLES), 1).astype(int)
        self.points = SAMPLES * int(sizes.sum())
        rng = np.random.default_rng(seed)
        self._units = [
            [
                _unit_solid(
                    _sobol(size, rng) if sampling == "sobol" else rng.random((3, size)),
                    shapes[piece.layer.shape].round_axes,
                )
                for piece, size in zip(pieces, sizes, strict=True)
            ]
            for _ in range(SAMPLES)
        ]

    def model(self, shapes: Sequence[Shape]) -> Scatterers:
        pieces = list(self._pieces(shapes))
        clouds = [
            [self._group(shapes, *pair) for pair in zip(pieces, units, strict=True)]
            for units in self._units
        ]
        contrasts = {piece.layer.name: piece.layer.contrast for piece in pieces}
        is_random = self._sampling == "random"
        return Scatterers("shapes", clouds, contrasts, (), SAMPLES, independent_points=is_random)

    def _group(self, shapes: Sequence[Shape], piece: _Piece, unit: np.ndarray) -> Group:
        shape = shapes[piece.layer.shape]
        positions = shape.place(_stretch(unit, piece, shape))
        for later in shapes[piece.layer.shape + 1 :] if self._overlap == "replace" else ():
            positions = positions[~later.contains(positions)]
        return Group(piece.layer.name, piece.volume / (SAMPLES * len(unit)), positions)

    def _pieces(self, shapes: Sequence[Shape]) -> Iterator[_Piece]:
        for layer in layers_of(shapes):
            if layer.name in self._empty:
                continue
            shape = shapes[layer.shape]
            outer = shape.half_axes(layer.depth)
            steps = [shape.half_axes(layer.depth - 1) if layer.depth else np.zeros(3), outer]
            if layer.depth and not isinstance(shape, Sphere):
                steps = [np.where(np.arange(3) < grown, outer, steps[0]) for grown in range(4)]
            for inner, outer in pairwise(steps):
                volume = shape.unit_volume * float(outer.prod() - inner.prod())
                yield _Piece(layer, inner, outer, volume)


def _stretch(unit: np.ndarray, piece: _Piece, shape: Shape) -> np.ndarray:
    """An even density in the unit solid becomes an even density in the piece."""
    if not piece.layer.depth:
        return unit * piece.outer
    if isinstance(shape, Sphere):
        cubed = np.einsum("ij,ij->i", unit, unit) ** 1.5
        inner, outer = piece.inner[0] ** 3, piece.outer[0] ** 3
        return unit * np.cbrt(inner / cubed + (outer - inner))[:, None]
    # Each half of a chord along the growing axis moves to where that chord has grown.
    axis = int(np.argmax(piece.outer - piece.inner))
    across = [k for k in range(shape.round_axes) if k != axis and axis < shape.round_axes]
    half_chord = np.sqrt(np.maximum(1 - (unit[:, across] ** 2).sum(axis=1), 0))
    points = unit * piece.outer
    points[:, axis] += piece.inner[axis] * (np.copysign(half_chord, unit[:, axis]) - unit[:, axis])
    return points


def _unit_solid(cube: np.ndarray, round_axes: int) -> np.ndarray:
    """Maps [3, N] in the unit cube to (N, 3) in a box, a cylinder or a ball, keeping volumes."""
    if not round_axes:
        return 2 * cube.T - 1
    z, angle = 2 * cube[1] - 1, 2 * np.pi * cube[2]
    if round_axes == 2:
        from_axis = np.sqrt(cube[0])
    else:
        radius = np.cbrt(cube[0])
        from_axis, z = radius * np.sqrt(1 - z * z), radius * z
    return np.stack([from_axis * np.cos(angle), from_axis * np.sin(angle), z], axis=1)


def _sobol(count: int, rng: np.random.Generator) -> np.ndarray:
    """[3, count], with a linear scramble and a shift. SciPy's takes half a second to import."""
    bits = np.arange(_BITS)
    directions = [(1, 1, 1), (1, 3, 3)]
    while 2 ** len(directions) < count:  # the polynomials x + 1 and x² + x + 1
        (_, _, before), (_, second, third) = directions[-2:]
        directions.append((1, 2 * second ^ second, 2 * third ^ 4 * before ^ before))
    scramble = rng.integers(0, 1 << bits, (3, _BITS)) | 1 << bits
    points = rng.integers(0, 1 << _BITS, (3, 1))
    for k, direction in enumerate(np.array(directions)):
        digits = (direction[:, None] << (_BITS - 1 - k)) >> bits & 1
        step = np.bitwise_xor.reduce(digits * scramble, axis=1, keepdims=True)
        points = np.hstack([points, points ^ step])
    return (points[:, :count] + 0.5) / 2**_BITS
