"""A counter for pycorr's `engine=`. pycorr checks the inputs, and does all that follows a count."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from pycorr.twopoint_counter import BaseTwoPointCounter

from distpairs.base.errors import InputError, warn
from distpairs.catalogues.coordinates import unit_vectors
from distpairs.catalogues.loading import packed_bits
from distpairs.clustering.options import PYCORR_SIGHTS
from distpairs.clustering.separations import Angles, Distances, bit_factors
from distpairs.count.api import offset_channels
from distpairs.engine.coordinator import Coordinator
from distpairs.engine.pool import Pool
from distpairs.pairs.bins import SecondAxis
from distpairs.pairs.box import periodic_box
from distpairs.pairs.channels import Totals
from distpairs.pairs.index import Index
from distpairs.pairs.points import PointSet, point_set
from distpairs.pairs.query import PairWeights, Product, Query

SIGHTS = {theirs: ours for ours, theirs in PYCORR_SIGHTS.items()}


class Counter(BaseTwoPointCounter):
    name = "distpairs"

    def run(self) -> None:
        settings = dict(self.attrs)
        on_gpu = settings.pop("gpu", False)
        devices = settings.pop("devices", "cuda" if on_gpu else None)
        if settings:
            warn(f"these arguments of other engines are not used: {', '.join(settings)}")
        self.compute_sepsavg[1:] = [False] * (self.ndim - 1)
        sides = [(self.positions1, self.weights1), (self.positions2, self.weights2)]
        columns = [[*map(self._gathered, side)] for side in sides[: 2 - self.autocorr]]
        own_weight = self._sum_auto_weights() if getattr(self, "same_shotnoise", False) else None
        with Pool(devices, self.nthreads, comm=self.mpicomm if self.with_mpi else None) as pool:
            sums = pool.run(lambda coordinator: self._count(coordinator, columns, own_weight))
        self.ncounts, self.wcounts = sums["count"], sums["weight"]
        if self.compute_sepavg:
            self.seps[0] = sums["mean"]

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"name": "base"}  # so that it loads without this engine

    def _gathered(self, columns: list[np.ndarray]) -> list[np.ndarray]:
        """Every rank's rows, on rank 0."""
        if not self.with_mpi:
            return columns
        from pycorr.mpi import gather

        return [gather(column, mpiroot=0, mpicomm=self.mpicomm) for column in columns]

    def _count(
        self,
        coordinator: Coordinator,
        columns: list[list[list[np.ndarray]]],
        own_weight: float | None,
    ) -> Totals:
        sets = [self._points(*side) for side in columns]
        separations = self._separations(sets)
        query = Query(
            Index(sets, separations.box),
            [Product(0, None if self.autocorr else 1)],
            separations.pieces if self.compute_sepavg else separations.bins,
            second_axis=separations.axis,
            pair_weights=self._pair_weights(sets[0]),
        )
        means = offset_channels("weighted" if self.compute_sepavg else False, query.weighted)
        table = coordinator.count(replace(query, also=means))["pairs"]
        table = {name: sums.reshape(len(sums), -1) for name, sums in table.items()}
        if own_weight is not None:
            _drop_self_pairs(table, query, own_weight)

        found = {"count": table["count"], "weight": table.get("weight", table["count"]) * 1.0}
        if self.compute_sepavg:
            found = {name: separations.from_pieces(sums) for name, sums in found.items()}
        orders = 2 if self.autocorr and not query.ordered else 1
        found = {name: sums * orders for name, sums in found.items()}
        found |= {"mean": separations.means(table)} if self.compute_sepavg else {}
        return {name: values.reshape(self.shape) for name, values in found.items()}

    def _points(self, positions: list[np.ndarray], weights: list[np.ndarray]) -> PointSet:
        xyz = np.column_stack(positions).astype(float, copy=False)
        if self.mode == "theta":
            ra, dec = np.radians(xyz.T)
            xyz = unit_vectors(ra, dec, np.empty((len(xyz), 3)))
        octets, plain = weights[: self.n_bitwise_weights], weights[self.n_bitwise_weights :]
        points = point_set(xyz, plain[0] if plain else None)
        return (
            points.with_attributes(bits=packed_bits(octets, "the weights")[0]) if octets else points
        )

    def _separations(self, sets: list[PointSet]) -> Distances:
        if self.mode == "theta":
            return Angles(self.edges[0], "deg")
        box, axis, sight = (
            periodic_box(self.boxsize),
            None,
            SIGHTS.get(self.los_type) or self.los_type,
        )
        if self.mode == "rp":
            reach = 4 * max(np.abs(points.positions).max(initial=1) for points in sets)
            reach = reach if box is None else box["xyz".index(sight)] / 2
            axis = SecondAxis("pi", [0, reach], sight)
        elif self.mode == "smu" and self.edges[1][0] < 0:
            axis = SecondAxis("mu", np.clip(self.edges[1], -1, 1), sight)
        elif self.mode == "rppi" and self.edges[1][0] < 0:
            axis = SecondAxis("pi", self.edges[1], sight)
        elif self.mode != "s":
            raise InputError("the modes are theta, s and rp, and smu and rppi with signed bins")
        return Distances(self.edges[0], box, axis)

    def _pair_weights(self, points: PointSet) -> PairWeights | None:
        attributes, by_bits, by_angle = self.weight_attrs, None, None
        if (bits := points.attribute("bits")) is not None:
            if attributes["correction"] is not None:
                raise InputError(
                    'bitwise weights take no correction, nor the normalization "counter"'
                )
            numbers = (attributes[name] for name in ("nrealizations", "noffset", "default_value"))
            by_bits = bit_factors(bits.shape[1], *numbers)
        if self.cos_twopoint_weights is not None:
            cosines, rows = np.unique(self.cos_twopoint_weights.sep, return_index=True)
            by_angle = np.array([cosines, self.cos_twopoint_weights.weight[rows]], float)
        selection = dict(self.selection_attrs)
        least, most = selection.pop("theta", (0, 180))
        if selection or most < 180:
            raise InputError("the only selection is that of theta, from an angle up to 180")
        cut = math.cos(math.radians(least)) if least > 0 else math.inf
        if by_bits is None and by_angle is None and least <= 0:
            return None
        return PairWeights(by_bits, by_angle, cut)


def _drop_self_pairs(table: Totals, query: Query, weight: float) -> None:
    """Of one catalogue with two kinds of weights, which is counted as two sets."""
    axis, is_cut = query.second_axis, query.pair_weights and query.pair_weights.cut_cosine < 1
    second = int(axis.edges.searchsorted(0, side="right")) - 1 if axis else 0
    if query.bins.edges[0] == 0 and not is_cut and second < table["count"].shape[1]:
        own = {"count": len(query.index.sets[0]), "weight": weight, "weighted_offset": -weight / 2}
        for name, sums in table.items():
            sums[0, second] -= own[name]
