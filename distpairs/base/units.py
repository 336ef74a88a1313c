"""Units: as files and users spell them, and as astropy attaches them to values."""

import re
import sys
from collections.abc import Mapping
from math import pi
from typing import Any

from distpairs.base.errors import InputError

# Each unit's size, and its other spellings in lower case. Of angles, so many make half a turn.
_ANGLES = {
    "deg": (180, "d degs degree degrees ° dms d:m:s dd:mm:ss"),
    "rad": (pi, "rads radian radians"),
    "mrad": (1e3 * pi, "milliradian milliradians"),
    "urad": (1e6 * pi, "μrad microradian microradians"),
    "hour": (12, "h hr hrs hours hourangle hms h:m:s hh:mm:ss"),
    "arcmin": (180 * 60, "arcmins arcminute arcminutes amin ′ '"),
    "arcsec": (180 * 3600, 'arcsecs arcsecond arcseconds asec ″ "'),
    "mas": (180 * 3.6e6, "marcsec milliarcsec milliarcsecond milliarcseconds"),
    "uas": (180 * 3.6e9, "μas uarcsec microarcsec microarcsecond microarcseconds"),
}
_PARSEC = 3.0856775814913673e26
_LENGTHS = {  # in Å
    "pm": (0.01, ""),
    "bohr": (0.529177210544, ""),
    "Å": (1.0, "a aa ang angstrom angstroms ångström"),
    "nm": (10.0, "nanometer nanometers nanometre nanometres"),
    "μm": (1e4, "um micron microns"),
    "mm": (1e7, ""),
    "cm": (1e8, ""),
    "m": (1e10, ""),
    "km": (1e13, ""),
    "au": (1.495978707e21, ""),
    "lyr": (9.4607304725808e25, ""),
    **{f"{prefix}pc": (_PARSEC * 1e3**k, "") for k, prefix in enumerate(["", "k", "M", "G"])},
}
HALF_TURN = {unit: size for unit, (size, _) in _ANGLES.items()}
DEGREES = {unit: 180 / size for unit, size in HALF_TURN.items()}
ANGSTROMS = {unit: size for unit, (size, _) in _LENGTHS.items()}
ANGLE_WORDS, _LENGTH_WORDS = (
    {word: unit for unit, (_, rest) in table.items() for word in [unit.casefold(), *rest.split()]}
    for table in (_ANGLES, _LENGTHS)
)
_WORD = re.compile(r"(?<![/:])(?<!/ )(?<![^\W\d])[^\W\d]+")  # that divides nothing


def short_unit(spelled: Any) -> Any:
    """Our name for a unit of angle; anything else as it is."""
    return ANGLE_WORDS.get(str(spelled).casefold(), spelled)


def length_in(text: str) -> str | None:
    """The key of ANGSTROMS that a text such as "x [Mpc/h]" or "h^-1 kpc" names, if any."""
    return next(filter(None, map(_LENGTH_WORDS.get, _WORD.findall(text.casefold()))), None)


def is_unit(word: str) -> bool:
    """Of angle, of length or of its inverse. A lone d or h is more often a name."""
    word = word.casefold()
    length = re.sub(r"^1/|\^?-1$|/h$", "", word)
    return length in _LENGTH_WORDS or (len(word) > 1 and word in ANGLE_WORDS)


def require_one_length(stated: Mapping[str, str]) -> None:
    """Refuses columns or files that state different units of length. The keys name them."""
    known: dict[str, str] = {}
    for name, unit in stated.items():
        if length := length_in(unit):
            known.setdefault(length, f"{name} is in {unit}")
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
