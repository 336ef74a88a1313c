"""The `fdtd` job."""

import time

import numpy as np

from distpairs.base.errors import DistpairsError, warn
from distpairs.companions.fdtd import resonances, solver
from distpairs.companions.fdtd.options import FdtdOptions
from distpairs.companions.fdtd.problem import Problem
from distpairs.jobs.context import Context
from distpairs.jobs.result import Result

LEAST_PERIODS = 10  # of the source, in the record that the frequencies come from
LEAST_RADIUS = 16  # cells; below it, the lowest modes err by about 2% or more
LEAST_WAVELENGTH = 10  # cells; there, the grid slows a wave by about 1%


def compute(options: FdtdOptions, context: Context) -> Result | None:
    world, device = context.world, context.device
    with context.in_step() as progress:
        with world.together():
            given = _problem(options) if world.rank == 0 else None
        problem: Problem = world.bcast(given)
        fields = solver.start(world, device, problem.medium, problem.taps)
        started = time.perf_counter()
        history = solver.run(fields, problem.energy_every, progress)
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


def _result(problem: Problem, history: solver.History, seconds: float) -> Result:
    if not (np.isfinite(history.energy).all() and np.isfinite(history.glow).all()):
        raise DistpairsError("the fields overflowed float32: lower the sources' amplitudes")
    medium, traces = problem.medium, history.traces[:, problem.probe_taps]
    datasets = _spectrum(problem, traces) | {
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


def _spectrum(problem: Problem, traces: np.ndarray) -> dict[str, np.ndarray]:
    ringing, time_step = traces[problem.settled :], problem.medium.time_step
    least = LEAST_PERIODS / max(waveform.frequency for waveform in problem.waveforms) / time_step
    if len(ringing) < least:
        warn(
            f"{problem.steps:,} steps are too few to find frequencies: the sources take "
            f"{problem.settled:,}, and the probes need at least {least:,.0f} more"
        )
        return dict.fromkeys(("frequencies", "spectrum/frequency", "spectrum/power"), np.empty(0))
    frequencies, power = resonances.power_spectrum(ringing, time_step)
    top = max(waveform.band[1] for waveform in problem.waveforms)
    frequencies, power = frequencies[frequencies < top], power[frequencies < top]
    found = resonances.peaks(frequencies, power, len(ringing) * time_step, np.abs(traces).max())
    bands = np.array([waveform.band for waveform in problem.waveforms])
    excited = ((bands[:, :1] < found) & (found < bands[:, 1:])).any(axis=0)
    return {
        "frequencies": found[excited],
        "spectrum/frequency": frequencies,
        "spectrum/power": power,
    }
