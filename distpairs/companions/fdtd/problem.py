"""A job's medium, sources and probes, with every default worked out and every check made."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from distpairs.base.errors import InputError
from distpairs.base.host import require_memory
from distpairs.companions.fdtd.fields import Medium, Taps, disc
from distpairs.companions.fdtd.options import FdtdOptions, Point, Source
from distpairs.io.tables import open_table

MOST_TAPS = 64
# In half-widths of the map: off its symmetries, and off the nodes of a disc's low modes.
SOURCE_PLACE = Point(0.78, 0.25)
PROBE_PLACES = (Point(-0.31, 0.12), Point(0.17, -0.58), Point(-0.62, -0.57))
CUT_OFF = 6  # standard deviations from a pulse's peak, where float32 no longer holds it

ABSORBER = 16  # cells
CROSSINGS = 250  # of the grid by light, which sets the lowest modes some 30 lobes apart
USUAL_ROOT = 4  # 2π f R of the default source: amid the first Bessel zeros
ENERGY_SAMPLES = 200
ENERGY_UNIT = 48  # steps: a multiple of every usual depth, so that no pass is cut short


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


@dataclass(frozen=True)
class Problem:
    medium: Medium
    taps: Taps
    waveforms: list[Waveform]
    sources: list[Point]
    probes: list[Point]
    probe_taps: np.ndarray
    energy_every: int
    wavelength: float  # the shortest of any source in any material, in cells

    @classmethod
    def of(cls, options: FdtdOptions) -> Self:
        if options.permittivity is None:
            permittivity, absorber = disc(options.radius or 0), 0
        else:
            permittivity = read_map(options.permittivity)
            absorber = ABSORBER if options.absorber is None else options.absorber
        medium = Medium.of(permittivity, options.polarization == "te", absorber, options.time_step)

        # Of the disc of vacuum that light would find as large.
        area = permittivity.sum(where=np.isfinite(permittivity), dtype=float)
        radius = options.radius or max(math.sqrt(area / math.pi), 2)
        steps = options.steps or math.ceil(CROSSINGS * 2 * radius / options.time_step)
        usual_every = ENERGY_UNIT * math.ceil(steps / ENERGY_SAMPLES / ENERGY_UNIT)
        every = options.energy_every or usual_every

        frequency, given = USUAL_ROOT / (2 * math.pi * radius), options.every_source()
        waveforms = [Waveform.of(source, frequency, options.time_step) for source in given]
        sources = [source.at or usual_place(SOURCE_PLACE, permittivity) for source in given]
        probes = options.probes or [usual_place(place, permittivity) for place in PROBE_PLACES]
        cells = [cell_of(place, permittivity, "source") for place in sources]
        cells += [cell_of(place, permittivity, "probe") for place in probes]
        taps, numbers = make_taps(medium, cells, waveforms, steps)
        densest = permittivity.max(where=np.isfinite(permittivity), initial=0)
        wavelength = 1 / max(each.frequency for each in waveforms) / math.sqrt(densest)
        probe_taps = numbers[len(sources) :]
        return cls(medium, taps, waveforms, sources, probes, probe_taps, every, wavelength)

    @property
    def steps(self) -> int:
        return len(self.taps.drive)

    @property
    def settled(self) -> int:
        """The step by which every pulse is over, and every continuous source has risen."""
        times = [each.rise_time * (1 if each.continuous else 2) for each in self.waveforms]
        return math.ceil(max(times) / self.medium.time_step) + 1


def read_map(given: Path | np.ndarray) -> np.ndarray:
    """A map as float32, with inf for its zeros, which stand for metal."""
    if isinstance(given, Path):
        with open_table(given) as table:
            columns = range(len(table.names))
            after_separator = (table.text(columns[-1]) == "").all()  # one that ends each line
            values = table.numbers(columns[:-1] if after_separator else columns)
            _require_dielectric(values, table.where)
    else:
        values = given
        _require_dielectric(values, "the map's row {} and column {} (from 0)".format)
    return np.where(values == 0, np.float32(np.inf), values.astype(np.float32))


def _require_dielectric(values: np.ndarray, place: Callable[[int, int], str]) -> None:
    if values.ndim != 2 or min(values.shape) < 2 or values.dtype.kind not in "fiub":
        raise InputError(
            "a permittivity map has a real number for each cell of 2 × 2 or more, "
            f"and this one is {values.dtype} of shape {values.shape}"
        )
    if not (good := (values >= 0) & (values < 1e30)).all():
        row, column = np.argwhere(~good)[0].tolist()
        raise InputError(
            f"{place(row, column)}: a permittivity is finite and positive, or 0 for metal, "
            f"not {values[row, column]:g}"
        )
    if not values.any():
        raise InputError("the whole map is 0, which is metal")
