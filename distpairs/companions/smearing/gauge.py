"""A gauge field as a file holds it, and what the two formats have in common."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import BinaryIO

import numpy as np

from distpairs.base.errors import InputError
from distpairs.base.host import require_memory


@dataclass(frozen=True)
class Gauge:
    links: np.ndarray  # complex [t, z, y, x, μ, row, column]
    format: str = "nersc"  # or nersc-two-rows, or ildg
    bits: int = 64
    checksum: str | None = None  # as the file states it; it has been verified
    header: dict[str, str] = field(default_factory=dict)  # of a NERSC file
    records: dict[str, bytes] = field(default_factory=dict)  # the small ones of an ILDG file


def extents_of(texts: Sequence[str]) -> tuple[int, ...]:
    """From x, y, z and t as a header gives them, to the order of the array."""
    if not all(text.strip().isdecimal() and int(text) > 0 for text in texts):
        raise InputError(f"its lattice size is corrupt: {' × '.join(texts):.80}")
    return tuple(int(text) for text in reversed(texts))


def spelled(extents: Sequence[int]) -> str:
    return " × ".join(map(str, reversed(extents)))


def read_numbers(
    stream: BinaryIO, present: int, extents: tuple[int, ...], rows: int, dtype: np.dtype
) -> np.ndarray:
    """[t, z, y, x, μ, row, column, 2] in the file's byte order, if just so many bytes are there."""
    shape = (*extents, 4, rows, 3, 2)
    needed = math.prod(shape) * dtype.itemsize
    if present != needed:
        raise InputError(
            f"it is {'truncated' if present < needed else 'too long'}: a {spelled(extents)} "
            f"lattice takes {needed:,} bytes, and there are {present:,}"
        )
    require_memory(3 * 576 * math.prod(extents), f"a {spelled(extents)} lattice")
    return np.fromfile(stream, dtype, math.prod(shape)).reshape(shape)


def as_links(numbers: np.ndarray) -> np.ndarray:
    links = numbers.astype(numbers.dtype.newbyteorder("="), copy=False)
    return links.view(f"c{2 * numbers.itemsize}")[..., 0]


def as_numbers(links: np.ndarray, dtype: np.dtype) -> np.ndarray:
    return links.astype(f"{dtype.str[0]}c{2 * dtype.itemsize}", order="C")[..., None].view(dtype)


def with_third_row(rows: np.ndarray) -> np.ndarray:
    """The matrices of SU(3) that begin with these two rows."""
    rows = rows[..., :2, :].astype(complex)
    third = np.cross(rows[..., 0, :], rows[..., 1, :]).conj()
    return np.concatenate([rows, third[..., None, :]], axis=-2)
