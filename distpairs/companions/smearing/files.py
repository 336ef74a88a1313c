"""Gauge files, told apart by their first bytes."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from distpairs.base.errors import InputError, warn
from distpairs.companions.smearing import ildg, nersc
from distpairs.companions.smearing.gauge import Gauge
from distpairs.io.paths import reason, replacing


def read_gauge(given: Path | np.ndarray | None) -> Gauge:
    if given is None:
        raise InputError("field must be a file or a NumPy array; with comm, on rank 0 at least")
    with refusing(given):
        field = _of_array(given) if isinstance(given, np.ndarray) else _of_file(given)
        for t, links in enumerate(field.links):
            if not (finite := np.isfinite(links)).all():
                z, y, x = np.argwhere(~finite)[0, :3]
                raise InputError(f"a link at x, y, z, t = {x}, {y}, {z}, {t} is not finite")
    return field


def write_gauge(path: Path, field: Gauge, plaquette: float, note: str) -> str:
    """Returns the checksum."""
    with replacing(path) as temporary, temporary.open("wb") as stream:
        return (ildg if field.format == "ildg" else nersc).write(stream, field, plaquette, note)


@contextmanager
def refusing(given: Path | np.ndarray | None) -> Iterator[None]:
    """Puts the field's name before the cause."""
    try:
        yield
    except (InputError, OSError) as error:
        name = given if isinstance(given, Path) else "the gauge field"
        raise InputError(f"cannot read {name}: {reason(error)}") from None


def _of_file(path: Path) -> Gauge:
    with path.open("rb") as stream:
        start = stream.read(64)
        stream.seek(0)
        if start.startswith(ildg.MAGIC):
            field = ildg.read(stream)
        elif nersc.BEGIN in start.upper():
            field = nersc.read(stream)
        else:
            raise InputError("it is neither a NERSC nor an ILDG file" if start else "it is empty")
    if field.checksum is None:
        warn(f"{path} has no checksum to verify")
    return field


def _of_array(links: np.ndarray) -> Gauge:
    if links.shape[4:] != (4, 3, 3) or not links.size or links.dtype.kind not in "cfiu":
        raise InputError(
            f"it is {links.dtype} of shape {links.shape}, not complex (t, z, y, x, 4, 3, 3)"
        )
    single = links.dtype == np.complex64
    return Gauge(links if single else links.astype(complex, copy=False), bits=32 if single else 64)
