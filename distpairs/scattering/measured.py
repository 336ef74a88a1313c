"""Measured curves: columns of text, canSAS XML and NXcanSAS."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar
from xml.etree import ElementTree

import numpy as np

from distpairs.base.errors import InputError, warn
from distpairs.io.paths import reason
from distpairs.io.tables import open_table

T = TypeVar("T")
_Columns = tuple[list[np.ndarray], str]  # q, I, then perhaps σ and dq; the unit of q

_NAMES = (
    ("q", "x"),
    ("i", "intensity", "i(q)", "iq", "y"),
    ("sigma", "σ", "di", "idev", "error", "err", "e", "dy", "sigma_i", "sd", "uncertainty"),
    ("dq", "qdev", "sigma_q", "dx", "resolution"),
)
_LENGTHS = {"a": 1.0, "å": 1.0, "ang": 1.0, "angstrom": 1.0, "nm": 10.0, "cm": 1e8, "m": 1e10}
# A name with its unit in no brackets, such as pyFAI's q_nm^-1.
_Q_WITH_UNIT = re.compile(r"[qs][\s_/]*(?:1/)?(nm|a|å|angstroms?)(?:\W*1|⁻¹)?", re.IGNORECASE)
_PER_NM = re.compile(r"1 ?/ ?nm|nm(?:\^?[({]?-1|⁻¹)|inverse nanomet\w+", re.IGNORECASE)
_NOT_Q = re.compile(r"theta|θ|angle|tth|2th|^r_m|pixel", re.IGNORECASE)


@dataclass(frozen=True)
class Measured:
    """In the file's order, with q and dq in 1/Å. What the file lacks is NaN, but dq is then 0."""

    q: np.ndarray
    intensity: np.ndarray
    sigma: np.ndarray
    dq: np.ndarray  # the standard deviation of a Gaussian

    def rows(self, chosen: np.ndarray) -> "Measured":
        return Measured(*(column[chosen] for column in vars(self).values()))


def read_curve(path: Path, q_unit: str | None = None, entry: int | None = None) -> Measured:
    """`q_unit` overrides the file's; with neither, q is in 1/Å."""
    try:
        found = None
        if path.suffix.lower() == ".xml":
            found = _cansas_xml(path, entry)
        elif path.suffix.lower() in (".h5", ".hdf5", ".hdf", ".nxs"):
            found = _nxcansas(path, entry)
        columns, unit = found or _table(path, unit_given=q_unit is not None)
        return measured_curve(columns, q_unit or unit)
    except InputError as error:
        raise InputError(str(error) if str(path) in str(error) else f"{path}: {error}") from None
    except (OSError, ValueError, KeyError, ElementTree.ParseError) as error:
        raise InputError(f"cannot read {path} as a curve: {reason(error)}") from None


def measured_curve(columns: list[np.ndarray], unit: str) -> Measured:
    if not 2 <= len(columns) <= 4 or any(
        c.ndim != 1 or c.shape != columns[0].shape for c in columns
    ):
        shapes = ", ".join(str(column.shape) for column in columns)
        raise InputError(f"a curve is q, I, and perhaps σ and dq, all of one length, not {shapes}")
    q, intensity, sigma, dq = columns + [np.full(len(columns[0]), np.nan)] * (4 - len(columns))
    if not len(q):
        raise InputError("the curve has no rows")
    if not (valid := np.isfinite(q) & (q >= 0)).all():
        raise InputError(f"q in row {np.argmin(valid) + 1} of the curve is {q[np.argmin(valid)]}")
    dq = np.nan_to_num(dq)
    if dq.any() and ((dq < 0).any() or np.median(dq - q) > 0 or (dq % 1 == 0).all()):
        warn("the curve's fourth column cannot be a resolution dq, and is not used")
        dq = np.zeros(len(q))
    length = _length(unit)
    return Measured(q / length, intensity, sigma, dq / length)


def _length(unit: str) -> float:
    """The length in Å whose inverse is the unit: 1/nm, nm^-1 and nm⁻¹ all give 10."""
    words = re.findall(r"[a-zå]+", unit.lower().replace("inverse", ""))
    name = words[0].removesuffix("s") if words else "a"
    if name not in _LENGTHS:
        raise InputError(f"q is in {unit!r}, which is neither 1/Å nor 1/nm: give --q-unit")
    return _LENGTHS[name]


def _table(path: Path, unit_given: bool) -> _Columns:
    """A column that no name finds is the next after the one before it."""
    with open_table(path) as table:
        named = [table.find(*names) for names in _NAMES]
        units = {
            k: m[1] for k, name in enumerate(table.names) if (m := _Q_WITH_UNIT.fullmatch(name))
        }
        named[0] = next(iter(units), None) if named[0] is None else named[0]
        chosen: list[int | None] = []
        for column in named:
            after = chosen[-1] if chosen else -1
            spare = (k for k in table.numeric if after is not None and k > after and k not in named)
            chosen.append(next(spare, None) if column is None else column)
        if chosen[0] is None or chosen[1] is None:
            raise InputError(f"{path} must have columns of q and I. {table.describe()}")
        if _NOT_Q.search(name := table.names[chosen[0]]):
            raise InputError(f"{path} gives {name}, not q: convert angles by q = 4π sin(θ)/λ")
        unit = units.get(chosen[0]) or table.unit(chosen[0])
        if not unit and not unit_given:
            _warn_of_other_units(path, "".join(table.preamble))
        present = [column for column in chosen if column is not None]
        loaded = dict(zip(present, table.numbers(present, missing=True).T, strict=True))
        absent = np.full(len(loaded[chosen[0]]), np.nan)
        return [absent if k is None else loaded[k] for k in chosen], unit


def _warn_of_other_units(path: Path, title: str) -> None:
    if found := _PER_NM.search(title) or re.search(r"2\W?(?:theta|θ)", title, re.IGNORECASE):
        warn(f"{path} mentions {found[0]}, but is read as q in 1/Å: --q-unit says which it is")


def _cansas_xml(path: Path, entry: int | None) -> _Columns:
    data = _one(ElementTree.parse(path).findall(".//{*}SASdata"), entry)
    rows = data.findall("{*}Idata")
    columns = [
        np.array([(row.findtext(f"{{*}}{tag}") or "").strip() or "nan" for row in rows], float)
        for tag in ("Q", "I", "Idev", "Qdev")
    ]
    if data.find(".//{*}dQl") is not None:
        _warn_of_slit(path)
    units = {q.get("unit", "") for q in data.iterfind(".//{*}Q")}
    if len(units) > 1:
        raise InputError(f"its rows give Q in different units: {', '.join(sorted(units))}")
    return columns, "".join(units)


def _nxcansas(path: Path, entry: int | None) -> _Columns | None:
    """None for an HDF5 file that is a plain table."""
    import h5py

    def text(item: Any, *keys: str, default: str = "") -> str:
        value = next((item.attrs[key] for key in keys if key in item.attrs), default)
        first = np.ravel(value)[0]
        return first.decode() if isinstance(first, bytes) else str(first)

    with h5py.File(path, "r") as file:
        names: list[str] = []
        file.visit(names.append)
        classes = "canSAS_class", "SAS_class", "NX_class"
        groups = [file[name] for name in names if text(file[name], *classes) == "SASdata"]
        if not groups:
            return None
        data = _one(groups, entry)
        q, intensity = data["Q"], data[text(data, "signal", default="I")]
        if "dQl" in data:
            _warn_of_slit(path)
        sigma = text(intensity, "uncertainties", "uncertainty", default="Idev")
        dq = text(q, "resolutions", default="Qdev") if "dQl" not in data else "Qdev"
        absent = np.full(intensity.shape, np.nan)
        columns = [q, intensity, data.get(sigma, absent), data.get(dq, absent)]
        return [np.asarray(column, float) for column in columns], text(q, "units", "unit")


def _one(curves: list[T], entry: int | None) -> T:
    if not curves:
        raise InputError("it holds no canSAS curve")
    if (entry is None and len(curves) > 1) or (entry or 1) > len(curves):
        raise InputError(f"choose one of its curves with --entry, from 1 to {len(curves)}")
    return curves[(entry or 1) - 1]


def _warn_of_slit(path: Path) -> None:
    warn(f"{path} was measured with a slit (dQl), and that smearing is not applied")
