"""From one particle's curve to what an instrument sees: a spread of sizes, then the resolution."""

import math
from collections.abc import Callable

import numpy as np
from scipy.interpolate import CubicSpline

Curves = Callable[[np.ndarray], np.ndarray]  # q -> [..., q]

_SIZES = np.linspace(-7, 4, 221)  # standard deviations from the size that scatters most
_RESOLUTION = np.linspace(-4, 4, 41)


def observed(
    curves: Curves, reach: float, q: np.ndarray, dq: np.ndarray, spread: float
) -> np.ndarray:
    """`curves` of a particle `reach` across, averaged over its sizes and smeared, at `q`.

    A particle scaled by s has the curve s⁶ I(sq). Here ln s is normal about 0, with deviation
    `spread`, and the factor s⁶ only moves that distribution by 6 spread².
    """
    if spread:
        scales = np.exp(spread * (_SIZES + 6 * spread))
        curves = _averaged(curves, reach, lambda k: np.outer(k, scales), _SIZES)
        reach *= math.exp(spread * (1 + 6 * spread))
    if dq.any():
        curves = _averaged(
            curves, reach, lambda k: k[:, None] + np.outer(dq, _RESOLUTION), _RESOLUTION
        )
    return math.exp(18 * spread**2) * curves(q)


def _averaged(curves: Curves, reach: float, nodes: Curves, deviations: np.ndarray) -> Curves:
    """The mean over nodes[q, node], each with the normal weight of its deviation."""
    weights = np.exp(-(deviations**2) / 2)

    def mean(q: np.ndarray) -> np.ndarray:
        # No ripple of the curve is shorter than 2π/reach, so a spline stands in for it.
        wanted = np.abs(nodes(q))
        grid = np.arange(int(4 * reach * wanted.max()) + 5) / (4 * reach)
        return CubicSpline(grid, curves(grid), axis=-1)(wanted) @ weights / weights.sum()

    return mean
