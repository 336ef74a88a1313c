"""A job's options, with every default worked out and every check made."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from distpairs.base.errors import InputError
from distpairs.companions.fdtd import excitation
from distpairs.companions.fdtd.excitation import Waveform
from distpairs.companions.fdtd.fields import Taps
from distpairs.companions.fdtd.medium import Medium, disc
from distpairs.companions.fdtd.options import FdtdOptions, Point
from distpairs.io.tables import open_table

ABSORBER = 16  # cells
CROSSINGS = 250  # of the grid by light, which sets the lowest modes some 30 lobes apart
USUAL_ROOT = 4  # 2π f R of the default source: amid the first Bessel zeros
ENERGY_SAMPLES = 200
ENERGY_UNIT = 48  # steps: a multiple of every usual depth, so that no pass is cut short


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
        usual = excitation.usual_place
        sources = [source.at or usual(excitation.SOURCE_PLACE, permittivity) for source in given]
        probes = options.probes or [usual(place, permittivity) for place in excitation.PROBE_PLACES]
        cells = [excitation.cell_of(place, permittivity, "source") for place in sources]
        cells += [excitation.cell_of(place, permittivity, "probe") for place in probes]
        taps, numbers = excitation.make_taps(medium, cells, waveforms, steps)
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
