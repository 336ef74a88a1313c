"""Finds the names and units of a text table's columns, in the lines above its rows."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from distpairs.base.units import is_unit
from distpairs.io.cells import COMMENT, Shape, is_row
from distpairs.io.columns import plain_name

_MARK = re.compile(rf'^\s*"?{COMMENT}+')
_OTHER_UNIT = re.compile(r"[(\[].*[)\]]|mag|a\.u\.|counts|-*", re.I)
_TYPE = re.compile(r"double|float|real|int(eger)?|long|char|date|null")
_CODE = re.compile(r"[dirlc]|\d*[NS]")  # of a type, in IPAC and RDB

# Of two lines that could be the header, the one with such names is.
_USUAL_NAME = re.compile(
    r"[xyzqriw]|[xyz](pos|image|world)|pos(ition)?[xyz]?|(ra|dec?|alpha|delta)(j?2000|deg|icrs|mean)?"
    r"|[a-z]+(ra|dec)|rightascension|declination|g?(lon|lat)|id|name|weights?|redshift|edges?"
    r"|intensity|sigma"
)
_PROSE = frozenset(["and", "are", "by", "for", "from", "in", "is", "of", "the", "with"])
_FILLERS = frozenset(["columns", "decimal", "deg", "degrees"])
_LABEL = re.compile(r"\s*(?:(col(?:umn)?s?|fields|format|header)\b[\w ]*[:=]|[\w ]+:\s)\s*", re.I)
_NUMBERING = re.compile(r"(?<![^\s,;])[(\[]?\d+\s*[)\]:=]\s*")
_ONE_COLUMN = re.compile(
    r"\s*(?:col(?:umn)?\.?\s*)?[(\[]?(\d+)[-)\]:.=\s]+(right ascension|[^\W\d][\w.-]*)"
    r"(?:.*\[(.+)\]|.*\((.+)\))?",
    re.I,
)


class Header(NamedTuple):
    line: int
    names: list[str]

    @property
    def is_usual(self) -> bool:
        return any(map(_is_usual, self.names))


def _is_usual(name: str) -> bool:
    return _USUAL_NAME.fullmatch(plain_name(name)) is not None


def _is_unit(cell: str) -> bool:
    return is_unit(cell) or _OTHER_UNIT.fullmatch(cell) is not None


def find_header(
    above: Sequence[str], shape: Shape, numbered: bool
) -> tuple[Header | None, list[str], set[int]]:
    """The header, the units, and the lines of names, units and types.

    `numbered` says that the first column counts the rows.
    """
    headers: list[Header] = []
    units: dict[int, list[str]] = {}
    types = set()
    for k, line in enumerate(above):
        text = line if is_row(line) else _MARK.sub("", line)
        for cells in _spellings(text, shape, numbered) if is_row(text) else ():
            found = Header(k, (cells + [""] * shape.width)[: shape.width])
            if len(cells) != shape.width and not shape.heads(cells):
                continue
            follows = bool(headers) and headers[-1].is_usual
            is_prose = not is_row(line) and not _PROSE.isdisjoint(map(str.lower, cells))
            # "Parent(s): a.dat" and "smooth=0 method=plain" are settings.
            is_prose |= cells[0].endswith(":") != cells[-1].endswith(":") or ":" in cells[1:2]
            is_prose |= all("=" in cell for cell in cells)
            known = [_is_unit(cell) for cell in found.names if cell.strip("-")]
            if all(_TYPE.fullmatch(cell) or (follows and _CODE.fullmatch(cell)) for cell in cells):
                types.add(k)
            elif all(known) or (follows and any(known) and not (found.is_usual or is_prose)):
                units[k] = [cell.strip("()[]").lstrip("-") for cell in found.names]
            elif shape.heads(cells) and not is_prose:
                headers.append(found)
            else:
                continue
            break

    # A comment may be the header, as NumPy writes it, unless a line below it can be.
    plain = [found for found in headers if is_row(above[found.line])]
    headers = [found for found in headers if not plain or found.line >= plain[0].line]
    header = max(reversed(headers), key=lambda h: (h.is_usual, h in plain), default=None)
    names_several = header and sum(map(_is_usual, header.names)) > 1
    if not plain and not names_several and (listed := _listed_columns(above, shape)):
        return *listed, types
    place = len(above) if header is None else header.line
    nearest = min(units, key=lambda k: (k < place, abs(k - place)), default=-1)
    return header, units.get(nearest, []), {place, *units, *types}


def _spellings(text: str, shape: Shape, numbered: bool) -> Iterator[list[str]]:
    """The ways in which a line might name the columns, the likeliest first."""
    if shape.dialect.separator is None and text.startswith("|"):  # IPAC's, though out of line
        yield [cell.strip(" -") for cell in text.split("|")[1:-1]]
    label = _LABEL.match(text)
    is_list = label and label[1]
    if (bare := _NUMBERING.sub("", text[label.end() if label else 0 :])) != text:
        for cells in _spellings(bare, shape, numbered):  # as in "Columns: (1) dec (2) ra"
            if is_list or any(map(_is_usual, cells)) or all(map(_is_unit, cells)):
                yield cells
    if is_list:
        return
    text = re.sub(r"(?i)(right) (ascension)", r"\1_\2", text)
    loose = re.findall(r"[^\s,;|(\[]+(?:\s*[(\[][^)\]]*[)\]])?", text.replace('"', ""))
    strict = shape.dialect.split(text)
    yield from [strict, loose] if shape.dialect.separator else [loose, strict]
    names = [word for word in loose if word.lower() not in _PROSE | _FILLERS]
    if len(names) == shape.width and all(_is_usual(name) or name == "mag" for name in names):
        yield names  # as in "the columns are z, RA and Dec, in degrees"
    if numbered:  # R gives no name to its column of row numbers
        yield ["", *strict]


def _listed_columns(above: Sequence[str], shape: Shape) -> tuple[Header, list[str]] | None:
    """From comments that each number and name one, as SExtractor's: # 3 ALPHA_J2000 [deg]."""
    comments = {k: _MARK.sub("", line) for k, line in enumerate(above) if not is_row(line)}
    entries = {k: found for k, text in comments.items() if (found := _ONE_COLUMN.match(text))}
    numbers = [int(found[1]) for found in entries.values()]
    if len(numbers) < 2 or numbers != sorted(set(numbers)) or numbers[0] > 1:
        return None
    if numbers[-1] - numbers[0] >= shape.width:
        return None
    header, units = Header(max(entries), [""] * shape.width), [""] * shape.width
    for number, found in zip(numbers, entries.values(), strict=True):
        header.names[number - numbers[0]] = found[2]
        units[number - numbers[0]] = found[3] or found[4] or ""
    return (header, units) if header.is_usual or "".join(header.names).isupper() else None
