"""The frequencies at which the probes ring."""

import numpy as np

from distpairs.base.errors import warn
from distpairs.companions.fdtd.problem import Problem

LEAST_PERIODS = 10  # of the source, in the record that the frequencies come from
MERGED = 0.005  # the staircase of a wall splits some modes by less than this
KAISER_BETA = 14  # side lobes are then 105 dB down
LOBE = 4.6  # half the width of that window's main lobe, in 1 / the record's length
PADDING = 4
FAINTEST = 1e-8  # of the strongest peak's power
NOISE = 1e-6  # of the greatest field that a probe ever saw


def spectrum(problem: Problem, traces: np.ndarray) -> dict[str, np.ndarray]:
    ringing, time_step = traces[problem.settled :], problem.medium.time_step
    least = LEAST_PERIODS / max(waveform.frequency for waveform in problem.waveforms) / time_step
    if len(ringing) < least:
        warn(
            f"{problem.steps:,} steps are too few to find frequencies: the sources take "
            f"{problem.settled:,}, and the probes need at least {least:,.0f} more"
        )
        return dict.fromkeys(("frequencies", "spectrum/frequency", "spectrum/power"), np.empty(0))
    frequencies, power = _power_spectrum(ringing, time_step)
    top = max(waveform.band[1] for waveform in problem.waveforms)
    frequencies, power = frequencies[frequencies < top], power[frequencies < top]
    found = _peaks(frequencies, power, len(ringing) * time_step, np.abs(traces).max())
    bands = np.array([waveform.band for waveform in problem.waveforms])
    excited = ((bands[:, :1] < found) & (found < bands[:, 1:])).any(axis=0)
    return {
        "frequencies": found[excited],
        "spectrum/frequency": frequencies,
        "spectrum/power": power,
    }


def _power_spectrum(traces: np.ndarray, time_step: float) -> tuple[np.ndarray, np.ndarray]:
    """Frequencies, and the squared amplitude at each, summed over the probes [step, probe]."""
    window = np.kaiser(len(traces), KAISER_BETA)
    length = PADDING << (len(traces) - 1).bit_length()
    power = np.zeros(length // 2 + 1)
    for trace in traces.T:
        power += np.abs(np.fft.rfft(trace * window, length) * 2 / window.sum()) ** 2
    return np.fft.rfftfreq(length, time_step), power


def _peaks(
    frequencies: np.ndarray, power: np.ndarray, duration: float, greatest_field: float
) -> np.ndarray:
    """Rising. Zero is left out, and so is what the record is too short to tell from it."""
    resolution, middle = LOBE / duration, power[1:-1]
    floor = max(FAINTEST * power.max(), (NOISE * greatest_field) ** 2)
    is_peak = (middle > power[:-2]) & (middle >= power[2:]) & (middle > floor)
    at = 1 + np.flatnonzero(is_peak & (frequencies[1:-1] > resolution))
    below, top, above = (np.log(power[at + shift]) for shift in (-1, 0, 1))
    found = frequencies[at] + frequencies[1] * (above - below) / (4 * top - 2 * (above + below))
    return _merged(found, power[at], resolution)


def _merged(found: np.ndarray, power: np.ndarray, resolution: float) -> np.ndarray:
    """Joins the closest two until none are close. Two tones in one lobe can show two maxima."""
    while len(found) > 1:
        gaps = np.diff(found) / np.maximum(MERGED * found[1:], resolution)
        if gaps[first := gaps.argmin()] > 1:
            break
        pair = slice(first, first + 2)
        found[first], power[first] = np.average(found[pair], weights=power[pair]), power[pair].sum()
        found, power = np.delete(found, first + 1), np.delete(power, first + 1)
    return found
