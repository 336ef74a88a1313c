"""Reading and writing, against files that h5py, tifffile and NumPy make and read."""

from pathlib import Path

import h5py
import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal
from stream.helpers import TARGETS, load, run

from distpairs import InputError

RAW = "raw-width=45 raw-height=37 raw-bitdepth=16"


def read(properties, **options):
    return run(f"read {properties} ! memory-out name=y", batch=3, **options)["y"]


def write(frames, properties):
    run(f"memory-in name=x ! write {properties}", objects={"x": frames}, batch=3)


def save_hdf5(name, frames, **storage):
    with h5py.File(name, "w") as file:
        file.create_dataset("entry/data", data=frames, **storage)


def save_tiff(name, frames, **storage):
    tifffile.imwrite(name, frames, photometric="minisblack", **storage)


SOURCES = {
    "path=a.h5:/entry/data": lambda x: save_hdf5("a.h5", x),
    "path=a.NXS": lambda x: save_hdf5("a.NXS", x.astype(">u2"), compression="gzip"),
    "path=a.hdf5:entry/data": lambda x: save_hdf5("a.hdf5", x.astype(float)),
    "path=rows.h5 frame-height=37": lambda x: save_hdf5("rows.h5", x.reshape(-1, 45)),
    "path=a.tif": lambda x: save_tiff("a.tif", x),
    "path=a.TIFF": lambda x: save_tiff("a.TIFF", x, byteorder=">", compression="zlib"),
    "path=big.tif": lambda x: save_tiff("big.tif", x, bigtiff=True, tile=(16, 16)),
    "path=imagej.tif": lambda x: save_tiff("imagej.tif", x, imagej=True, truncate=True),
    "path=f*.tif": lambda x: [save_tiff(f"f{k + 7}.tif", x[k : k + 2]) for k in range(0, 7, 2)],
    "path=.": lambda x: [save_tiff(f"{k}.tif", x[k]) for k in range(7)] + [Path("notes").touch()],
    f"path=a.raw {RAW}": lambda x: x.tofile("a.raw"),
    f"path=a.dat type=RAW {RAW} raw-pre-offset=6 raw-post-offset=2": lambda x: np.pad(
        x.reshape(7, -1), ((0, 0), (3, 1))
    ).tofile("a.dat"),
}


@pytest.mark.parametrize("source", SOURCES)
def test_read(source, counts):
    SOURCES[source](counts)
    assert_array_equal(read(source), counts)
    assert_array_equal(read(f"{source} start=1 step=3 number=2"), counts[1:5:3])
    assert_array_equal(read(f"{source} start=2 y=5 height=20 y-step=3"), counts[2:, 5:25:3])


def test_a_dataset_of_two_axes_is_one_frame(counts):
    save_hdf5("a.h5", counts[0])
    assert_array_equal(read("path=a.h5"), counts[:1])


@pytest.mark.parametrize("target", TARGETS)
def test_write(target, counts):
    for frames in counts, counts[:4] + 1:  # the second replaces the first
        write(frames, f"filename={target} overwrite={'raw' in target}")
        assert load(target, (37, 45)).dtype == np.float32
        assert_array_equal(load(target, (37, 45)), frames)


def test_file_to_file_on_every_device(device, floats):
    save_hdf5("a.h5", floats)
    run("read path=a.h5 ! transpose ! write filename=b.tif", devices=device, batch=2)
    assert_array_equal(tifffile.imread("b.tif"), floats.swapaxes(1, 2))


def test_a_file_for_each_frame(counts):
    write(counts[:3], "filename=100%-%03i.tif counter-start=9 counter-step=2")
    names = sorted(path.name for path in Path().iterdir())
    assert names == ["100%-009.tif", "100%-011.tif", "100%-013.tif"]
    assert_array_equal([tifffile.imread(name) for name in names], counts[:3])


@pytest.mark.parametrize(
    ("properties", "wanted"),
    [
        ("bits=8 rescale=true", [0, 51, 255]),
        ("bits=8 minimum=0 maximum=510", [0, 25, 145]),
        ("bits=8 rescale=false", [0, 50, 255]),
        ("bits=16 rescale=false", [0, 50, 290]),
    ],
)
def test_write_as_integers(properties, wanted):
    write([-10.0, 50.0, 290.0], f"filename=a.tif {properties}")
    assert tifffile.imread("a.tif").tolist() == [wanted]


@pytest.mark.parametrize("properties", ["bits=8", "bits=16 minimum=0", "bits=16 maximum=9"])
def test_frames_are_rescaled_one_by_one_only_on_request(properties):
    with pytest.raises(InputError, match="rescale=true"):
        write([1.0, 2.0], f"filename=a.tif {properties}")


@pytest.mark.parametrize("target", ["a.h5:/entry/data", "a.tif", "a.raw"])
def test_recorded_frames_are_replaced_only_on_request(target, counts):
    save_hdf5("a.h5", counts)
    save_tiff("a.tif", counts)
    counts.tofile("a.raw")
    with pytest.raises(InputError, match="overwrite=true"):
        write(counts + 1, f"filename={target}")
    assert_array_equal(load(target, (37, 45), counts.dtype), counts)
    write(counts + 1, f"filename={target} overwrite=true")
    assert_array_equal(load(target, (37, 45)), counts + 1)


@pytest.mark.parametrize("name", ["s%i.raw", "s-%03i.tif", "s%i.h5:/x"])
def test_a_series_is_never_mixed_with_an_earlier_one(name, counts):
    write(counts[:3], f"filename={name} counter-start=8")
    for frames, more in (3, ""), (2, "overwrite=true"), (3, "overwrite=true counter-step=2"):
        with pytest.raises(InputError, match="earlier series"):
            write(counts[:frames] + 1, f"filename={name} counter-start=8 {more}")
    write(counts[:3] + 1, f"filename={name} counter-start=8 overwrite=true")
    write(counts[3:4] + 1, f"filename={name} counter-start=11")
    assert_array_equal([load(name % k, (37, 45))[0] for k in range(8, 12)], counts[:4] + 1)


def test_other_datasets_are_kept(counts):
    save_hdf5("a.h5", counts)
    pipeline = "memory-in name=x ! [write filename=a.h5:/b, transpose ! write filename=a.h5:/c]"
    run(pipeline, objects={"x": counts}, batch=2)
    assert_array_equal(load("a.h5:/entry/data"), counts)
    assert_array_equal(load("a.h5:/b"), load("a.h5:/c").swapaxes(1, 2))
    with pytest.raises(InputError, match="is a group"):
        write(counts, "filename=a.h5:/entry")


@pytest.mark.parametrize("target", ["f1.tif", "link.tif", "f%i.tif"])
def test_an_input_is_never_overwritten(target, counts):
    save_tiff("f1.tif", counts)
    Path("link.tif").symlink_to("f1.tif")
    with pytest.raises(InputError, match=r"which read \(task 1\) reads"):
        run(f"read path=f1.tif ! write filename={target}")
    assert_array_equal(load("f1.tif"), counts)


@pytest.mark.parametrize("share", [0, 0.001, 0.3, 0.6, 0.99])
@pytest.mark.parametrize("name", ["a.h5", "a.tif", "pages.tif", "imagej.tif", "a.raw"])
def test_a_truncated_input_is_reported(name, share, counts):
    source = next((each for each in SOURCES if name in each), f"path={name}")
    SOURCES.get(source, lambda frames: write(frames, f"filename={name}"))(counts)
    whole = Path(name).read_bytes()
    Path(name).write_bytes(whole[: int(share * len(whole))])
    with pytest.raises(InputError, match=r"read \(task 1\).*(truncated|are 0 frames)"):
        read(source)


def test_the_whole_frames_of_a_truncated_file_can_be_read(counts):
    Path("a.raw").write_bytes(counts.tobytes()[:-100])
    with pytest.raises(InputError, match="number=6 reads up to there"):
        read(f"path=a.raw {RAW}")
    assert_array_equal(read(f"path=a.raw {RAW} number=6"), counts[:6])


@pytest.mark.parametrize(
    ("properties", "message"),
    [
        ("path=a.h5:/x", "no dataset /x; those of frames are: /entry/data"),
        ("path=a.h5 number=8", "there are 7 frames"),
        ("path=a.h5 start=7", "there are 7 frames"),
        ("path=a.h5 y=30 height=8", "past the 37 rows"),
        ("path=a.h5 type=raw", "needs raw-width"),
        ("path=a.h5 type=tiff", "no TIFF file"),
        ("path=?.h5", r"b.h5 has frames of \(37, 44\)"),
        ("path=a.h5 frame-height=2", r"is for \(rows, width\)"),
        ("path=rows.h5 frame-height=10", "7 of a frame's 10 rows; number=3"),
        ("path=four.h5", "shape"),
        ("path=complex.h5", "real numbers"),
        ("path=colour.tif", "not grey"),
    ],
)
def test_unsuitable_inputs(properties, message, counts):
    others = {"b": counts[..., 1:], "four": counts[None], "complex": 1j * counts}
    for name, frames in ({"a": counts, "rows": counts[0]} | others).items():
        save_hdf5(f"{name}.h5", frames)
    tifffile.imwrite("colour.tif", np.zeros((4, 4, 3), np.uint8))
    with pytest.raises(InputError, match=message):
        read(properties)


def test_a_name_below_a_dataset_is_refused_before_any_file_changes():
    run("dummy-data init=7 ! write filename=a.h5:/y")
    with pytest.raises(InputError, match=r"/y in a\.h5 is a dataset"):
        run("dummy-data ! [write filename=b.raw, write filename=a.h5:/y/z]")
    assert not Path("b.raw").exists()


@pytest.mark.parametrize(
    "names", [("/g", "/g/x"), ("g/x/y", "/g"), ("/g", "g/"), ("/g", "/g_sequence")]
)
def test_names_that_clash_in_one_file_are_refused_before_any_work(names):
    seen, writes = [], ", ".join(f"write filename=a.h5:{name} " for name in names)
    with pytest.raises(InputError, match=r"write \(task 4\).* but write \(task 3\) writes"):
        run(f"dummy-data ! python function=f ! [{writes}]", objects={"f": seen.append})
    assert not seen
    assert not Path("a.h5").exists()


def test_names_in_one_group_do_not_clash():
    run("dummy-data init=7 ! [write filename=a.h5:/g/x, write filename=a.h5:/g/xx]")
    assert load("a.h5:/g/x") == load("a.h5:/g/xx") == 7


@pytest.mark.parametrize(("group", "target"), [("y", "f%i.h5:/y"), ("y_sequence", "f1.h5:/y")])
def test_a_group_is_never_replaced(group, target):
    run(f"dummy-data init=7 ! write filename=f1.h5:/{group}/x")
    with pytest.raises(InputError, match="is a group"):
        run(f"dummy-data number=2 ! write filename={target}")
    assert load(f"f1.h5:/{group}/x") == 7
