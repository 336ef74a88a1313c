"""The result of any job, and its HDF5 file. docs/results.md describes the layout."""

from __future__ import annotations

import io
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from distpairs.errors import InputError
from distpairs.files.paths import reason, replacing
from distpairs.lazy import np

FORMAT = "distpairs result"
FORMAT_VERSION = 1
_RUN = "run"  # the group that says how a result was made
_DOCUMENTS = ("job", "inputs", "versions", "timings")


@dataclass
class Result:
    """A job fills in the first four fields, and `distpairs.jobs.run_job` the others.

    `result["q"]` is `result.datasets["q"]`.
    """

    kind: str  # the command that makes it
    datasets: dict[str, np.ndarray]  # numbers or text; "fit/values" lies in the group "fit"
    units: dict[str, str] = field(default_factory=dict)  # by dataset
    attributes: dict[str, Any] = field(default_factory=dict)  # numbers, text, or short lists
    job: dict[str, Any] = field(default_factory=dict)  # every option, defaults included
    inputs: dict[str, str] = field(default_factory=dict)  # the SHA-256 of each file read
    versions: dict[str, str] = field(default_factory=dict)
    timings: dict[str, Any] = field(default_factory=dict)  # seconds, pairs, phases: name -> seconds
    ranks: list[dict[str, Any]] = field(default_factory=list)  # rank, host, device, share, rate...
    timeline: list[dict[str, Any]] = field(default_factory=list)  # rank, activity, start, stop

    def __getitem__(self, name: str) -> np.ndarray:
        return self.datasets[name]

    def __contains__(self, name: str) -> bool:
        return name in self.datasets

    def write(self, path: str | Path) -> None:
        """Write the file whole, or leave an earlier one as it was."""
        import h5py

        # HDF5 cannot close a file on a full disk, and then crashes at exit: build it in memory.
        image = io.BytesIO()
        with h5py.File(image, "w") as file:
            given = {name: value for name, value in self.attributes.items() if value is not None}
            file.attrs.update({name: _storable(value) for name, value in given.items()})
            file.attrs.update(format=FORMAT, format_version=FORMAT_VERSION, kind=self.kind)
            for name, values in self.datasets.items():
                file[name] = _storable(values)
                if name in self.units:
                    file[name].attrs["units"] = self.units[name]
            for name in _DOCUMENTS:
                file[f"{_RUN}/{name}"] = json.dumps(getattr(self, name))
            for name, rows in (("ranks", self.ranks), ("timeline", self.timeline)):
                group = file.create_group(f"{_RUN}/{name}", track_order=True)
                for column in rows[0] if rows else ():
                    group[column] = _storable([row[column] for row in rows])
        with replacing(Path(path)) as temporary:
            temporary.write_bytes(image.getbuffer())


def read_result(path: str | Path) -> Result:
    """Read the whole of a result file."""
    import h5py

    try:
        with h5py.File(path, "r") as file:
            return _read(file, path)
    except (OSError, KeyError, json.JSONDecodeError) as error:
        raise InputError(f"cannot read {path} as a result: {reason(error)}") from None


def _read(file: Any, path: str | Path) -> Result:
    attributes = {name: np.asarray(value).tolist() for name, value in file.attrs.items()}
    if attributes.pop("format", None) != FORMAT:
        raise InputError(f"{path} is an HDF5 file, but not a result of distpairs")
    if (version := attributes.pop("format_version")) > FORMAT_VERSION:
        raise InputError(f"{path} has format version {version}: upgrade distpairs to read it")
    result = Result(attributes.pop("kind"), {}, attributes=attributes)

    def add(name: str, item: Any) -> None:
        if hasattr(item, "dtype") and not name.startswith(f"{_RUN}/"):
            result.datasets[name] = _loaded(item)
            if "units" in item.attrs:
                result.units[name] = item.attrs["units"]

    file.visititems(add)
    for name in _DOCUMENTS:
        setattr(result, name, json.loads(file[_RUN][name][()]))
    for name in ("ranks", "timeline"):
        columns = {key: _loaded(item).tolist() for key, item in file[_RUN][name].items()}
        rows = zip(*columns.values(), strict=True)
        setattr(result, name, [dict(zip(columns, row, strict=True)) for row in rows])
    return result


def _storable(values: Any) -> np.ndarray:
    import h5py

    array = np.asarray(values)
    return array.astype(str).astype(h5py.string_dtype()) if array.dtype.kind in "USO" else array


def _loaded(dataset: Any) -> np.ndarray:
    return np.array(dataset.asstr()[()], str) if dataset.dtype.kind == "O" else dataset[...]
