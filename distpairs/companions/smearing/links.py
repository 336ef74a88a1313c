"""The links of a slab on a device of any kind."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Self

import numpy as np

from distpairs.companions.slabs import Slabs
from distpairs.companions.smearing.options import ROUNDS, SmearOptions, Storage
from distpairs.companions.stencil import Stencil

# kernels/companions/smearing/storage.h says why half is fixed point.
STORED: dict[str, np.dtype] = {
    "double": np.dtype(np.float64),
    "single": np.dtype(np.float32),
    "half": np.dtype(np.int16),
}
FIXED_ONE = 32767


@dataclass(frozen=True)
class Smearing:
    alpha: float
    steps: int
    spatial: bool = False
    storage: Storage = "double"
    rounds: int = 0  # of the iterated projection; 0 is the exact one

    @classmethod
    def of(cls, options: SmearOptions) -> Self:
        rounds = (options.rounds or ROUNDS) if options.projection == "iterated" else 0
        return cls(options.alpha or 0, options.steps, options.spatial, options.storage, rounds)

    @property
    def stored(self) -> np.dtype:
        return STORED[self.storage]

    @property
    def bits(self) -> int:
        return 8 * self.stored.itemsize

    @property
    def weights(self) -> np.ndarray:
        """Of a link and of each staple, in the type that is computed in."""
        weights = [1 - self.alpha, self.alpha / (4 if self.spatial else 6)]
        return np.array(weights, np.float64 if self.storage == "double" else np.float32)

    def packed(self, field: np.ndarray) -> np.ndarray:
        """A complex field as it is stored, with a last axis for the two parts."""
        parts = np.ascontiguousarray(field)[..., None].view(field.real.dtype)
        if self.storage == "half":
            parts = np.rint(np.clip(parts, -1, 1) * FIXED_ONE)
        return parts.astype(self.stored, copy=False)

    def unpacked(self, parts: np.ndarray) -> np.ndarray:
        if self.storage == "half":
            parts = parts / np.float32(FIXED_ONE)
        return parts.view(np.result_type(parts, np.complex64))[..., 0]


class Links(Stencil):
    """Layers are time slices, as `Smearing.packed` gives them: [t, z, y, x, μ, row, column, 2].

    A pass also measures the links that it smears, and a pass of no steps only measures.
    """

    periodic, layers_are = True, "time slices"

    def __init__(self, slabs: Slabs, smearing: Smearing, space: tuple[int, ...]) -> None:
        super().__init__(slabs, (*space, 4, 3, 3, 2), smearing.stored)
        self.smearing = smearing
        self.nz, self.ny, self.nx = space
        self.nt = len(slabs.own) + 2 * slabs.ghosts

    @abstractmethod
    def measures(self) -> np.ndarray:
        """[step, part, 3]: Σ Re Tr(U staples†) over some of the own links in space, the same in
        time, and the square of their worst unitarity error."""
