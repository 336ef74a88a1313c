"""Drives the FPGA designs. The host lists and sends tasks while the units count earlier ones."""

from collections import deque
from dataclasses import dataclass, field

import numpy as np

from distpairs.counting.driver import Driver
from distpairs.counting.fpga_designs import PairDesign, designs_for
from distpairs.counting.fpga_numbers import in_bits
from distpairs.counting.fpga_tasks import TASK, list_tasks
from distpairs.devices.fpga import Buffer, Event, Fpga, Pipeline
from distpairs.errors import InputError
from distpairs.pairs.histogram import Sums
from distpairs.pairs.tiles import Layout, Tiles

TRAY_TASKS, TRAY_TALLIES = 1 << 12, 1 << 18
LISTED_TASKS = 1 << 17  # at a time, which bounds the host's memory
BOARD_LANE_RATE, EMULATOR_RATE = 1e8, 2e7  # pairs a second


@dataclass
class Tray:
    """Room for one launch of a unit. Each has two: one is filled or emptied while it counts."""

    tasks: Buffer
    tallies: Buffer
    events: list[Event] = field(default_factory=list)

    def wait(self) -> None:
        while self.events:
            self.events.pop().wait()


class FpgaDriver(Driver):
    def __init__(self, device: Fpga) -> None:
        self._device, self._cancelled = device, False

    def check(self, layout: Layout) -> None:
        design = self._design = self._choose(layout)
        trays = 2 * design.units * TRAY_TALLIES * design.tally_bytes
        needed, there_is = layout.nbytes + layout.sums_nbytes + trays, self._device.memory_bytes
        if needed > there_is:
            raise InputError(f"the job needs {needed / 1e9:.1f} GB of {there_is / 1e9:.1f}")
        *self._units, self._aggregator = design.load(self._device).values()
        emulated, lanes = self._device.vendor == "emulator", design.units * design.unroll
        self.guessed_rate = EMULATOR_RATE if emulated else BOARD_LANE_RATE * lanes

    def load(self, tiles: Tiles) -> None:
        device, design, layout = self._device, self._design, tiles.layout
        numbers = in_bits(tiles, design.coordinate_bits)
        self._tiles, self._slack, self._dismissed = tiles, numbers.slack, 0
        self._plan = [device.upload(array) for array in numbers.arrays]
        self._sums = [device.upload(array) for array in layout.empty_sums().arrays]
        wanted = layout.bins, layout.has("weighted"), layout.has("offsets")
        self._wanted = [np.int32(value) for value in wanted]
        sizes = TRAY_TASKS * TASK.itemsize, TRAY_TALLIES * design.tally_bytes
        self._trays = [deque(Tray(*map(device.empty, sizes)) for _ in "12") for _ in self._units]

    def count(self, run: range) -> None:
        at_once = 1 + LISTED_TASKS // self._design.most_tasks(self._tiles.layout)
        for start in run[::at_once]:
            numbers = np.arange(start, min(start + at_once, run.stop))
            listing = list_tasks(self._tiles, numbers, self._design, self._slack)
            self._dismissed += listing.dismissed
            # Neighbouring tasks cost about the same, so taking turns evens out the units.
            shares = [listing.tasks[k :: len(self._units)] for k in range(len(self._units))]
            while any(map(len, shares)) and not self._cancelled:
                shares = list(map(self._launch, self._units, self._trays, shares))
        for trays in self._trays:
            for tray in trays:
                tray.wait()

    def hand_over(self) -> Sums:
        sums = self._tiles.layout.empty_sums()
        for buffer, array in zip(self._sums, sums.arrays, strict=True):
            if array.size:
                self._device.read(buffer, array)
                self._device.write(buffer, np.zeros_like(array)).wait()
        sums.outside += self._dismissed
        self._dismissed = 0
        return sums

    def cancel(self) -> None:
        self._cancelled = True

    def _choose(self, layout: Layout) -> PairDesign:
        kinds = designs_for(layout)
        builds = [build for kind in kinds for build in kind.builds(self._device)]
        if not builds:
            raise kinds[0].missing()
        for build in builds:
            if build.objection(layout) is None:
                return build
        raise InputError(f"the {builds[0].name} design {builds[0].objection(layout)}")

    def _launch(self, unit: Pipeline, trays: deque[Tray], tasks: np.ndarray) -> np.ndarray:
        """Start as many of the tasks as a tray holds, and return the rest."""
        if not len(tasks):
            return tasks
        cells = tasks["bins"][:TRAY_TASKS] + 2
        ends = np.cumsum(cells)
        batch = tasks[: np.searchsorted(ends, TRAY_TALLIES, side="right")].copy()
        batch["first_tally"] = (ends - cells)[: len(batch)]
        trays.rotate()
        tray = trays[0]
        tray.wait()
        contents = tray.tasks, np.int32(len(batch)), tray.tallies
        sent = self._device.write(tray.tasks, batch)
        counted = unit(*self._plan, *contents, after=[sent])
        added = self._aggregator(*contents, *self._wanted, *self._sums, after=[counted])
        tray.events = [sent, counted, added]
        return tasks[len(batch) :]


make_driver = FpgaDriver
