"""The plots and tables that `show`, `scale` and `predict` write."""

import csv
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TextIO

import numpy as np
from pydantic import AfterValidator

from distpairs.base.errors import InputError
from distpairs.base.options import Flag
from distpairs.io.paths import replacing, require_outputs
from distpairs.jobs.options import OutputPath

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from numpy.typing import ArrayLike

TERMINAL = Path("-")


def _picture(path: Path | None) -> Path | None:
    if path and path.suffix.lower() not in (".png", ".pdf", ".svg"):
        raise InputError(f"end the name of {path} in .png, .pdf or .svg")
    return path


PlotPath = Annotated[OutputPath | None, AfterValidator(_picture), Flag("FILE")]
CsvPath = Annotated[OutputPath | None, Flag("FILE")]


def require_exportable(outputs: Iterable[Path | None], inputs: Iterable[Path]) -> None:
    require_outputs([path for path in outputs if path and path != TERMINAL], inputs)


def save_figure(path: Path, figure: "Figure") -> None:
    with replacing(path) as temporary:
        figure.savefig(temporary, format=path.suffix[1:].lower())


def write_csv(path: Path, columns: "Mapping[str, ArrayLike]") -> None:
    """Write columns of equal length, with numbers that read back exactly."""
    if path == TERMINAL:
        return _write_rows(sys.stdout, columns)
    with replacing(path) as temporary, temporary.open("w", encoding="utf-8") as stream:
        return _write_rows(stream, columns)


def _write_rows(stream: TextIO, columns: "Mapping[str, ArrayLike]") -> None:
    writer = csv.writer(stream, lineterminator="\n")
    writer.writerow(map(_inert, columns))
    rows = zip(*(np.asarray(values).tolist() for values in columns.values()), strict=True)
    writer.writerows(map(_inert, row) for row in rows)


def _inert(cell: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if formula else cell
