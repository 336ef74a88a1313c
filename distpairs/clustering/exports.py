"""Correlation functions for other programs: pycorr's file and counter, and SACC."""

from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from distpairs.base.errors import InputError, import_extra
from distpairs.base.units import HALF_TURN
from distpairs.clustering.display import places_of
from distpairs.clustering.estimates import slice_pairs_of, statistic_of
from distpairs.clustering.pycorr_file import PycorrFile
from distpairs.clustering.values import Given, measurement
from distpairs.io.paths import expand_home, replacing, require_outputs
from distpairs.jobs.result import Result

# Each statistic's data type, and the tag of its separation. Only the first is among SACC's own.
SACC_TYPES = {
    "w": ("galaxy_density_xi", "theta"),
    "xi": ("galaxy_density_xi3d", "r"),
    "multipoles": ("galaxy_density_xi3d_multipole", "s"),
    "wp": ("galaxy_density_wp", "rp"),
}


def export(result: Given, path: str | Path, *, slice: int | None = None) -> None:
    """Write a result of `xi` or `wtheta`, or its file, for another program.

    path
        A name in .npy is for pycorr's `TwoPointCorrelationFunction.load`: the sums, with their
        jackknife. One in .sacc or .fits is SACC: the values, with their covariance.
    slice
        Which slice, from 0, since a file of pycorr's holds one.

    >>> points = numpy.random.default_rng(0).uniform(0, 100, (2000, 3))
    >>> result = distpairs.xi(points, bins="lin:0:20:10", mu_bins=10, box=100)
    >>> distpairs.export(result, "allcounts.npy")
    """
    path, inputs = expand_home(path), [] if isinstance(result, Result) else [Path(result)]
    if (suffix := path.suffix.lower()) not in (".npy", ".sacc", ".fits"):
        raise InputError(f"end the name of {path} in .npy for pycorr, or .sacc or .fits for SACC")
    require_outputs([path], inputs)
    result = measurement(result)
    if suffix == ".npy":
        state: Any = PycorrFile(result, slice).state()
        with replacing(path) as temporary, temporary.open("wb") as file:
            np.save(file, state, allow_pickle=True)
    elif slice is not None:
        raise InputError("a SACC file holds every slice: leave out slice")
    else:
        data = _sacc(result)
        with replacing(path) as temporary:
            data.save_fits(str(temporary), overwrite=True)


def pycorr_counter(*arguments: Any, **keywords: Any) -> Any:
    """Counts for pycorr: `TwoPointCorrelationFunction(…, engine=distpairs.pycorr_counter)`.

    It takes `devices` too, as `count_pairs` does.
    """
    from distpairs.clustering.pycorr_engine import Counter  # which needs pycorr

    return Counter(*arguments, **keywords)


def _sacc(result: Result) -> Any:
    data = import_extra("sacc", "sacc", "writing SACC").Sacc()
    name, places, pairs = statistic_of(result), places_of(result), slice_pairs_of(result)
    (data_type, tag), edges, unit = SACC_TYPES[name], result["edges"], result.units.get("edges")
    if result.kind == "wtheta":
        scale, unit = HALF_TURN["arcmin"] / HALF_TURN[str(unit)], "arcmin"
        places, edges = places * scale, edges * scale
    catalogues = "data", "other" if "other_rows" in result.attributes else "data"
    for catalogue, k in product(dict.fromkeys(catalogues), range(pairs.max() + 1)):
        data.add_tracer("Misc", f"{catalogue}_{k}")
    orders = [{"ell": int(n)} for n in result.datasets.get("multipole_orders", ())] or [{}]
    values = result[name].reshape(len(pairs), len(orders), -1)
    for (entry, order, k), value in np.ndenumerate(values):
        tracers = tuple(map("{}_{}".format, catalogues, pairs[entry]))
        tags = {tag: places[entry, k], f"{tag}_min": edges[k], f"{tag}_max": edges[k + 1]}
        data.add_data_point(data_type, tracers, value, **tags, **orders[order])
    data.add_covariance(result["covariance"])
    data.metadata |= {key: result.attributes[key] for key in ("estimator", "errors")}
    data.metadata |= {"units": unit} if unit else {}
    return data
