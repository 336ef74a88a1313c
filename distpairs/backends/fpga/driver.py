"""Drives the FPGA designs. The host lists and sends tasks while the units count earlier ones."""

from collections import deque
from dataclasses import dataclass, field

import numpy as np

from distpairs.backends.device import Driver
from distpairs.backends.fpga.device import Buffer, Event, Fpga, Pipeline
from distpairs.backends.fpga.pair_designs import PairDesign, designs_for
from distpairs.backends.fpga.tasks import TASK, in_bits, list_tasks
from distpairs.base.errors import InputError
from distpairs.pairs.channels import Sums
from distpairs.pairs.index import Shard
from distpairs.pairs.kernel import PairKernel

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

    def check(self, kernel: PairKernel) -> None:
        design = self._design = self._choose(kernel)
        self._kernel = kernel
        *self._units, self._aggregator = design.load(self._device).values()
        emulated, lanes = self._device.vendor == "emulator", design.units * design.unroll
        self.guessed_rate = EMULATOR_RATE if emulated else BOARD_LANE_RATE * lanes

    def load(self, shard: Shard, strips: np.ndarray) -> None:
        device, design, kernel = self._device, self._design, self._kernel
        trays = 2 * design.units * TRAY_TALLIES * design.tally_bytes
        needed, there_is = shard.layout.nbytes + kernel.sums_nbytes + trays, device.memory_bytes
        if needed > there_is:
            raise InputError(f"the job needs {needed / 1e9:.1f} GB of {there_is / 1e9:.1f}")
        numbers = in_bits(kernel, shard, design.coordinate_bits)
        self._tiles, self._slack, self._dismissed = (kernel, shard, strips), numbers.slack, 0
        self._plan = [device.upload(array) for array in numbers.arrays]
        self._sums = [
            device.upload(kernel.empty_sums().buffer[span]) for span in kernel.sums_arrays
        ]
        wanted = kernel.bins, kernel.has("weighted"), kernel.has("offsets")
        self._wanted = [np.int32(value) for value in wanted]
        sizes = TRAY_TASKS * TASK.itemsize, TRAY_TALLIES * design.tally_bytes
        self._trays = [deque(Tray(*map(device.empty, sizes)) for _ in "12") for _ in self._units]

    def count(self, tiles: range) -> None:
        at_once = 1 + LISTED_TASKS // self._design.most_tasks(self._kernel)
        for start in tiles[::at_once]:
            numbers = np.arange(start, min(start + at_once, tiles.stop))
            listing = list_tasks(*self._tiles, numbers, self._design, self._slack)
            self._dismissed += listing.dismissed
            # Neighbouring tasks cost about the same, so taking turns evens out the units.
            shares = [listing.tasks[k :: len(self._units)] for k in range(len(self._units))]
            while any(map(len, shares)) and not self._cancelled:
                shares = list(map(self._launch, self._units, self._trays, shares))
        for trays in self._trays:
            for tray in trays:
                tray.wait()

    def take_sums(self) -> Sums:
        sums = self._kernel.empty_sums()
        for buffer, span in zip(self._sums, self._kernel.sums_arrays, strict=True):
            if (array := sums.buffer[span]).size:
                self._device.read(buffer, array)
                self._device.write(buffer, np.zeros_like(array)).wait()
        sums.outside[0] += self._dismissed
        self._dismissed = 0
        return sums

    def cancel(self) -> None:
        self._cancelled = True

    def _choose(self, kernel: PairKernel) -> PairDesign:
        kinds = designs_for(kernel)
        builds = [build for kind in kinds for build in kind.builds(self._device)]
        if not builds:
            raise kinds[0].missing()
        for build in builds:
            if build.objection(kernel) is None:
                return build
        raise InputError(f"the {builds[0].name} design {builds[0].objection(kernel)}")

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
