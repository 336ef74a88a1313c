"""Tables in NumPy, HDF5, FITS and Parquet files."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from distpairs.base.errors import InputError, import_extra
from distpairs.io.columns import Block, Table, cut

BLOCK_ROWS = 1 << 16
MAX_COLUMNS = 10_000


class _Column(NamedTuple):
    name: str
    array: Any  # its rows can be sliced, and are read only then
    field: str | None  # within a record
    component: int | None  # within a vector
    numeric: bool
    unit: str


class ArrayTable(Table):
    """Columns that lie in arrays. Each component of a vector is a column with the vector's name."""

    def __init__(self, source: str, columns: list[_Column]) -> None:
        if not columns:
            raise InputError(f"{source} holds no table: no array of one or two dimensions")
        numeric = [k for k, column in enumerate(columns) if column.numeric]
        super().__init__(source, [c.name for c in columns], numeric, [c.unit for c in columns])
        self._columns = columns

    def _length(self, column: int) -> int:
        return len(self._columns[column].array)

    def _blocks(self, columns: Sequence[int], text: bool) -> Iterator[Block]:
        _require_numeric(self, [] if text else columns)
        chosen = [self._columns[k] for k in columns]
        if len(lengths := {len(column.array) for column in chosen}) > 1:
            sizes = ", ".join(f"{column.name} has {len(column.array):,}" for column in chosen)
            raise InputError(f"{self.source}: the columns differ in length: {sizes}")
        arrays = {id(column.array): column.array for column in chosen}
        step = max(BLOCK_ROWS, *((getattr(a, "chunks", None) or [0])[0] for a in arrays.values()))
        stop = min(lengths.pop(), self._rows.stop)
        for start in range(self._rows.start, stop, step):
            rows = {key: array[start : min(start + step, stop)] for key, array in arrays.items()}
            yield [_cells(rows[id(column.array)], column) for column in chosen]


class ParquetTable(Table):
    def __init__(self, source: str, file: Any, types: Any) -> None:
        fields = list(file.schema_arrow)
        numeric = [
            k
            for k, field in enumerate(fields)
            if types.is_integer(field.type) or types.is_floating(field.type)
        ]
        super().__init__(source, [field.name for field in fields], numeric)
        self._file = file

    def _length(self, column: int) -> int:
        return self._file.metadata.num_rows

    def _blocks(self, columns: Sequence[int], text: bool) -> Iterator[Block]:
        _require_numeric(self, [] if text else columns)
        names = [self.names[k] for k in columns]
        sizes = [
            self._file.metadata.row_group(k).num_rows for k in range(self._file.num_row_groups)
        ]
        starts, rows = np.cumsum([0, *sizes]), self._rows
        groups = np.flatnonzero((starts[1:] > rows.start) & (starts[:-1] < rows.stop)).tolist()
        if groups:
            batches = self._file.iter_batches(BLOCK_ROWS, groups, list(dict.fromkeys(names)))
            blocks = ([b[name].to_numpy(zero_copy_only=False) for name in names] for b in batches)
            yield from cut(blocks, rows, int(starts[groups[0]]))


def open_npy(file: Path, member: str | None, resources: ExitStack) -> Table:
    try:
        array = np.lib.format.open_memmap(file, mode="r")
    except ValueError as error:
        raise InputError(f"cannot read {file} as a NumPy array: {error}") from None
    return ArrayTable(str(file), columns_of(str(file), "", array))


def open_hdf5(file: Path, member: str | None, resources: ExitStack) -> Table:
    import h5py

    root = resources.enter_context(h5py.File(file, "r"))
    source = f"{file}:{member}" if member else str(file)
    item = root.get(member or "/")
    while isinstance(item, h5py.Group) and len(item) == 1:
        item = next(iter(item.values()))
    parts = item.values() if isinstance(item, h5py.Group) else [item]
    columns = [
        column
        for part in parts
        if isinstance(part, h5py.Dataset) and (part is item or part.ndim in (1, 2))
        for column in columns_of(source, Path(part.name).name, part, part.attrs.get("units", ""))
    ]
    if not columns:
        names: list[str] = []
        root.visit(names.append)
        listed = ", ".join(f"/{name}" for name in names) or "nothing"
        raise InputError(f"{source} is no table. Name one as {file}:/PATH; it holds {listed:.400}")
    return ArrayTable(source, columns)


def open_fits(file: Path, member: str | None, resources: ExitStack) -> Table:
    fits = import_extra("astropy.io.fits", "sky", "reading FITS")
    for number, hdu in enumerate(resources.enter_context(fits.open(file))):
        named = member is None or member.strip("/").upper() in (hdu.name.upper(), str(number))
        if named and isinstance(hdu, fits.BinTableHDU | fits.TableHDU):
            try:
                fields = [(field, hdu.data[field.name]) for field in hdu.columns]
            except (TypeError, ValueError) as error:
                raise InputError(f"{file} is damaged or cut short: {error}") from None
            columns = [
                column
                for field, array in fields
                if array.ndim <= 2 and array[:1].size <= MAX_COLUMNS
                for column in columns_of(str(file), field.name, array, field.unit or "")
            ]
            return ArrayTable(str(file), columns)
    raise InputError(f"{file} has no table extension {member or ''}".strip())


def open_parquet(file: Path, member: str | None, resources: ExitStack) -> Table:
    parquet = import_extra("pyarrow.parquet", "sky", "reading Parquet")
    import pyarrow

    try:
        opened = resources.enter_context(parquet.ParquetFile(file))
    except pyarrow.ArrowException as error:
        raise InputError(f"cannot read {file} as Parquet: {error}") from None
    return ParquetTable(str(file), opened, pyarrow.types)


def columns_of(source: str, name: str, array: Any, unit: Any = "") -> list[_Column]:
    unit = unit.decode(errors="replace") if isinstance(unit, bytes) else str(unit)
    columns = []
    for field in array.dtype.names or [None]:
        dtype = array.dtype if field is None else array.dtype[field]
        shape = (*array.shape, *dtype.shape)
        if field is not None and len(shape) > 2:
            continue
        if len(shape) not in (1, 2) or sum(shape[1:]) > MAX_COLUMNS:
            raise InputError(f"{source}: {name or 'the array'} has shape {shape}, not (N, columns)")
        for index in range(shape[1]) if len(shape) == 2 else [None]:
            numeric = dtype.base.kind in "fiub"
            columns.append(_Column(field or name, array, field, index, numeric, unit))
    return columns


def _cells(rows: np.ndarray, column: _Column) -> np.ndarray:
    cells = np.asarray(rows if column.field is None else rows[column.field])
    return cells if column.component is None else cells[:, column.component]


def _require_numeric(table: Table, columns: Sequence[int]) -> None:
    for k in columns:
        if k not in table.numeric:
            name = table.names[k] or k + 1
            raise InputError(f"{table.source}: column {name} does not hold real numbers")
