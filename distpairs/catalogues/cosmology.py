"""Comoving distances: a table that is made once, and one fixed way to interpolate it."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from distpairs.base.errors import InputError, import_extra
from distpairs.base.kernels import call
from distpairs.catalogues.origins import InMemory, Origin, read_curve

REDSHIFTS = ("redshift", "z", "zspec", "zred")  # the usual names of their column
_COMOVING = r"^(d|r|dc|chi|χ|dist|distance|dcom|rcom)$|comov"  # and no other kind of distance
HUBBLE_DISTANCE = 2997.92458  # c / H₀, in Mpc/h
# Rows lie at equal steps of 1 − 1/√(1 + z), along which the distance is nearly straight.
STEP, ROWS = 2.0**-12, 3969  # so to z = 1023
GAUSS = [(-0.7745966692414834, 5 / 18), (0.0, 8 / 18), (0.7745966692414834, 5 / 18)]


@dataclass(frozen=True, eq=False)
class Cosmology:
    """Between two rows, the distance is the cubic that has their values and slopes."""

    name: str  # which tells cosmologies apart, and is the same on every machine
    unit: str
    redshifts: np.ndarray
    cubics: np.ndarray  # [power, row], in the redshift less that of the row

    @classmethod
    def flat(cls, omega_m: float) -> Self:
        """ΛCDM with no radiation."""

        def inverse_e(z: np.ndarray) -> np.ndarray:
            return 1 / np.sqrt(omega_m * ((1 + z) * (1 + z) * (1 + z)) + (1 - omega_m))

        return cls._integrated(f"flat ΛCDM, Ωm = {omega_m!r}", inverse_e)

    @classmethod
    def of(cls, given: str | Origin) -> Self:
        """One of astropy's cosmologies or its name, or a table of redshift and distance."""
        if isinstance(given, str):
            astropy = import_extra("astropy.cosmology", "sky", "a cosmology by name")
            names = {name.lower(): name for name in astropy.realizations.available}
            if (name := names.get(given.lower())) is None:
                known = ", ".join(names.values())
                raise InputError(f"the cosmology {given!r} is no file, nor one of {known}")
            given = InMemory(getattr(astropy, name))
        if isinstance(given, InMemory) and hasattr(given.table, "inv_efunc"):
            return cls._integrated(str(given.table), given.table.inv_efunc)

        values, _, units = read_curve(
            given,
            "the cosmology",
            "redshift and comoving distance",
            REDSHIFTS,
            values_named=_COMOVING,
        )
        redshifts, distances = values
        if len(redshifts) < 3 or (np.diff(distances) <= 0).any() or distances[0] < 0:
            raise InputError(f"{given} must have three or more distances that rise with redshift")
        name = f"a table, SHA-256 {hashlib.sha256(values.astype('<f8').tobytes()).hexdigest():.16}"
        slopes = np.gradient(distances, redshifts, edge_order=2)
        return cls._through(name, units[1] or "Mpc/h", redshifts, distances, slopes)

    def distances(self, redshifts: np.ndarray) -> np.ndarray:
        """Of any chunk of rows within the table, to the same bits on every machine."""
        z, found = np.ascontiguousarray(redshifts, float), np.empty(len(redshifts))
        call("piecewise_cubic", self.redshifts, self.cubics, self.cubics.shape[1], z, len(z), found)
        return found

    @classmethod
    def _integrated(cls, name: str, inverse_e: Callable[[np.ndarray], np.ndarray]) -> Self:
        z = 1 / np.square(1 - STEP * np.arange(ROWS)) - 1
        middles, widths = (z[:-1] + z[1:]) / 2, np.diff(z)
        steps = widths * sum(w * inverse_e(middles + node * widths / 2) for node, w in GAUSS)
        distances, slopes = HUBBLE_DISTANCE * np.array([np.append(0, steps).cumsum(), inverse_e(z)])
        return cls._through(name, "Mpc/h", z, distances, slopes)

    @classmethod
    def _through(
        cls, name: str, unit: str, z: np.ndarray, distances: np.ndarray, slopes: np.ndarray
    ) -> Self:
        widths, lower, upper = np.diff(z), slopes[:-1], slopes[1:]
        mean = np.diff(distances) / widths
        bends = (
            (3 * mean - 2 * lower - upper) / widths,
            (lower + upper - 2 * mean) / widths / widths,
        )
        return cls(name, unit, z, np.array([distances[:-1], lower, *bends]))
