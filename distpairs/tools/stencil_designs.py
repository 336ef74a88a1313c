"""What a job asks of the stencils' FPGA designs, and what it takes on the device here."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from distpairs.backends.device import Device
from distpairs.backends.fpga.design import Design
from distpairs.base.errors import InputError
from distpairs.companions.fdtd.fields import open_fields
from distpairs.companions.fdtd.fpga import YeeChain
from distpairs.companions.fdtd.options import FdtdOptions
from distpairs.companions.fdtd.problem import Problem
from distpairs.companions.smearing.files import read_gauge
from distpairs.companions.smearing.fpga import SLACK, ApeChain
from distpairs.companions.smearing.links import Smearing, smear_field
from distpairs.companions.smearing.options import SmearOptions
from distpairs.mpi.world import World
from distpairs.tools.boards import Board, Candidate, Work, estimate
from distpairs.tools.pair_designs import PIPELINE_DEPTH

SAMPLE_SECONDS = 0.5
OPERATIONS_A_LINK = 6786  # as Calì, Korcyl and Korcyl count them


@dataclass(frozen=True)
class StencilJob:
    updates: float
    unit: str  # what is updated
    design: type[Design]
    needs: dict[str, Any]  # the build options that the job fixes
    swept: str  # the option that sets how many steps a pass takes
    objection: Callable[[Any], str | None]
    work: Callable[[Any], Work]
    seconds_on: Callable[[Device], float]

    def build(self, board: Board, changes: dict[str, Any]) -> Design:
        design = board.design(self.design, **self.needs | changes)
        if objection := self.objection(design):
            raise InputError(f"the {design.name} design {objection}")
        return design

    def sweep(self, board: Board, design: Design) -> list[Candidate]:
        """The design at every depth that its other options allow."""
        builds = []
        for depth in range(1, 65):
            try:
                builds.append(design.parse(design.model_dump() | {self.swept: depth}))
            except InputError:
                break
        return [Candidate(b, estimate(self.work(b), board), board.holds(b)) for b in builds]


def fdtd_job(options: FdtdOptions) -> StencilJob:
    problem = Problem.of(options)
    medium, taps = problem.medium, problem.taps
    rows, gain_planes, pitch = medium.gains.shape
    absorbing, pauses = medium.absorber > 0, math.ceil(problem.steps / problem.energy_every)
    planes = medium.planes

    def work(design: YeeChain) -> Work:
        whole, rest = divmod(problem.steps, problem.energy_every)
        passes = whole * -(-problem.energy_every // design.depth) + -(-rest // design.depth)
        widths = [len(streamed) for _, streamed in design.strips(pitch)]
        launches = len(widths) * (PIPELINE_DEPTH + 2 * len(taps.cells)) * design.depth
        moved = 4 * rows * (sum(widths) * (planes + gain_planes) + pitch * (planes + 2))
        return Work(
            {"chain": passes * ((rows + design.depth) * sum(widths) + launches)},
            memory_bytes=passes * moved,
            bytes_in=medium.gains.nbytes + taps.drive.nbytes,
            bytes_out=4 * rows * pitch * (pauses * planes + 1) + taps.drive.nbytes,
        )

    def seconds_on(device: Device) -> float:
        fields = open_fields(World(), device, medium, taps)
        depth = min(fields.slabs.depth, problem.steps)

        def timed(passes: int) -> float:
            started = time.perf_counter()
            for _ in range(passes):
                fields.advance(0, depth)
            fields.energy()
            return time.perf_counter() - started

        passes = -(-problem.steps // depth)
        sample = min(passes, math.ceil(SAMPLE_SECONDS / min(timed(1), timed(1))))
        return timed(sample) / sample * passes + timed(0) * pauses

    cells = math.prod(length + 2 * medium.absorber for length in medium.shape)
    return StencilJob(
        updates=cells * problem.steps,
        unit="cell",
        design=YeeChain,
        needs={"absorbing": absorbing, "taps": len(taps.cells)},
        swept="depth",
        objection=lambda design: design.objection(absorbing, len(taps.cells)),
        work=work,
        seconds_on=seconds_on,
    )


def smear_job(options: SmearOptions) -> StencilJob:
    links, smearing = read_gauge(options.field).links, Smearing.of(options)
    slices, *space = links.shape[:4]
    site_bytes, sites = 72 * smearing.stored.itemsize, slices * math.prod(space)

    def work(design: ApeChain) -> Work:
        depth = min(design.chain, slices)
        whole, rest = divmod(smearing.steps, depth)
        cycles = moved = 0
        for margin, passes in ((depth, whole), (rest, rest > 0), (1, 1)):  # the last only measures
            for box in design.boxes(tuple(space), margin):
                in_slice = math.prod(len(axis) + 2 * margin for axis in box)
                streamed, flushed = in_slice * (slices + 2 * margin), in_slice + SLACK
                cycles += passes * 4 * design.interval * (streamed + design.chain * flushed)
                moved += passes * site_bytes * (streamed + slices * math.prod(map(len, box)))
        return Work({"chain": cycles}, moved, sites * site_bytes, sites * site_bytes)

    def seconds_on(device: Device) -> float:
        sample = replace(smearing, steps=min(smearing.steps, 4))
        phases = [smear_field(World(), device, links, sample).phases for _ in range(2)][-1]
        passes = (smearing.steps + 1) / (sample.steps + 1)
        return phases["load"] + phases["smear"] * passes + phases["fetch"]

    return StencilJob(
        updates=4 * sites * smearing.steps,
        unit="link",
        design=ApeChain,
        needs={"storage_bits": smearing.bits, "rounds": smearing.rounds},
        swept="chain",
        objection=lambda design: design.objection(smearing.bits, smearing.rounds),
        work=work,
        seconds_on=seconds_on,
    )


JOBS: dict[str, Callable[[Any], StencilJob]] = {"fdtd": fdtd_job, "smear": smear_job}


def published() -> list[tuple[str, str, float, float]]:
    """Others' designs: what each is, its unit, their figure, and stages × clock / II.

    Their boards and grids are not known to us, so the model can charge nothing for edges or memory.
    """
    rows = [("fdtd: 36 stages, 140 MHz, II 2", "Mcell updates/s, measured", 2053.0, 36 * 140 / 2)]
    for storage, interval, theirs in (("double", 8, 765), ("single", 4, 1530), ("half", 2, 3060)):
        design = f"smear, {storage}: 3 kernels, 300 MHz, II {interval}"
        rows.append((design, "GFLOP/s, estimated", theirs, 3 * 0.3 / interval * OPERATIONS_A_LINK))
    return rows
