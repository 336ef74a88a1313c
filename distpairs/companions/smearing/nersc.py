"""NERSC files: lines of KEY = VALUE, and then two or three rows of every link."""

import os
from decimal import Decimal, InvalidOperation
from typing import BinaryIO

import numpy as np

from distpairs.base.errors import InputError
from distpairs.companions.smearing import gauge
from distpairs.companions.smearing.gauge import Gauge

BEGIN, END = b"BEGIN_HEADER", b"END_HEADER"
LONGEST_HEADER = 1 << 16
DATATYPES = {"nersc": "4D_SU3_GAUGE_3x3", "nersc-two-rows": "4D_SU3_GAUGE"}
NUMBERS = {
    "IEEE32": ">f4",  # with no byte order, the links decide: see `_in_order`
    "IEEE32BIG": ">f4",
    "IEEE32LITTLE": "<f4",
    "IEEE64": ">f8",
    "IEEE64BIG": ">f8",
    "IEEE64LITTLE": "<f8",
}
# Grid cannot read a header without a sequence number.
DEFAULTS = {f"BOUNDARY_{axis}": "PERIODIC" for axis in "1234"} | {"SEQUENCE_NUMBER": "1"}
AGREEMENT = 1e-5  # of a header's averages, which may have been taken in float32


def read(stream: BinaryIO) -> Gauge:
    header = _read_header(stream)
    for key in ("DATATYPE", *(f"DIMENSION_{axis}" for axis in "1234")):
        if key not in header:
            raise InputError(f"its header has no {key}")
    formats = {datatype.upper(): name for name, datatype in DATATYPES.items()}
    name = _one_of(formats, "DATATYPE", header["DATATYPE"])
    # The format's first version had only this kind of number, and no key for it.
    kind = header.get("FLOATING_POINT", "IEEE32")
    dtype = np.dtype(_one_of(NUMBERS, "FLOATING_POINT", kind))
    extents = gauge.extents_of([header[f"DIMENSION_{axis}"] for axis in "1234"])
    present, rows = os.fstat(stream.fileno()).st_size - stream.tell(), 3 if name == "nersc" else 2
    numbers = gauge.read_numbers(stream, present, extents, rows, dtype)
    if kind[-1].isdigit():
        numbers = _in_order(numbers)

    stated, found = header.get("CHECKSUM"), checksum(numbers)
    if stated is not None and stated.lower().removeprefix("0x").zfill(8) != found:
        raise InputError(f"it is corrupt: its checksum is {found}, and its header says {stated}")
    links = gauge.as_links(numbers)
    links = links if rows == 3 else gauge.with_third_row(links)
    require_stated(header, "LINK_TRACE", link_trace(links), AGREEMENT)
    return Gauge(links, name, 8 * dtype.itemsize, stated and found, header)


def _in_order(numbers: np.ndarray) -> np.ndarray:
    """In the byte order that gives rows of length 1.

    To Grid, IEEE32 and IEEE64 are little-endian. To SIMULATeQCD and the format's first version,
    IEEE32 is big-endian.
    """

    def error(candidate: np.ndarray) -> float:
        rows = candidate.reshape(-1, 6)[:1000]
        with np.errstate(all="ignore"):
            return float(np.mean(~(np.abs(np.square(rows).sum(axis=1) - 1) < 0.01)))

    return min(numbers, numbers.view(numbers.dtype.newbyteorder()), key=error)


def write(stream: BinaryIO, field: Gauge, plaquette: float, note: str) -> str:
    """Returns the checksum. The input's other keys are kept, and a byte order that it states."""
    order = "LITTLE" if "LITTLE" in field.header.get("FLOATING_POINT", "").upper() else "BIG"
    kind, rows = f"IEEE{field.bits}{order}", 3 if field.format == "nersc" else 2
    numbers = gauge.as_numbers(field.links[..., :rows, :], np.dtype(NUMBERS[kind]))
    header = {"HDR_VERSION": "1.0"} | field.header | {"DATATYPE": DATATYPES[field.format]}
    header |= {f"DIMENSION_{axis}": str(numbers.shape[4 - axis]) for axis in (1, 2, 3, 4)}
    header |= {key: value for key, value in DEFAULTS.items() if not header.get(key)}
    header |= {
        "LINK_TRACE": f"{link_trace(field.links):.12f}",
        "PLAQUETTE": f"{plaquette:.12f}",
        "CHECKSUM": checksum(numbers),
        "FLOATING_POINT": kind,
        "WRITTEN_BY": "distpairs",
    }
    if note:
        header["SMEARING"] = "; ".join(filter(None, [header.get("SMEARING"), note]))
    lines = "".join(f"{key} = {value}\n" for key, value in header.items())
    stream.write(BEGIN + b"\n" + lines.encode("latin-1") + END + b"\n")
    stream.write(numbers.data)
    return header["CHECKSUM"]


def checksum(numbers: np.ndarray) -> str:
    """The sum of the stored 32-bit words."""
    return f"{numbers.view(f'{numbers.dtype.str[0]}u4').sum(dtype=np.uint32):08x}"


def link_trace(links: np.ndarray) -> float:
    return float(links.diagonal(axis1=-2, axis2=-1).real.mean(dtype=float))


def require_stated(header: dict[str, str], key: str, found: float, agreement: float) -> None:
    """The checksum covers the links, and these averages cover the header that describes them."""
    if key not in header:
        return
    try:
        stated = Decimal(header[key])
        last_digit = 10.0 ** min(int(stated.as_tuple().exponent), -2)
    except (InvalidOperation, ValueError):
        raise InputError(f"its header's {key} is not a number: {header[key]!r:.40}") from None
    if not abs(found - float(stated)) <= max(agreement, last_digit):
        raise InputError(f"it is corrupt: its {key} is {found:.8f}, and its header says {stated}")


def _read_header(stream: BinaryIO) -> dict[str, str]:
    header: dict[str, str] = {}
    while (line := stream.readline(LONGEST_HEADER)) and stream.tell() < LONGEST_HEADER:
        if line.strip().upper() == END:
            return header
        key, equals, value = line.decode("latin-1").partition("=")
        if equals:
            header[key.strip().upper()] = value.strip()
    raise InputError(f"it is truncated or corrupt: its header has no {END.decode()}")


def _one_of(known: dict[str, str], key: str, value: str) -> str:
    if value.upper() not in known:
        raise InputError(f"its {key} is {value!r:.40}, which is none of {', '.join(known)}")
    return known[value.upper()]
