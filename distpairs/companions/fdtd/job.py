"""The `fdtd` job."""

import time

import numpy as np

from distpairs.base.errors import DistpairsError, warn
from distpairs.companions.fdtd.fields import History, evolve, open_fields
from distpairs.companions.fdtd.options import FdtdOptions
from distpairs.companions.fdtd.problem import Problem
from distpairs.companions.fdtd.resonances import spectrum
from distpairs.jobs.context import Context
from distpairs.jobs.result import Result

LEAST_RADIUS = 16  # cells; below it, the lowest modes err by about 2% or more
LEAST_WAVELENGTH = 10  # cells; there, the grid slows a wave by about 1%


def compute(options: FdtdOptions, context: Context) -> Result | None:
    world, device = context.world, context.device
    with context.in_step() as progress:
        with world.together():
            given = _problem(options) if world.rank == 0 else None
        problem: Problem = world.bcast(given)
        fields = open_fields(world, device, problem.medium, problem.taps)
        started = time.perf_counter()
        history = evolve(fields, problem.energy_every, progress)
        seconds = time.perf_counter() - started
    with world.together():
        return _result(problem, history, seconds) if world.rank == 0 else None


def _problem(options: FdtdOptions) -> Problem:
    problem = Problem.of(options)
    if options.radius is not None and options.radius < LEAST_RADIUS:
        warn(
            f"a radius of {options.radius:g} cells is coarse: its frequencies err by about 2% or "
            f"more, and a mode may be listed twice. Take {LEAST_RADIUS} or more, and scale them"
        )
    elif problem.wavelength < LEAST_WAVELENGTH:
        warn(
            f"a source's wavelength is only {problem.wavelength:.2g} cells in the densest "
            f"material. Below {LEAST_WAVELENGTH}, frequencies err by about 1% or more"
        )
    return problem


def _result(problem: Problem, history: History, seconds: float) -> Result:
    if not (np.isfinite(history.energy).all() and np.isfinite(history.glow).all()):
        raise DistpairsError("the fields overflowed float32: lower the sources' amplitudes")
    medium, traces = problem.medium, history.traces[:, problem.probe_taps]
    datasets = spectrum(problem, traces) | {
        "energy": history.energy,
        "energy_steps": history.energy_steps,
        "h_squared": medium.cropped(history.glow),
        "probes": traces,
        "probe_positions": np.array(problem.probes),
        "source_positions": np.array(problem.sources),
    }
    pulsed = not any(waveform.continuous for waveform in problem.waveforms)
    cells = np.prod(np.add(medium.shape, 2 * medium.absorber))
    return Result(
        "fdtd",
        datasets,
        units=dict.fromkeys(("frequencies", "spectrum/frequency"), "c/cell")
        | dict.fromkeys(("probe_positions", "source_positions"), "cells"),
        attributes={
            "polarization": "te" if medium.te else "tm",
            "steps": problem.steps,
            "time_step": medium.time_step,
            "sources_off": problem.settled if pulsed else None,
            "cell_updates_per_second": float(cells * problem.steps / seconds),
        },
        job={
            "steps": problem.steps,
            "absorber": medium.absorber,
            "energy_every": problem.energy_every,
        },
    )
