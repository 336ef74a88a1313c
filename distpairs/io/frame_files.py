"""The frames of one trajectory file, read one at a time: by MDAnalysis, or as XYZ."""

import hashlib
import io
import itertools
import math
import pickle
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from distpairs.base.errors import InputError, import_extra
from distpairs.io import pdb, text_frames, xyz
from distpairs.io.frames import PERIODIC, without_rounding
from distpairs.io.paths import open_text, reading, require_file

SUFFIXES = "xtc trr tng gro dcd nc ncdf netcdf trj mdcrd crd h5md gsd data lammpstrj lammpsdump"
_FORMATS = {"netcdf": "NCDF", "lammpstrj": "LAMMPSDUMP", "lmp": "DATA", "ent": "PDB"}
_FORMATS |= {"extxyz": "XYZ"}
LAST_DCD_OF_ANGLES = 25  # CHARMM's version. Other programs claim to be 24
HASHED_PIECES, PIECE_BYTES = 256, 1 << 20

ReadAtoms = Callable[[int], tuple[np.ndarray, np.ndarray | None]]  # its positions and cell


@dataclass(frozen=True)
class Part:
    """Frames in one file, or in memory. It is pickled, and holds nothing open."""

    name: str
    frames: int
    atoms: int
    reader: Callable[[], AbstractContextManager[ReadAtoms]]
    digest: Callable[[], bytes]
    periodic: tuple[bool, ...] = PERIODIC  # along each vector of its cell
    paths: Sequence[Path] = ()  # of its files
    is_in_memory: bool = False  # and then it is the only part, and any threads may read it


def mdanalysis() -> ModuleType:
    with warnings.catch_warnings():  # its import changes the filters
        return import_extra("MDAnalysis", "md", "reading trajectories and selecting atoms")


@contextmanager
def opening(path: Path, what: str) -> Iterator[None]:
    """MDAnalysis fails in many ways, and warns of masses and time steps, which are not needed."""
    with reading(path, Exception, what=what), warnings.catch_warnings(action="ignore"):
        require_file(path)
        yield


def suffix_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz").removesuffix(".bz2")).suffix[1:]


def format_of(path: Path) -> str:
    """MDAnalysis's name for it. LAMMPS's users name their files as they like, as in dump.melt."""
    with suppress(OSError, EOFError), open_text(path) as stream:
        if path.is_file() and stream.read(5) == "ITEM:":
            return "LAMMPSDUMP"
    if (
        path.name.lower().startswith("data.")
        and suffix_of(path) not in f"{SUFFIXES} pdb xyz extxyz".split()
    ):
        return "DATA"
    return _FORMATS.get(suffix_of(path), suffix_of(path).upper())


def is_trajectory(path: Path) -> bool:
    return suffix_of(path) in SUFFIXES.split() or format_of(path) == "LAMMPSDUMP"


def as_file(frame: text_frames.TextFrame) -> Any:
    return mdanalysis().lib.util.NamedStream(io.StringIO(frame.text), "frame")


def file_part(path: Path, atoms: int | None, universe: Any = None) -> Part:
    """Some formats must be told the number of atoms. A dump's types are held to the Universe's."""
    if (form := format_of(path)) in text_frames.FORMATS:
        return _text_part(path, form, _Types.of(universe) if form == "LAMMPSDUMP" else None)
    readers = mdanalysis().coordinates.core
    with opening(path, " as a trajectory"):
        if atoms is None and form in ("TRJ", "MDCRD", "CRDBOX"):
            raise InputError(f"{path} does not say how many atoms it has: give a topology")
        try:
            kind = readers.get_reader_for(str(path), form)
        except ValueError:
            raise InputError(
                f"cannot tell the format of {path}: a trajectory is .xyz, .pdb, a LAMMPS dump, or "
                f"one of .{', .'.join(SUFFIXES.split())}"
            ) from None
        if kind.__name__ == "NCDFReader" and (whole := _torn_netcdf(path)) is not None:
            open_reader, is_torn = partial(_netcdf_reader, path.absolute(), whole), True
            reader = open_reader()
        else:
            reader, is_torn = kind(str(path.absolute()), n_atoms=atoms, dt=1), False
            open_reader = partial(pickle.loads, _pickled(reader))
    with closing(reader):
        return _part(str(path), reader, open_reader, is_torn)


def universe_part(universe: Any) -> Part:
    """Its frames, with its transformations. The caller's own stays on the frame where it is."""
    try:
        if universe.trajectory.transformations:  # which refer to its atoms
            open_reader = partial(_reader_of_universe, pickle.dumps(universe))
        else:
            open_reader = partial(pickle.loads, _pickled(universe.trajectory))
    except (pickle.PicklingError, AttributeError, TypeError, NotImplementedError) as error:
        raise InputError(
            f"the Universe cannot be copied for reading: {error}. A transformation must be a "
            "class or a module's function; or else call transfer_to_memory()"
        ) from None
    with closing(open_reader()) as reader:
        part = _part(str(reader.filename), reader, open_reader)
    if type(reader).__name__ != "DumpReader":
        return part
    return replace(
        part, periodic=text_frames.first_frame(Path(reader.filename), "LAMMPSDUMP").periodic
    )


def cell_of(dimensions: Any) -> np.ndarray | None:
    """The vectors, from three lengths and three angles in degrees."""
    if dimensions is None or not np.any(dimensions[:3]):
        return None
    return mdanalysis().lib.mdamath.triclinic_vectors(dimensions, dtype=np.float64)


def _part(name: str, reader: Any, open_reader: Callable[[], Any], is_torn: bool = False) -> Part:
    frames = len(reader)
    with warnings.catch_warnings(action="ignore"):
        try:
            reader[frames - 1]
            is_torn |= _has_more(reader)
        except (OSError, EOFError, ValueError, IndexError):
            frames, is_torn = frames - 1, True
    if frames < 1:
        raise InputError(f"{name} has no whole frame")
    if is_torn:
        text_frames.warn_of_torn_frame(name, frames)
    paths = [Path(str(file)) for file in getattr(reader, "filenames", [reader.filename])]
    paths = [path.absolute() for path in paths if path.is_file()]
    moves = " ".join(type(one).__name__ for one in reader.transformations)
    return Part(
        name,
        frames,
        reader.n_atoms,
        partial(_mdanalysis_reader, open_reader),
        partial(_digest, paths, moves),
        paths=paths,
    )


def _has_more(reader: Any) -> bool:
    """Whether the start of another frame follows the last, which MDAnalysis does not report."""
    if reader.format in ("XTC", "TRR"):
        files = mdanalysis().lib.formats.libmdaxdr
        with getattr(files, f"{reader.format}File")(str(reader.filename)) as file:
            file.seek(len(reader) - 1)
            try:
                file.read()
                return next(file, None) is not None
            except OSError:
                return True
    return reader.format == "DCD" and not _ends_with_record(Path(reader.filename))


def _ends_with_record(path: Path) -> bool:
    """Fortran writes the length of a record before it and after it."""
    data = np.memmap(path, np.uint8, "r")
    for size, order in itertools.product((4, 8), "<>"):
        start = len(data) - 2 * size - (length := int(data[-size:].view(f"{order}u{size}")[0]))
        if length and start >= 0 and (data[start : start + size] == data[-size:]).all():
            return True
    return False


def _pickled(reader: Any) -> bytes:
    len(reader)  # finds the frames once, for every copy
    return pickle.dumps(reader)


def _reader_of_universe(pickled: bytes) -> Any:
    return pickle.loads(pickled).trajectory


class _Recounted(io.FileIO):
    """A NetCDF file, whose header seems to give another number of frames."""

    def __init__(self, path: Path, frames: int) -> None:
        super().__init__(path)
        self._frames = frames

    def read(self, size: int | None = -1) -> bytes:
        is_count, stored = self.tell() == 4, super().read(size)
        return self._frames.to_bytes(4, "big") if is_count else stored


def _torn_netcdf(path: Path) -> int | None:
    """The number of whole frames, if its header promises more."""
    from scipy.io import netcdf_file

    with path.open("rb") as header:
        stated = int.from_bytes(header.read(8)[4:], "big")
    with _Recounted(path, 0) as file, netcdf_file(file, mmap=True) as empty:
        size = sum(
            v.itemsize() * math.prod(v.shape[1:]) for v in empty.variables.values() if v.isrec
        )
        # Frames follow the header and a few short arrays.
        whole = (path.stat().st_size - file.tell()) // max(size, 1)
    for frames in range(min(stated, whole), 0, -1):
        with suppress(ValueError), _Recounted(path, frames) as file:
            netcdf_file(file, mmap=True).close()
            return frames if frames < stated else None
    return None


def _netcdf_reader(path: Path, frames: int) -> Any:
    library = mdanalysis()
    stream = library.lib.util.NamedStream(_Recounted(path, frames), str(path), close=True)
    return library.coordinates.TRJ.NCDFReader(stream, mmap=True)


@contextmanager
def _mdanalysis_reader(open_reader: Callable[[], Any]) -> Iterator[ReadAtoms]:
    latest = -2

    def read(frame: int) -> tuple[np.ndarray, np.ndarray | None]:
        nonlocal latest
        # A seek in a compressed file starts from its beginning.
        step, latest = next(reader) if frame == latest + 1 else reader[frame], frame
        if not step.has_positions:
            raise InputError("it has no positions. Choose the frames that do, with a step")
        if stored_cell and step.dimensions is not None:
            return step.positions, stored_cell(reader, frame)
        return step.positions, cell_of(step.dimensions)

    mdanalysis()
    with closing(open_reader()) as reader:
        stored_cell = _stored_cell(reader)
        yield read


def _stored_cell(reader: Any) -> Callable[[Any, int], np.ndarray | None] | None:
    """For files whose vectors may point any way. MDAnalysis turns the cell, but not the atoms."""
    kind = "" if reader.transformations else type(reader).__name__
    if kind == "DCDReader":
        with Path(reader.filename).open("rb") as file:
            version = sum(file.read(88)[84:])  # in either order of bytes
        return _charmm_cell if version > LAST_DCD_OF_ANGLES else None
    return _h5md_cell if kind == "H5MDReader" else None


def _charmm_cell(reader: Any, frame: int) -> np.ndarray | None:
    with mdanalysis().lib.formats.libdcd.DCDFile(str(reader.filename)) as file:
        file.seek(frame)
        symmetric = file.read().unitcell[[[0, 1, 3], [1, 2, 4], [3, 4, 5]]]
    return without_rounding(symmetric) if symmetric.any() else None


def _h5md_cell(reader: Any, frame: int) -> np.ndarray | None:
    import h5py

    with h5py.File(reader.filename) as file:
        edges = next(iter(file["particles"].values()))["box/edges/value"][frame]
    cell = cell_of(reader.ts.dimensions)
    if cell is None or edges.ndim == 1 or not np.triu(edges, 1).any():
        return cell
    return edges.astype(float) * (cell[0, 0] / np.linalg.norm(edges[0]))  # in Å


class _Types(NamedTuple):
    """What a topology of LAMMPS's says of its atoms, by the names of a dump's columns."""

    columns: dict[str, np.ndarray]
    has_molecules: bool

    @classmethod
    def of(cls, universe: Any) -> "_Types | None":
        """Another program's topology, which names its atoms, has types of its own."""
        if universe is None or hasattr(atoms := universe.atoms, "names"):
            return None
        names = (name for name in ("type", "element") if hasattr(atoms, f"{name}s"))
        columns = {name: getattr(atoms, f"{name}s").astype(str) for name in names}
        return cls(columns, len(universe.residues) > 1 or len(getattr(atoms, "bonds", ())) > 0)

    def kept(self, frame: text_frames.TextFrame, positions: np.ndarray) -> np.ndarray:
        if (order := text_frames.places_of_types(frame, self.columns)) is None:
            return positions
        if self.has_molecules:
            raise InputError("atoms of its molecules have changed their types")
        return positions[order]


def _text_part(path: Path, form: str, types: _Types | None) -> Part:
    with reading(path):
        require_file(path)
        first = text_frames.first_frame(path, form)
        periodic: Any = (
            next(text_frames.read_xyz(path)).periodic if form == "XYZ" else first.periodic
        )
        starts = np.array([start for start, _ in text_frames.frames_in(path, form)])
    reader = partial(_text_reader, path.absolute(), form, starts, types)
    return Part(
        str(path),
        len(starts),
        len(first.rows),
        reader,
        partial(_digest, [path]),
        periodic,
        [path.absolute()],
    )


@contextmanager
def _text_reader(
    path: Path, form: str, starts: np.ndarray, types: _Types | None
) -> Iterator[ReadAtoms]:
    def read(number: int) -> tuple[np.ndarray, np.ndarray | None]:
        if stream.tell() != starts[number]:  # or gzip would start again
            stream.seek(int(starts[number]))
        if (frame := text_frames.FORMATS[form](stream, first if number else None)) is None:
            raise EOFError("the file has been cut short")
        if (atoms := len(frame.rows)) != len(first.rows):
            raise InputError(f"it has {atoms:,} atoms, and the first has {len(first.rows):,}")
        if form == "XYZ":
            found = xyz.parse(frame.above[1], frame.rows)
            if not np.array_equal(found.columns["names"], names):
                raise InputError("its atoms are not those of the first frame, in the same order")
            if np.any(found.columns.get("occupancies", 1) != 1):
                raise InputError("it has occupancies, which a trajectory cannot take")
            return found.positions, found.cell
        if form == "PDB":  # in single precision, as a Universe of the file has them
            stated = pdb.dimensions_of(frame.above)
            cell = None if stated is None else cell_of(stated.astype(np.float32))
            return pdb.positions_of(frame.rows).astype(np.float32), cell
        kind = mdanalysis().coordinates.core.get_reader_for("", form)
        with kind(as_file(frame), n_atoms=atoms, dt=1) as reader:
            positions, cell = reader.ts.positions, cell_of(reader.ts.dimensions)
        positions = types.kept(frame, positions) if types else positions
        return positions * frame.angstroms, None if cell is None else cell * frame.angstroms

    first = text_frames.first_frame(path, form)
    names = xyz.parse(first.above[1], first.rows).columns["names"] if form == "XYZ" else ()
    with open_text(path) as stream:
        yield read


def _digest(paths: list[Path], more: str = "") -> bytes:
    """Of all of a small file. A signal leaves no time for more than pieces of a large one."""
    digest = hashlib.sha256(more.encode())
    for path in paths:
        digest.update(str(size := path.stat().st_size).encode())
        with path.open("rb") as file:
            for start in range(0, size, max(size // HASHED_PIECES, PIECE_BYTES)):
                file.seek(start)
                digest.update(file.read(PIECE_BYTES))
    return digest.digest()
