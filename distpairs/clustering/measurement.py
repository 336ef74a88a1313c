"""What a correlation function is of, and in which bins: all of a result but its numbers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np

from distpairs.base.errors import InputError
from distpairs.clustering.options import VALUES
from distpairs.jobs.result import Result
from distpairs.pairs.bins import SecondAxis, second_axis

AXES = ("edges", "mu_edges", "pi_edges", "multipole_orders", "slices", "slice_pairs")
DEFAULT_MULTIPOLES = (0, 2, 4)


@dataclass(frozen=True, eq=False)
class Measurement:
    kind: str
    axes: Mapping[str, np.ndarray]  # those of AXES that it has, which are datasets of its result
    units: Mapping[str, str]
    settings: Mapping[str, Any]  # the attributes of its result

    @classmethod
    def of(cls, result: Result) -> Self:
        axes = {name: result[name] for name in AXES if name in result}
        return cls(result.kind, axes, result.units, result.attributes)

    def with_settings(self, **settings: Any) -> Self:
        return replace(self, settings={**self.settings, **settings})

    def with_statistic(self, orders: Sequence[int] | None, skips: bool | None) -> Self:
        """How the second axis is summed over. None leaves a choice as it is."""
        if orders and "mu_edges" not in self.axes:
            raise InputError("multipoles need bins of mu")
        if skips and not self.axis:
            raise InputError("skip_empty_cells needs bins of mu or of pi")
        axes = dict(self.axes)
        if "mu_edges" in axes:
            chosen = np.array(orders or axes.get("multipole_orders", DEFAULT_MULTIPOLES))
            if (chosen % 2).any() and axes["mu_edges"][0] >= 0:
                raise InputError("odd multipoles need signed bins of mu, such as lin:-1:1:100")
            if len(set(chosen.tolist())) < len(chosen):
                raise InputError("a multipole is named twice")
            axes["multipole_orders"] = chosen
        stated = {} if skips is None else {"skip_empty_cells": skips}
        return replace(self.with_settings(**stated), axes=axes)

    @cached_property
    def axis(self) -> SecondAxis | None:
        mu, pi = map(self.axes.get, ("mu_edges", "pi_edges"))
        return second_axis(mu, pi, self.settings.get("line_of_sight"), False)

    @property
    def on_sky(self) -> bool:
        return self.kind == "wtheta" or self.settings.get("on_sky", False)

    @property
    def statistic(self) -> str:
        """The dataset that the errors belong to."""
        if "mu_edges" in self.axes:
            return "multipoles"
        return "wp" if "pi_edges" in self.axes else VALUES[self.kind]

    @property
    def slice_pairs(self) -> np.ndarray:
        """The two slices of each entry along the first axis, [entry, 2]."""
        count = len(self.axes["slices"]) - 1 if "slices" in self.axes else 1
        return self.axes.get("slice_pairs", np.arange(count).repeat(2).reshape(-1, 2))

    @property
    def slice_names(self) -> list[str]:
        if "slices" not in self.axes:
            return [""]
        column = self.settings["slice_column"]
        names = [f"{low:g} ≤ {column} < {high:g}" for low, high in pairwise(self.axes["slices"])]
        return [names[a] if a == b else f"{names[a]} × {names[b]}" for a, b in self.slice_pairs]

    @property
    def shape(self) -> tuple[int, int, int]:
        """Of the statistic, as [slice, order, bin]."""
        orders = len(self.axes.get("multipole_orders", [0]))
        return len(self.slice_pairs), orders, len(self.axes["edges"]) - 1

    def stored(self, values: np.ndarray, cells: bool = True) -> np.ndarray:
        """[slice, …, bin, second bin] or, if not `cells`, [slice, …], less the axes it lacks."""
        values = values[..., 0] if cells and not self.axis else values
        return values if "slices" in self.axes else values[0]
