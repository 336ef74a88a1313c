"""Generated catalogues on one octant of the sky, with a known w(θ)."""

import math
import re
from dataclasses import dataclass
from typing import Self

import numpy as np

from distpairs.base.errors import InputError
from distpairs.pairs.points import MAX_POINTS

CLUSTER_SIZES = [math.radians(0.1 * 3.0**k / 60) for k in range(8)]  # Gaussian σ, from 0.1′ to 3.6°
AMPLITUDES = [(size / math.radians(1 / 60)) ** -0.8 for size in CLUSTER_SIZES]  # parts of w(0)
OCTANT = math.pi / 2  # steradians


@dataclass(frozen=True)
class Mock:
    kind: str
    count: int
    seed: int = 0

    @classmethod
    def parse(cls, text: str) -> Self:
        found = re.fullmatch(r"mock:(clustered|even):(\d+)(?::(\d+))?", text.lower())
        if not found or not 1 <= int(found[2]) <= MAX_POINTS:
            raise InputError(
                f"expected mock:clustered:N[:SEED] or mock:even:N[:SEED], with N from 1 to "
                f"{MAX_POINTS:,}, not {text!r}"
            )
        return cls(found[1], int(found[2]), int(found[3] or 0))

    def __str__(self) -> str:
        return f"mock:{self.kind}:{self.count}:{self.seed}"

    def columns(self) -> dict[str, np.ndarray]:
        clustered = self.kind == "clustered"
        rng = np.random.default_rng([self.seed, self.count, clustered])
        ra, dec = (clustered_sky if clustered else even_sky)(self.count, rng)
        return {"ra [deg]": ra, "dec [deg]": dec}


def even_sky(count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """RA and Dec in degrees."""
    return rng.uniform(0, 90, count), np.degrees(np.arcsin(rng.random(count)))


def clustered_sky(count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """RA and Dec in degrees of a Thomas process: Gaussian clusters, of several sizes."""
    share = 1 / len(CLUSTER_SIZES)
    clusters = np.rint(share**2 * OCTANT / (4 * np.pi * np.square(CLUSTER_SIZES) * AMPLITUDES))
    members = rng.multinomial(count, np.full(len(CLUSTER_SIZES), share))
    parts = []
    for sigma, parents, children in zip(CLUSTER_SIZES, clusters, members, strict=True):
        centres = rng.normal(size=(int(parents), 3))
        centres /= np.linalg.norm(centres, axis=1, keepdims=True)
        parts.append(rng.choice(centres, children) + rng.normal(0, sigma, (children, 3)))
    x, y, z = np.abs(np.concatenate(parts)).T  # folding keeps the mean density even
    return np.degrees(np.arctan2(y, x)), np.degrees(np.arctan2(z, np.hypot(x, y)))


def clustered_w(radians: np.ndarray) -> np.ndarray:
    """The expected w of `clustered_sky`: near θ^−0.8 between 0.3′ and 3°."""
    return np.exp(-np.square(radians[..., None] / 2 / CLUSTER_SIZES)) @ AMPLITUDES
