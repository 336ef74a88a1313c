"""The jobs that `scale` makes up for itself, at any size."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

import numpy as np

from distpairs.jobs.kinds import KINDS
from distpairs.jobs.options import JobOptions

Example = Literal["ball", "survey"]
Job = tuple[str, JobOptions]  # with its kind

RADIUS = 108
EDGES = np.linspace(0, 2 * RADIUS, 21_601)

SURVEY = {"weights": "WEIGHT", "omega_m": 0.315, "bins": "lin:0:200:200", "mu_bins": 100}
SURVEY_REGIONS, LEAST_GALAXIES = 128, 20_000


def ball(pairs: float) -> np.ndarray:
    """Random points with about this many pairs, all of which cost the same to count."""
    return ball_of(max(math.isqrt(int(2 * pairs)) + 1, 2))


def ball_of(size: int) -> np.ndarray:
    rng = np.random.default_rng(0)
    points = rng.normal(size=(size, 3))
    return points * (RADIUS * np.cbrt(rng.random(size)) / np.linalg.norm(points, axis=1))[:, None]


def patch(size: int, seed: int) -> np.ndarray:
    """A table of weighted points, which are even over an eighth of the sky from z = 0.4 to 1.1."""
    uniform = np.random.default_rng(seed).uniform
    columns = {
        "RA": uniform(120, 240, size),
        "DEC": np.degrees(np.arcsin(uniform(0, 0.75, size))),
        "Z": np.cbrt(uniform(0.4**3, 1.1**3, size)),
        "WEIGHT": uniform(0.5, 1.5, size),
    }
    return np.rec.fromarrays([*columns.values()], [(name, float) for name in columns])


def _ball_job(pairs: float, folder: Path) -> Job:
    np.save(folder / "ball.npy", ball(pairs))
    return _job("count", folder, points=folder / "ball.npy", bins=EDGES)


def _survey_job(pairs: float, folder: Path) -> Job:
    """Galaxies, and two sets of twice as many randoms: DD, DR and RR have 8.5 N² pairs."""
    galaxies = max(round(math.sqrt(pairs / 8.5)), LEAST_GALAXIES)
    files = [folder / f"{name}.npy" for name in ("galaxies", "randoms-0", "randoms-1")]
    for seed, file in enumerate(files):
        np.save(file, patch(galaxies * (1 + (seed > 0)), seed))
    return _job("xi", folder, data=files[0], randoms=files[1:], jackknife=SURVEY_REGIONS, **SURVEY)


def _job(kind: str, folder: Path, **values: Any) -> Job:
    return kind, KINDS[kind].load("options").parse(values | {"output": folder / "result.h5"})


# Each writes into a folder the files of a job with about so many pairs.
EXAMPLES: dict[Example, Callable[[float, Path], Job]] = {"ball": _ball_job, "survey": _survey_job}
