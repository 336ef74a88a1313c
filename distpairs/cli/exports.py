"""The plot and the table that `scale` and `predict` write."""

from collections.abc import Iterable
from pathlib import Path

from distpairs.errors import InputError
from distpairs.files.paths import require_writable, split_member


def require_exportable(plot: Path | None, csv: Path | None, inputs: Iterable[Path]) -> None:
    """Find out before long work that both can be written, and that no input would be lost."""
    taken = {split_member(path)[0].resolve() for path in inputs}
    for path in filter(None, [plot, None if str(csv) == "-" else csv]):
        if path.resolve() in taken:
            raise InputError(f"writing {path} would overwrite another file of this command")
        taken.add(path.resolve())
        require_writable(path)
    if plot and plot.suffix.lower() not in (".png", ".pdf", ".svg"):
        raise InputError(f"end the name of {plot} in .png, .pdf or .svg")
