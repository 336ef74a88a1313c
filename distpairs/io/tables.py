"""The one reader of tables: points, catalogues, curves and edges, in any format.

    with open_table("galaxies.csv") as table:
        ra, dec = table.find("ra", "raj2000"), table.find("dec", "dej2000")  # None if absent
        angles = table.numbers([ra, dec])
        regions = table.labels(table.column(options.regions))

See `Table` for the rest.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from distpairs.io import binary
from distpairs.io.columns import Table
from distpairs.io.paths import reading, require_file, split_member
from distpairs.io.text import TextTable

__all__ = ["Table", "open_table"]

_BINARY = {
    ".npy": binary.open_npy,
    **dict.fromkeys([".h5", ".hdf5", ".hdf", ".he5", ".nxs"], binary.open_hdf5),
    **dict.fromkeys([".fits", ".fit"], binary.open_fits),
    **dict.fromkeys([".parquet", ".pqt", ".parq", ".pq"], binary.open_parquet),
}


@contextmanager
def open_table(path: str | Path) -> Iterator[Table]:
    """Open a table by its suffix; any unknown suffix is text. No column is loaded yet.

    `file.h5:/path` names a dataset or a group, and `file.fits:NAME` an extension.
    """
    file, member = split_member(Path(path))
    suffix = Path(file.name.lower().removesuffix(".gz")).suffix
    with reading(file), ExitStack() as resources:
        require_file(file)
        yield _BINARY[suffix](file, member, resources) if suffix in _BINARY else TextTable(file)
