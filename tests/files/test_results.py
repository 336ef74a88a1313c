import errno
import hashlib
import os
from pathlib import Path

import h5py
import numpy as np
import pytest

from distpairs.base.errors import DistpairsError, InputError
from distpairs.io.paths import require_writable
from distpairs.io.provenance import InputHashes
from distpairs.jobs.result import Result, read_result

SAMPLES = Path(__file__).parent / "samples"


def example():
    return Result(
        "count",
        {"counts": np.array([2**40, 1]), "fit/names": np.array(["σ", "=1"]), "q": np.array(0.5)},
        units={"q": "1/Å"},
        attributes={"points": 3, "scheme": "match", "elements": ["C", "Au"], "scale": 0.25},
        job={"bins": [1, 2], "box": None},
        inputs={"a.csv": "00ff"},
        versions={"python": "3.11"},
        timings={"seconds": 1.5, "phases": {"read": 0.5}},
        ranks=[{"rank": 0, "device": "cpu", "share": 1.0}],
        timeline=[{"rank": 0, "activity": "count", "start": 0.0, "stop": 1.0}],
    )


def test_a_result_reads_back_whole(tmp_path):
    example().write(tmp_path / "a.h5")
    np.testing.assert_equal(vars(read_result(tmp_path / "a.h5")), vars(example()))
    assert [path.name for path in tmp_path.iterdir()] == ["a.h5"]


def test_format_1_still_opens():
    result = read_result(SAMPLES / "result-1.h5")
    assert (result.kind, result["counts"].tolist()) == ("count", [1, 1])
    assert result["by_label"].sum() == result["counts"].sum()
    assert result["labels"].tolist() == ["Au", "C"]
    assert (result.units["edges"], result.job["bins"]) == ("Å", "lin:1:3:2")
    assert (result.ranks[0]["share"], result.timings["pairs"]) == (1, 3)


def test_a_full_disk_costs_no_earlier_result(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "")

    (tmp_path / "a.h5").write_bytes(earlier := (SAMPLES / "result-1.h5").read_bytes())
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(DistpairsError, match=r"a\.h5: No space left"):
        example().write(tmp_path / "a.h5")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [earlier]


def test_what_a_killed_run_left_is_removed(tmp_path):
    for name in (".a[1].h5.0123abcd.partial", ".a1.h5.0123abcd.partial"):
        (tmp_path / name).touch()
    example().write(tmp_path / "a[1].h5")
    assert {path.name for path in tmp_path.iterdir()} == {"a[1].h5", ".a1.h5.0123abcd.partial"}


def test_an_output_that_is_a_link_stays_one(tmp_path):
    (tmp_path / "link.h5").symlink_to("real.h5")
    example().write(tmp_path / "link.h5")
    assert read_result(tmp_path / "real.h5").kind == "count"


def test_other_files_are_refused(tmp_path):
    path = tmp_path / "a.h5"
    path.write_text("text")
    with pytest.raises(InputError, match="cannot read"):
        read_result(path)
    h5py.File(path, "w").close()
    with pytest.raises(InputError, match="not a result"):
        read_result(path)
    path.unlink()
    example().write(path)
    with h5py.File(path, "a") as file:
        file.attrs["format_version"] = 99
    with pytest.raises(InputError, match="upgrade"):
        read_result(path)


@pytest.mark.parametrize(
    ("name", "cause"),
    [("absent/a.h5", "no folder"), (".", "folder"), ("file/a.h5", "Not a directory")],
)
def test_unwritable_outputs(tmp_path, name, cause):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match=cause):
        require_writable(tmp_path / name)


def test_hashes_are_of_whole_files(tmp_path):
    (tmp_path / "a.h5").write_bytes(b"abc")
    hashes = InputHashes([tmp_path / "a.h5:/x", tmp_path / "absent"]).wait()
    assert hashes == {str(tmp_path / "a.h5"): hashlib.sha256(b"abc").hexdigest()}
