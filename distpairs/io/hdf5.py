"""What HDF5 leaves unsaid about a dataset: a filter that it lacks, or a source that is gone."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from itertools import count, takewhile
from operator import ge
from pathlib import Path
from typing import Any

import h5py

from distpairs.base.errors import InputError, import_extra

MAX_DEPTH = 16  # of virtual datasets within others


def require_readable(dataset: h5py.Dataset, depth: int = 0) -> None:
    """Loads the plug-ins that it needs. HDF5 would fill in for a missing source in silence."""
    properties = dataset.id.get_create_plist()
    for code, _, _, name in map(properties.get_filter, range(properties.get_nfilters())):
        _require_filter(code, name.decode(errors="replace").partition(";")[0], dataset)
    if not dataset.is_virtual:
        return
    if depth > MAX_DEPTH:
        raise InputError(f"the virtual dataset {_named(dataset)} is among its own sources")

    reach: dict[tuple[str, str], list[tuple[int, ...]]] = defaultdict(list)
    for k in range(properties.get_virtual_count()):
        source = properties.get_virtual_filename(k), properties.get_virtual_dsetname(k)
        reach[source].append(_last_element(properties.get_virtual_srcspace(k)))
    for (pattern, name), corners in reach.items():
        for file, member in _numbered(dataset, pattern, name):
            with _open_source(dataset, file) as opened:
                problem = (
                    _check_source(opened.get(member), corners, depth) if opened else "is missing"
                )
            if problem:
                raise InputError(
                    f"the virtual dataset {_named(dataset)} would be filled in with "
                    f"{dataset.fillvalue}: its source {file}:{member} {problem}"
                )


def _require_filter(code: int, name: str, dataset: h5py.Dataset) -> None:
    if h5py.h5z.filter_avail(code):
        return
    what = f"{_named(dataset)}, which is compressed by {name or f'filter {code}'},"
    import_extra("hdf5plugin", "codecs", f"reading {what}")
    if not h5py.h5z.filter_avail(code):
        raise InputError(f"{what} needs HDF5's plug-in {code}, in a folder of HDF5_PLUGIN_PATH")


def _check_source(source: object, corners: list[tuple[int, ...]], depth: int) -> str:
    if not isinstance(source, h5py.Dataset):
        return "is missing"
    require_readable(source, depth + 1)
    is_short = any(any(map(ge, corner, source.shape)) for corner in corners)
    return f"is cut short, at shape {source.shape}" if is_short else ""


def _last_element(space: h5py.h5s.SpaceID) -> tuple[int, ...]:
    """Of a selection; nothing if it is the whole source, or grows with it."""
    if space.get_select_type() != h5py.h5s.SEL_HYPERSLABS:
        return ()
    return tuple(last if last < 2**62 else -1 for last in space.get_select_bounds()[1])


def _numbered(dataset: h5py.Dataset, file: str, member: str) -> Iterator[tuple[str, str]]:
    """With %b in their names, sources are numbered from 0, and HDF5 stops at the first gap."""

    def names(block: int) -> tuple[str, str]:
        spelt = (
            re.sub("%([b%])", lambda m: m[1].replace("b", str(block)), n) for n in (file, member)
        )
        return next(spelt), next(spelt)

    def exists(block: int) -> bool:
        with _open_source(dataset, names(block)[0]) as opened:
            return bool(opened) and names(block)[1] in opened

    yield names(0)
    if names(0) != names(1):
        yield from map(names, takewhile(lambda k: exists(k) or exists(k + 1), count(1)))


def _open_source(dataset: h5py.Dataset, name: str) -> AbstractContextManager[Any]:
    """The file, or None, from the places that HDF5 tries, in its order."""
    if name == ".":
        return nullcontext(dataset.file)
    given, own = Path(name), Path(dataset.file.filename).absolute()
    prefixes = os.environ.get("HDF5_VDS_PREFIX", "").replace("${ORIGIN}", str(own.parent))
    folders = [Path(prefix) for prefix in prefixes.split(os.pathsep) if prefix]
    folders += [own.parent, Path(), own.resolve().parent]
    places = [Path(folder, given.name if given.is_absolute() else given) for folder in folders]
    for path in [given] * given.is_absolute() + places:
        with suppress(OSError):
            return h5py.File(path, "r")
    return nullcontext()


def _named(dataset: h5py.Dataset) -> str:
    return f"{dataset.file.filename}:{dataset.name}"
