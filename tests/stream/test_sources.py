"""Frames that lie in other files, or behind a codec."""

import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal
from stream.helpers import run

from distpairs import InputError
from distpairs.io.paths import claiming
from distpairs.io.tables import open_table


def read(path):
    return run(f"read path={path} ! memory-out name=y", batch=3)["y"]


def save(path, frames, **storage):
    with h5py.File(path, "w") as file:
        file.create_dataset("data", data=frames, **storage)


def join(path, frames, *sources):
    """A virtual dataset that takes equally many frames from each source."""
    layout, each = h5py.VirtualLayout(frames.shape, frames.dtype), len(frames) // len(sources)
    for k, source in enumerate(sources):
        shape = (each, *frames.shape[1:])
        layout[k * each : (k + 1) * each] = h5py.VirtualSource(source, "data", shape)[:each]
    with h5py.File(path, "w") as file:
        file.create_virtual_dataset("data", layout)


@pytest.fixture
def frames(counts):
    Path("scan").mkdir()
    save("scan/a.h5", counts[:3])
    save("scan/b%.h5", counts[3:6])
    join("scan/all.h5", counts[:6], "a.h5", "/moved/from/b%%.h5")
    join("outer.h5", counts[:6], "scan/all.h5")
    return counts[:6]


@pytest.mark.parametrize("path", ["scan/all.h5", "outer.h5"])
@pytest.mark.parametrize(
    "damage",
    [
        lambda path, frames: path.unlink(),
        lambda path, frames: path.write_bytes(path.read_bytes()[:900]),
        lambda path, frames: h5py.File(path, "w").close(),
        lambda path, frames: save(path, frames[:2]),
    ],
    ids=["gone", "truncated", "empty", "short"],
)
def test_a_virtual_dataset_needs_all_its_sources(frames, path, damage):
    assert_array_equal(read(path), frames)
    damage(Path("scan/b%.h5"), frames)
    with pytest.raises(InputError, match=r"source /moved/from/b%\.h5:data is (missing|cut short)"):
        read(path)


def test_sources_are_sought_where_hdf5_seeks_them(frames, monkeypatch):
    Path("scan/a.h5").rename("a.h5")
    assert_array_equal(read("scan/all.h5"), frames)
    Path("raw").mkdir()
    Path("a.h5").rename("raw/a.h5")
    monkeypatch.setenv("HDF5_VDS_PREFIX", "nowhere:raw")
    assert_array_equal(read("scan/all.h5"), frames)


@pytest.mark.parametrize("length", [None, h5py.h5s.UNLIMITED], ids=["whole", "growing"])
def test_a_source_of_another_length(counts, length):
    shapes = {"shape": counts.shape, "maxshape": (None, *counts.shape[1:])}
    layout, source = (
        h5py.VirtualLayout(dtype="u2", **shapes),
        h5py.VirtualSource("a.h5", "data", **shapes),
    )
    layout[:length] = source[:length] if length else source
    with h5py.File("all.h5", "w") as file:
        file.create_virtual_dataset("data", layout)
    save("a.h5", counts[:2])
    if length:
        assert_array_equal(read("all.h5"), counts[:2])
    else:
        with pytest.raises(InputError, match="cut short"):
            read("all.h5")


def test_numbered_sources_have_no_gap(counts):
    frame, unlimited = (1, *counts.shape[1:]), h5py.h5s.UNLIMITED
    space = h5py.h5s.create_simple((0, *frame[1:]), (unlimited, *frame[1:]))
    space.select_hyperslab((0, 0, 0), (unlimited, 1, 1), block=frame)
    properties = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    properties.set_virtual(space, b"f%b.h5", b"data", h5py.h5s.create_simple(frame))
    with h5py.File("all.h5", "w") as file:
        h5py.h5d.create(file.id, b"data", h5py.h5t.NATIVE_UINT16, space, properties)
    for k in range(4):
        save(f"f{k}.h5", counts[k : k + 1])
    assert_array_equal(read("all.h5"), counts[:4])
    Path("f2.h5").unlink()
    with pytest.raises(InputError, match=r"f2\.h5:data is missing"):
        read("all.h5")


def test_a_virtual_table_needs_its_sources_too():
    join("all.h5", np.ones((4, 3)), "gone.h5")
    with pytest.raises(InputError, match=r"gone\.h5"), open_table("all.h5") as table:
        table.numbers([0])


def test_a_master_file_is_not_read_for_its_mask(counts):
    save("part.h5", counts)
    with h5py.File("master.h5", "w") as file:
        file["mask"], file["entry/data_1"] = counts[0], h5py.ExternalLink("part.h5", "/data")
    with pytest.raises(InputError, match="those of frames are: /entry/data_1, /mask"):
        read("master.h5")
    assert_array_equal(read("master.h5:/entry/data_1"), counts)
    with pytest.raises(InputError, match=r"it would write to part\.h5:/data, which"):
        run("read path=master.h5:/entry/data_1 ! write filename=part.h5:/data")
    Path("part.h5").unlink()
    with pytest.raises(InputError, match=r"links to part\.h5:/data, which is missing"):
        read("master.h5:/entry/data_1")


def test_two_streams_cannot_write_one_file(frames):
    with claiming(Path("out.raw")), pytest.raises(InputError, match="another job is writing"):
        run("read path=outer.h5 ! write filename=out.raw")
    assert not Path("out.raw").exists()


def in_a_new_process(path, without=None):
    """Where no plug-in is loaded yet."""
    hidden = f"sys.modules[{without!r}] = None" if without else ""
    script = f"import sys\n{hidden}\nfrom distpairs.cli import main\nsys.exit(main())"
    words = ["stream", "--devices", "cpu", f"read path={path} ! write filename=out.raw"]
    return subprocess.run([sys.executable, "-c", script, *words], capture_output=True, text=True)


@pytest.mark.parametrize(("package", "path"), [("hdf5plugin", "all.h5"), ("imagecodecs", "a.tif")])
def test_a_codec_is_loaded_or_named(counts, package, path):
    codecs = pytest.importorskip(package)
    if path == "a.tif":
        tifffile.imwrite(path, counts, photometric="minisblack", compression="lzw")
    else:
        save("a.h5", counts, **codecs.Bitshuffle(cname="lz4"))
        join(path, counts, "a.h5")
    refused = in_a_new_process(path, without=package)
    assert refused.returncode == 2
    assert f"needs {package}. Install it with: pip install 'distpairs[codecs]'" in refused.stderr
    assert not Path("out.raw").exists()
    assert in_a_new_process(path).returncode == 0
    assert_array_equal(np.fromfile("out.raw", "f4"), counts.ravel())
