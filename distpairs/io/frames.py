"""A frame of atoms, as the readers of all formats of text give it."""

from typing import NamedTuple

import numpy as np

from distpairs.base.errors import InputError

Columns = dict[str, np.ndarray]  # a value for each atom, under the names that MDAnalysis has
PERIODIC, FREE = (True,) * 3, (False,) * 3


class Frame(NamedTuple):
    positions: np.ndarray
    columns: Columns
    cell: np.ndarray | None = None  # its vectors, unchecked
    periodic: tuple[bool, ...] | None = FREE  # along each of those; None if the file leaves it open


class LineError(InputError):
    """Its arguments are the cause, and the line, whose number is sought only then."""

    def __str__(self) -> str:
        return f"{self.args[0]}, unlike {self.args[1].rstrip()!r:.80}"


def without_rounding(vectors: np.ndarray) -> np.ndarray:
    """Right angles leave 1e-17 in place of 0."""
    return np.where(np.abs(vectors) > 1e-9 * np.abs(vectors).max(), vectors, 0)
