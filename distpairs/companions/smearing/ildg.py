"""ILDG files: LIME records, with the links in one and SciDAC's checksum in another."""

import os
import re
import struct
import time
import zlib
from typing import Any, BinaryIO

import numpy as np

from distpairs.base.errors import InputError
from distpairs.companions.smearing import gauge
from distpairs.companions.smearing.gauge import Gauge

MAGIC = bytes.fromhex("456789ab")
RECORD = struct.Struct(">4sHHQ128s")  # magic, version, flags, length, type
BEGINS, ENDS = 0x8000, 0x4000  # a message of records
DATA, LONGEST_NOTE = "ildg-binary-data", 1 << 24
XML = '<?xml version="1.0" encoding="UTF-8"?>'
SCHEMA = (
    'xmlns="http://www.lqcd.org/ildg" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" '
    'xsi:schemaLocation="http://www.lqcd.org/ildg/filefmt.xsd"'
)


def read(stream: BinaryIO) -> Gauge:
    records, data = _scan(stream)
    if len(data) != 1:
        raise InputError(f"it has {len(data)} {DATA} records, and a gauge field has one")
    if "ildg-format" not in records:
        raise InputError("it has no ildg-format record, to give its size")
    keys = ("field", "precision", "lx", "ly", "lz", "lt")
    kind, bits, *sizes = (_element(records, "ildg-format", key) for key in keys)
    if kind.lower() != "su3gauge" or bits not in ("32", "64"):
        raise InputError(f"it holds {kind:.40} in {bits:.9} bits, not su3gauge in 32 or 64")
    ((start, length),), dtype = data, np.dtype(f">f{int(bits) // 8}")
    stream.seek(start)
    numbers = gauge.read_numbers(stream, length, gauge.extents_of(sizes), 3, dtype)

    stated = None
    if "scidac-checksum" in records:
        sums = (_element(records, "scidac-checksum", key) for key in ("suma", "sumb"))
        stated = " ".join(each.lower().removeprefix("0x").zfill(8) for each in sums)
        if (found := checksum(numbers)) != stated:
            raise InputError(f"it is corrupt: its checksums are {found}, and it says {stated:.40}")
    elif "scidac-private-record-xml" in records:
        raise InputError("it is truncated: its SciDAC records do not end with a checksum")
    return Gauge(gauge.as_links(numbers), "ildg", int(bits), stated, records=records)


def write(stream: BinaryIO, field: Gauge, plaquette: float, note: str) -> str:
    """Returns the checksums. The records are those of QIO, with the input's descriptions kept."""
    numbers = gauge.as_numbers(field.links, np.dtype(f">f{field.bits // 8}"))
    lt, lz, ly, lx = numbers.shape[:4]
    sums, letter = checksum(numbers), "D" if field.bits == 64 else "F"
    about = _xml("info", "", plaquette=f"{plaquette:.12f}", smearing=note)
    name = field.records.get("ildg-data-lfn", b"lfn://unnamed").rstrip(b"\0").strip()
    size = {"spacetime": 4, "dims": f"{lx} {ly} {lz} {lt} ", "volfmt": 0}
    kind: dict[str, object] = {"date": time.asctime(time.gmtime()) + " UTC by distpairs"}
    kind |= {"recordtype": 0}
    kind |= {"datatype": f"QDP_{letter}3_ColorMatrix", "precision": letter, "colors": 3, "spins": 1}
    kind |= {"typesize": 18 * numbers.itemsize, "datacount": 4}
    layout = {"field": "su3gauge", "precision": field.bits, "lx": lx, "ly": ly, "lz": lz, "lt": lt}
    pair = dict(zip(("suma", "sumb"), sums.split(), strict=True))
    for flags, record, content in (
        (BEGINS, "scidac-private-file-xml", _xml("scidacFile", "", version=1.1, **size)),
        (ENDS, "scidac-file-xml", field.records.get("scidac-file-xml", about)),
        (BEGINS, "scidac-private-record-xml", _xml("scidacRecord", "", version=1.1, **kind)),
        (0, "scidac-record-xml", field.records.get("scidac-record-xml", about)),
        (0, "ildg-format", _xml("ildgFormat", f" {SCHEMA}", version=1.0, **layout)),
        # A logical name stands for one field, which this no longer is.
        (0, "ildg-data-lfn", name + b".smeared" * bool(note) + b"\0"),
        (0, DATA, numbers.view("u1").ravel().data),
        (ENDS, "scidac-checksum", _xml("scidacChecksum", "", version=1.0, **pair)),
    ):
        stream.write(RECORD.pack(MAGIC, 1, flags, len(content), record.encode()))
        stream.write(content)
        stream.write(bytes(-len(content) % 8))
    return sums


def checksum(numbers: np.ndarray) -> str:
    """Each site's CRC-32, rotated by its number modulo 29 and 31, and all XORed."""
    sites: Any = numbers.reshape(-1, 72)
    crcs = np.fromiter(map(zlib.crc32, sites), np.uint64, len(sites))
    shifted = (crcs << np.arange(len(sites), dtype=np.uint64) % period for period in (29, 31))
    wide = (int(np.bitwise_xor.reduce(each)) for each in shifted)
    return " ".join(f"{(value ^ value >> 32) & 0xFFFFFFFF:08x}" for value in wide)


def _scan(stream: BinaryIO) -> tuple[dict[str, bytes], list[tuple[int, int]]]:
    """The small records by their type, and where each record of links starts and how long it is."""
    records, data, size = {}, [], os.fstat(stream.fileno()).st_size
    while head := stream.read(RECORD.size):
        start = stream.tell()
        if len(head) < RECORD.size:
            raise InputError(f"it is truncated: it ends at byte {size:,}, in a record's header")
        magic, _, _, length, padded = RECORD.unpack(head)
        name = padded.partition(b"\0")[0].decode("latin-1")
        if magic != MAGIC:
            raise InputError(f"it is corrupt: no record starts at byte {start - RECORD.size:,}")
        if start + length > size:
            raise InputError(
                f"it is truncated: the record {name!r} takes {length:,} bytes, "
                f"and there are {size - start:,}"
            )
        if name == DATA:
            data.append((start, length))
        elif length <= LONGEST_NOTE:
            records[name] = stream.read(length)
        stream.seek(start + length + -length % 8)
    return records, data


def _element(records: dict[str, bytes], record: str, tag: str) -> str:
    """Not by an XML parser, since these records often start with a newline or end with a NUL."""
    if match := re.search(rf"<{tag}>([^<]*)</", records[record].decode("latin-1")):
        return match[1].strip()
    raise InputError(f"it is corrupt: its {record} record has no <{tag}>")


def _xml(root: str, attributes: str, **elements: object) -> bytes:
    body = "".join(f"<{tag}>{value}</{tag}>" for tag, value in elements.items())
    return f"{XML}<{root}{attributes}>{body}</{root}>\0".encode()
