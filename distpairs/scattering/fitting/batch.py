"""A series of curves, dealt over the ranks, and gathered into one table."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from distpairs.base.errors import InputError, Interrupted, Unsaved, noting, warn
from distpairs.engine.coordinator import Coordinator
from distpairs.engine.pool import Pool
from distpairs.jobs.context import Context
from distpairs.jobs.result import Result
from distpairs.scattering.fitting.options import FitOptions, GivenCurve

FitOne = Callable[[GivenCurve], Result]
# The attributes of a fit that become columns.
FIGURES = (
    "reduced_chi_squared",
    "rw",
    "plain_rw",
    "radius_of_gyration",
    "guinier_radius_of_gyration",
)


class _Row(NamedTuple):
    result: Result | None
    error: str
    warnings: list[str]


def fit_batch(
    options: FitOptions, fitter: Callable[[Coordinator], FitOne], context: Context
) -> Result | None:
    """Each rank fits every so many curves, and counts on its own device alone."""
    world, curves, device = context.world, options.curve, context.device
    own = range(world.rank, len(curves), world.size)

    def work(coordinator: Coordinator) -> dict[int, _Row]:
        fit, rows = fitter(coordinator), dict[int, _Row]()
        for k in own:
            context.progress(len(rows) / len(own))
            if context.stop.is_set():
                raise Interrupted
            rows[k] = _row(fit, curves[k])
        return rows

    local = Pool(threads=device.threads, stop=context.stop, memory=options.memory, device=device)
    with world.together(), local as pool:
        try:
            done = pool.run(work)
        except Interrupted:
            raise Unsaved("stopped by a signal; a batch keeps no checkpoint") from None
    context.progress(1)
    by_number = {k: row for share in world.allgather(done) for k, row in share.items()}
    rows = [by_number[k] for k in range(len(curves))]
    if not any(row.result for row in rows):
        raise InputError(f"none of the {len(rows):,} curves could be fitted: {rows[0].error}")
    names = [str(one if isinstance(one, Path) else k) for k, one in enumerate(curves, 1)]
    return _table(names, rows) if world.rank == 0 else None


def _row(fit: FitOne, curve: GivenCurve) -> _Row:
    with noting(quiet=True) as notes:
        try:
            result, error = fit(curve), ""
        except (ValueError, ArithmeticError) as failure:  # the solver's too, on senseless numbers
            result, error = None, str(failure)
    return _Row(result, error, notes)


def _table(names: list[str], rows: list[_Row]) -> Result:
    def told(what: str, texts: list[str]) -> str:
        if not (found := [(name, text) for name, text in zip(names, texts, strict=True) if text]):
            return ""
        name, text = found[0]
        first = text if name in text else f"{name}: {text}"
        warn(message := f"{len(found)} of {len(rows)} curves {what}, such as {first}")
        return message

    failure = told("could not be fitted", [row.error for row in rows])
    told("have warnings", [row.warnings[0] if row.warnings else "" for row in rows])

    fitted = [_parameters(row.result) if row.result else {} for row in rows]
    units = {name: unit for one in fitted for name, (_, _, unit) in one.items()}
    numbers = np.array([[one.get(k, [np.nan] * 2)[:2] for k in units] for one in fitted], float)
    values, errors = numbers.reshape(len(rows), len(units), 2).transpose(2, 0, 1)
    attributes = [row.result.attributes if row.result else {} for row in rows]
    table = Result("fit", {"curves": np.array(names)})
    table.attributes = {"failure": failure} if failure else {}
    table.job = next(row.result.job for row in rows if row.result)
    table.datasets |= {
        "errors": np.array([row.error for row in rows]),
        "warnings": np.array(["; ".join(row.warnings) for row in rows]),
        "converged": np.array([one.get("converged", False) for one in attributes]),
        "parameters/names": np.array(list(units), str),
        "parameters/units": np.array(list(units.values()), str),
        "parameters/values": values,
        "parameters/uncertainties": errors,
    }
    for name in (name for name in FIGURES if any(name in one for one in attributes)):
        table.datasets[name] = np.array([one.get(name, np.nan) for one in attributes])
    if "rw" in table and any(row.result and "ranking/names" in row.result for row in rows):
        # A row of G(r) has the parameters of one structure, which is its best.
        table.datasets["structure"] = np.array([one.get("structure", "") for one in attributes])
    for k, result in ((k, row.result) for k, row in enumerate(rows, 1) if row.result):
        table.datasets |= {f"fits/{k}/{name}": v for name, v in result.datasets.items()}
        table.units |= {f"fits/{k}/{name}": unit for name, unit in result.units.items()}
    return table


def _parameters(result: Result) -> dict[str, tuple[float, float, str]]:
    """Each one's value, uncertainty and unit. The weights of an ensemble are among them."""
    columns = (result[f"parameters/{key}"].tolist() for key in ("values", "uncertainties", "units"))
    found = dict(zip(result["parameters/names"].tolist(), zip(*columns, strict=True), strict=True))
    if "ranking/weights" in result:
        keys = "names", "weights", "weight_uncertainties"
        ranked = zip(*(result[f"ranking/{key}"].tolist() for key in keys), strict=True)
        found |= {
            f"weight of {name}": (weight, error, "") for name, weight, error in sorted(ranked)
        }
    return found
