"""Counts a model in the widest bins that reach the accuracy, since wide bins count faster."""

import numpy as np

from distpairs.engine.coordinator import Coordinator
from distpairs.scattering.accuracy import first_width, round_width
from distpairs.scattering.curve import Curve
from distpairs.scattering.factors import Factors
from distpairs.scattering.histograms import count_distances, finest_width
from distpairs.scattering.options import ScatterOptions
from distpairs.scattering.scatterers import Scatterers

CHOSEN_CELLS = 2**24  # rows × bins at most, where the width is ours to choose
TRIAL_ATOMS = 800
LARGE = 5 * TRIAL_ATOMS  # a smaller model gains nothing from a trial


def accurate_curve(
    pool: Coordinator, model: Scatterers, factors: Factors, q: np.ndarray, options: ScatterOptions
) -> Curve:
    """Count again, more finely, while the estimated error of an atomic curve is too large."""
    of_atoms, finest = not model.contrasts, finest_width(model, CHOSEN_CELLS)
    mean = of_atoms if options.bin_distance == "auto" else options.bin_distance == "mean"

    def counted(width: float) -> Curve:
        distances = count_distances(
            pool, model, width, mean, precision=options.precision, r_max=options.r_max
        )
        return Curve(distances, factors, q)

    if options.bin_width:
        return counted(options.bin_width)
    usual = width = first_width(options.accuracy, q.max(), model.reach, of_atoms)
    # u16 moves the atoms themselves by part of a bin, which no histogram shows.
    if of_atoms and mean and options.precision != "u16" and len(model.point_sets[0]) >= LARGE:
        width = _tried_width(pool, model, factors, q, options.accuracy, usual)
    while True:
        curve = counted(max(width, finest))
        if not of_atoms or width <= finest:
            return curve
        with pool.record.phase("transform"):
            if curve.relative_error <= options.accuracy:
                return curve
        shrink = (options.accuracy / curve.relative_error) ** (0.5 if mean else 1)
        width = min(round_width(0.8 * shrink * width), usual)


def _tried_width(
    pool: Coordinator,
    model: Scatterers,
    factors: Factors,
    q: np.ndarray,
    accuracy: float,
    usual: float,
) -> float:
    """Peaks much sharper or much wider than a bin allow wider bins. A piece of the model tells."""
    wider = {first_width(times**2 * accuracy, q.max(), model.reach, True) for times in (10, 4)}
    if wider == {usual}:
        return usual
    piece = model.piece(TRIAL_ATOMS)
    for width in sorted(wider - {usual}, reverse=True):
        distances = count_distances(pool, piece, width, True, resumable=False)
        with pool.record.phase("transform"):
            # The whole has deeper minima than the piece.
            if Curve(distances, factors, q).relative_error <= accuracy / 4:
                return width
    return usual
