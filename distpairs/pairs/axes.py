"""An axis of bins as the kernels take it: the numbers of an `Axis` in kernels/pairs/shared.h."""

import math
from functools import lru_cache
from typing import Any

import numpy as np

from distpairs.pairs.bins import Bins, SecondAxis
from distpairs.pairs.points import SHARED

AXIS = SHARED.struct("Axis")
HALF_ULP = 2.0**-24
MOST_FILTERED_BINS = 1 << 22  # float32 cannot number more
USUAL_LOOKUP, LONGEST_LOOKUP = 1 << 15, 1 << 20
_NO_LOOKUP = np.zeros(1, np.uint32)


@lru_cache(maxsize=4)
def describe(bins: Bins, scale: float, most_uneven: float) -> tuple[Any, bool, np.ndarray]:
    """The struct, whether the bins are equal, and the lookup of unequal ones.

    The float32 filter has its values times `scale`, which is 0 if it can tell nothing.
    """
    first, last = bins.edges[[0, -1]].tolist()
    axis = AXIS(first, bins=len(bins), is_signed=bins.signed, error=math.inf, lowest=1, highest=1)
    if 1e-100 < (farthest := max(-first, last)) < 1e100:  # or squares under- or overflow
        # With the rounding of a float64 distance, and of the unevenness itself.
        axis.unevenness = bins.unevenness + 2.0**-48 * farthest / bins.width
        axis.per_width = 1 / bins.width
    equal = bool(axis.per_width and axis.unevenness < most_uneven)
    asymmetry = bins.asymmetry if isinstance(bins, SecondAxis) and bins.mirrors else 0
    if not scale or len(bins) > MOST_FILTERED_BINS:
        axis.shift, axis.lookup = 23, -127
    elif equal:
        axis.scale, axis.offset = axis.per_width / scale, -first * axis.per_width
        axis.error = (
            axis.unevenness + asymmetry * axis.per_width + 3 * HALF_ULP * (abs(axis.offset) + 1)
        )
    else:
        return axis, False, _lookup(axis, bins, scale, asymmetry)
    return axis, equal, _NO_LOOKUP


def _lookup(axis: Any, bins: Bins, scale: float, asymmetry: float) -> np.ndarray:
    """For `place_on` in kernels/pairs/policies/filter.h, which takes a float's bits as its key."""
    with np.errstate(all="ignore"):
        edges, span = bins.edges * scale, float(bins.edges[-1] * scale - bins.edges[0] * scale)
        axis.scale, axis.shift, axis.lookup = 1, 23, -127
        if bins.signed:  # into one binade, where keys are evenly spaced
            if not 1e-30 < span < 1e30:
                return _NO_LOOKUP
            axis.scale, axis.offset = 0.5 / span, 1.25 - 0.5 * edges[0] / span
        places = edges * axis.scale + axis.offset
        rounded = places.astype(np.float32)
    keys = rounded.view(np.int32).astype(np.int64) + (rounded < places)
    ends = np.clip([places[places > 0].min(initial=1) / 1.25, places[-1] * 1.25], 2.0**-40, 2.0**40)
    low, high = ends.astype(np.float32).view(np.int32).tolist()

    # An entry covers 2^shift keys. It can part two bins, and only if no other edge is near.
    gap = int(np.diff(keys[(keys > low) & (keys < high)]).min(initial=1 << 22))
    shift = max(gap.bit_length() - 2, ((high - low) // USUAL_LOOKUP).bit_length(), 8)
    shift = min(shift, 29 - (len(bins) + 2).bit_length())
    if (high - low) >> shift > LONGEST_LOOKUP:
        return _NO_LOOKUP
    step, whole = 1 << shift, shift + 2
    starts = np.arange(low >> shift, (high >> shift) + 1) << shift
    slots = np.searchsorted(keys, starts, side="right")
    bounded = np.concatenate([[-(1 << 32)], keys, [1 << 32] * 2])
    before, after, second = bounded[slots], bounded[slots + 1], bounded[slots + 2]
    parts = after < starts + step
    entries = (slots << whole) + np.where(
        parts, 4 * step - after, np.minimum(starts - before, 2 * step) - starts
    )
    crowded = parts & ((second < starts + step) | (starts - before < step))
    crowded[0] |= ((bins.edges != 0) & (keys <= low)).any()  # all lower values come here too
    crowded[-1] |= keys[-1] >= high
    axis.lowest, axis.highest = ends
    axis.shift, axis.lookup = shift, -(low >> shift)
    axis.error = (
        asymmetry * scale * axis.scale + 4 * HALF_ULP * (abs(axis.offset) + 2)
    ) * bins.signed
    return np.where(crowded, (1 << 31) - starts, entries).astype(np.uint32)
