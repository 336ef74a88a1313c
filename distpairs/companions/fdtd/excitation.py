"""Sources and probes: where they lie on the grid, and what drives them."""

import math
from dataclasses import dataclass

import numpy as np

from distpairs.base.errors import InputError
from distpairs.base.host import require_memory
from distpairs.companions.fdtd.fields import Taps
from distpairs.companions.fdtd.medium import Medium
from distpairs.companions.fdtd.options import Point, Source

MOST_TAPS = 64
# In half-widths of the map: off its symmetries, and off the nodes of a disc's low modes.
SOURCE_PLACE = Point(0.78, 0.25)
PROBE_PLACES = (Point(-0.31, 0.12), Point(0.17, -0.58), Point(-0.62, -0.57))
CUT_OFF = 6  # standard deviations from a pulse's peak, where float32 no longer holds it


@dataclass(frozen=True)
class Waveform:
    """A sine under a Gaussian, or under its rising half. A pulse is odd, so it has no mean."""

    continuous: bool
    frequency: float
    bandwidth: float
    amplitude: float

    @classmethod
    def of(cls, source: Source, usual_frequency: float, time_step: float) -> "Waveform":
        frequency = source.frequency or usual_frequency
        if frequency * time_step >= 0.5:
            raise InputError(
                f"a frequency of {frequency:g} has under two steps a period: frequencies are in "
                "units of the speed of light over the size of a cell"
            )
        continuous = source.waveform == "continuous"
        return cls(continuous, frequency, source.bandwidth or 0.4 * frequency, source.amplitude)

    @property
    def rise_time(self) -> float:
        return CUT_OFF / (2 * math.pi * self.bandwidth)

    def at(self, times: np.ndarray) -> np.ndarray:
        since_peak = times - self.rise_time
        deviations = CUT_OFF * since_peak / self.rise_time
        if self.continuous:
            deviations = np.minimum(deviations, 0)
        envelope = np.exp(-(deviations**2) / 2) * (deviations <= CUT_OFF)
        return self.amplitude * envelope * np.sin(2 * math.pi * self.frequency * since_peak)

    @property
    def band(self) -> tuple[float, float]:
        """Where a pulse's spectrum is above a hundredth of its peak."""
        return self.frequency - 3 * self.bandwidth, self.frequency + 3 * self.bandwidth


def cell_of(place: Point, permittivity: np.ndarray, what: str) -> tuple[int, int]:
    """The row and column of the map that are nearest to a place."""
    height, width = permittivity.shape
    row, column = math.floor(height / 2 + place.y), math.floor(width / 2 + place.x)
    if not (0 <= row < height and 0 <= column < width):
        raise InputError(
            f"the {what} at {place.x:g},{place.y:g} is off the grid, which reaches "
            f"±{width / 2:g},±{height / 2:g} cells from its centre"
        )
    if np.isinf(permittivity[row, column]):
        raise InputError(f"the {what} at {place.x:g},{place.y:g} lies in metal")
    return row, column


def usual_place(share: Point, permittivity: np.ndarray) -> Point:
    """One of the default places, or the nearest cell to it that is not metal."""
    middle = (np.array(permittivity.shape) - 1) / 2
    cell = np.rint(middle * (1 + np.array([share.y, share.x]))).astype(int)
    if np.isinf(permittivity[*cell]):
        free = np.argwhere(np.isfinite(permittivity))
        cell = free[((free - cell) ** 2).sum(axis=1).argmin()]
    y, x = (cell - middle).tolist()
    return Point(x, y)


def make_taps(
    medium: Medium, cells: list[tuple[int, int]], waveforms: list[Waveform], steps: int
) -> tuple[Taps, np.ndarray]:
    """Taps at the map's `cells`, of which the first have the waveforms; and each cell's tap."""
    distinct, taps = np.unique(cells, axis=0, return_inverse=True)
    if len(distinct) > MOST_TAPS:
        raise InputError(f"there may be {MOST_TAPS} sources and probes in all, not {len(distinct)}")
    require_memory(40 * steps * len(distinct), f"the record of {steps:,} steps")
    drive, taps = np.zeros((steps, len(distinct)), np.float32), taps.ravel()
    for tap, waveform in zip(taps, waveforms, strict=False):
        drive[:, tap] += waveform.at((np.arange(steps) + 0.5) * medium.time_step)
    return Taps((distinct + medium.margin).astype(np.int32), drive), taps
