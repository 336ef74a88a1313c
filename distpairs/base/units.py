"""Units: as files and users spell them, and as astropy attaches them to values."""

import re
import sys
from collections.abc import Mapping
from math import pi
from typing import Any

from distpairs.base.errors import InputError

DEGREES = {
    "deg": 1.0,
    "rad": 180 / pi,
    "mrad": 0.18 / pi,
    "hour": 15.0,
    "arcmin": 1 / 60,
    "arcsec": 1 / 3600,
    "mas": 1 / 3.6e6,
    "uas": 1 / 3.6e9,
}
_ANGLES = {
    "deg": "d degs degree degrees ° dms d:m:s dd:mm:ss",
    "rad": "rads radian radians",
    "mrad": "milliradian milliradians",
    "hour": "h hr hrs hours hourangle hms h:m:s hh:mm:ss",
    "arcmin": "arcmins arcminute arcminutes amin ′ '",
    "arcsec": 'arcsecs arcsecond arcseconds asec ″ "',
    "mas": "marcsec milliarcsec milliarcsecond milliarcseconds",
    "uas": "μas uarcsec microarcsec microarcsecond microarcseconds",
}
_SHORT = {word: unit for unit, rest in _ANGLES.items() for word in [unit, *rest.split()]}
_LENGTH = re.compile(
    r"(?<![^\W\d])(?<![/:])(?<!/ )(?:[kmg]?pc|[kcmμunp]?m|å|a|angstroms?|bohr|au|lyr)(?![^\W\d])"
)
_SAME_LENGTH = {"a": "å", "angstrom": "å", "angstroms": "å", "um": "μm"}


def short_unit(spelled: Any) -> Any:
    """Our name for a unit of angle; anything else as it is."""
    return _SHORT.get(str(spelled).casefold(), spelled)


def require_one_length(stated: Mapping[str, str]) -> None:
    """Refuses columns or files that state different units of length. The keys name them."""
    known: dict[str, str] = {}
    for name, unit in stated.items():
        if found := _LENGTH.search(unit.casefold()):
            known.setdefault(_SAME_LENGTH.get(found[0], found[0]), f"{name} is in {unit}")
    if len(known) > 1:
        raise InputError(f"{', but '.join(known.values())}: convert them to one unit")


def unit_of(value: Any) -> Any:
    """The astropy unit of a quantity, a column or a list of them; None for plain numbers."""
    if (units := sys.modules.get("astropy.units")) is None:
        return None
    while isinstance(value, list | tuple) and value:
        value = value[0]
    unit = getattr(value, "unit", None)
    return unit if isinstance(unit, units.UnitBase) and unit != units.one else None


def in_unit(value: Any, unit: Any, name: str) -> Any:
    """A value with an astropy unit as plain numbers in `unit`; any other value as it is.

    `unit` is astropy's or its name. None stands for the unknown unit of plain points.
    """
    if (own := unit_of(value)) is None:
        return value
    if isinstance(value, list | tuple):
        return [in_unit(item, unit, name) for item in value]
    if unit is None:
        raise InputError(
            f"{name} is in {own}, but there is no unit to convert it to, as for points that have "
            "none. Give plain numbers, with .to_value(unit)"
        )
    try:
        scale = own.to(unit)
    except ValueError:
        raise InputError(f"{name} is in {own}, which cannot be converted to {unit}") from None
    return value.value if scale == 1 else value.value.astype(float) * scale


def in_units(values: Mapping[str, Any], unit: Any, *names: str) -> dict[str, Any]:
    """`in_unit` for those of a job's options that are given."""
    converted = {name: in_unit(values[name], unit, name) for name in names if name in values}
    return {**values, **converted}
