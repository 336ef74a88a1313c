"""Formats that state their columns' units and nulls."""

import gzip
import sys

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from distpairs import DistpairsWarning, InputError, wtheta
from distpairs.io.sky import find_sky_columns, read_angles
from distpairs.io.tables import open_table

tables = pytest.importorskip("astropy.table")
fits = pytest.importorskip("astropy.io.fits")
pytestmark = pytest.mark.filterwarnings("error::distpairs.DistpairsWarning")

NAMES, RA = ["Src 7", "Src 14", "x"], [0.5, 1.25, 2.0]
FORMATS = {
    "a.ecsv": {},
    "commas.csv": {"format": "ascii.ecsv", "delimiter": ","},
    "masks.ecsv": {"serialize_method": "data_mask"},
    "a.tbl": {"format": "ascii.ipac"},
    "a.mrt": {"format": "ascii.mrt"},
    "a.vot": {"format": "votable"},
    "binary.xml": {"format": "votable", "tabledata_format": "binary2"},
    "a.fits": {},
    "a.cat": {"format": "fits"},
    "a.h5": {"path": "stars", "serialize_meta": True},
    "a.parquet": {},
}


def catalogue():
    table = tables.Table({"name": NAMES, "ra": RA, "dec": [3e3, 4e3, 5e3]})
    table["ra"].unit, table["dec"].unit = "rad", "mas"
    table["n"] = np.ma.array([4, 5, 6], mask=[0, 1, 0])
    return table


@pytest.mark.parametrize("name", FORMATS)
def test_units_and_nulls(tmp_path, name):
    catalogue().write(tmp_path / name, **FORMATS[name])
    with open_table(tmp_path / name) as table:
        assert table.text(table.column("name")).tolist() == NAMES
        ra, dec = read_angles(table, find_sky_columns(table, [None, None]), None)
        assert (ra.values.tolist(), ra.unit, dec.unit) == (RA, "rad", "mas")
        n = table.column("n")
        assert_array_equal(table.numbers([n], missing=True)[:, 0], [4, np.nan, 6])
        with pytest.raises(InputError, match="column n: the value is empty"):
            table.numbers([n])
        with pytest.raises(InputError, match="column n: the label is missing"):
            table.labels(n)


@pytest.mark.parametrize("name", ["a.ecsv", "a.tbl", "a.vot"])
def test_as_they_are_saved_again(tmp_path, name):
    catalogue().write(tmp_path / name, **FORMATS[name])
    content = "\ufeff\n" + (tmp_path / name).read_text() + "\n\n"
    (tmp_path / "a.gz").write_bytes(gzip.compress(content.replace("\n", "\r\n").encode()))
    with open_table(tmp_path / "a.gz") as table:
        assert (table.numbers([1])[:, 0].tolist(), table.unit(1)) == (RA, "rad")


def test_ecsv_keeps_words_and_refuses_a_row_that_looks_like_a_comment(tmp_path):
    tables.Table({"tile": ["01", "#12", "2"], "ra": RA}).write(path := tmp_path / "a.ecsv")
    with pytest.raises(InputError, match="starts as a comment"), open_table(path) as table:
        table.labels(0)
    path.write_text(path.read_text().replace("#12", '"#12"'))
    with open_table(path) as table:
        assert table.labels(0).tolist() == ["01", "#12", "2"]


IPAC = "|name  |ra   |note|\n|char  |real |char|\n|      |rad  |    |\n"


@pytest.mark.parametrize(
    "content",
    [
        IPAC + " Src 1  10.25\n Src 2  20.75\n",
        IPAC + " Src 1 10.250\n Src 2 20.750\n",
        IPAC + " Src 1   10.25\n Src 2   20.75\n",
        "\\key2 = 2\n" * 300 + IPAC + " Src 1  10.25\n Src 2  20.75\n",
    ],
    ids=["within", "under the bar before", "under the bar after", "keywords"],
)
def test_ipac_cells_are_whole(tmp_path, content):
    (path := tmp_path / "a.tbl").write_text(content)
    with open_table(path) as table:
        assert (table.numbers([1])[:, 0].tolist(), table.unit(1)) == ([10.25, 20.75], "rad")


def test_ipac_that_is_out_of_line_is_read_by_its_blanks(tmp_path):
    (path := tmp_path / "a.tbl").write_text(IPAC + "first 1000.25 a\nsecond 20.75 b\n")
    with pytest.warns(DistpairsWarning, match="bars"), open_table(path) as table:
        assert (table.numbers([1])[:, 0].tolist(), table.unit(1)) == ([1000.25, 20.75], "rad")


def test_cds_has_a_column_for_the_sign(tmp_path):
    place = pytest.importorskip("astropy.coordinates").SkyCoord([187.6, 4], [0.51, 12], unit="deg")
    tables.Table({"place": place}).write(path := tmp_path / "a.txt", format="ascii.mrt")
    path.write_text(path.read_text().replace("+00", "-00") + "=" * 80 + "\n(End)\n")
    with open_table(path) as table:
        ra, dec = read_angles(table, find_sky_columns(table, [None, None]), None)
    assert_allclose([ra.values, dec.values], [[187.6, 4], [-0.51, 12]], rtol=1e-12)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("# %ECSV 1.0\n# ---\n# datatype: [\nra\n1\n", "header of YAML"),
        ("<VOTABLE><RESOURCE><TABLE>\n<FIELD", "as a VOTable"),
        ('<VOTABLE>\n<STREAM href="rows.bin"/>', "kept elsewhere"),
        (IPAC + " Src 1  10.25\n Src 2  ten\n", "as an IPAC table"),
    ],
)
def test_damage_is_named(tmp_path, content, cause):
    (path := tmp_path / "a.txt").write_text(content)
    with pytest.raises(InputError, match=cause), open_table(path):
        pass


def test_plain_text_needs_no_astropy(tmp_path, monkeypatch):
    catalogue().write(tmp_path / "a.ecsv")
    (tmp_path / "a.fit").write_text("# 1 NUMBER\n# 2 ALPHA_J2000 [deg]\n1 2.5\n")
    for module in [name for name in sys.modules if name.startswith("astropy")]:
        monkeypatch.setitem(sys.modules, module, None)
    with open_table(tmp_path / "a.fit") as table:
        assert table.numbers([table.column("alpha_j2000")]).tolist() == [[2.5]]
    with pytest.raises(InputError, match=r"distpairs\[sky\]"), open_table(tmp_path / "a.ecsv"):
        pass


def test_fits_nulls_are_stored_values(tmp_path):
    stored = np.array([4, -99, 6], "i2")
    hdu = fits.BinTableHDU.from_columns([fits.Column("n", "I", null=-99, array=stored)])
    hdu.writeto(tmp_path / "scaled.fits")
    fits.setval(tmp_path / "scaled.fits", "TSCAL1", value=0.5, ext=1)
    unsigned = np.ma.array([2, 9, 3], "u2", mask=[0, 1, 0], fill_value=9)
    tables.Table({"n": unsigned}).write(tmp_path / "unsigned.fits")
    hdu = fits.TableHDU.from_columns([fits.Column("n", "I4", null="-99", array=[2, -99, 3])])
    hdu.writeto(tmp_path / "ascii.fits")
    for name in ("scaled", "unsigned", "ascii"):
        with open_table(tmp_path / f"{name}.fits") as table:
            assert_array_equal(table.numbers([0], missing=True)[:, 0], [2, np.nan, 3])


def test_a_second_table_of_the_same_columns_must_be_chosen(tmp_path):
    header = fits.table_to_hdu(tables.Table({"card": ["SIMPLE"]}, meta={"EXTNAME": "LDAC_IMHEAD"}))
    chips = [fits.table_to_hdu(catalogue()) for _ in range(2)]
    fits.HDUList([fits.PrimaryHDU(), header, *chips]).writeto(path := tmp_path / "a.fits")
    with pytest.raises(InputError, match="2 tables"), open_table(path):
        pass
    with open_table(f"{path}:3") as table:
        assert table.names[1] == "ra"


def test_hdf5_attributes(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["ra"] = [1.0, -999]
        file["ra"].attrs.update(Unit=np.array([b"rad"]), _FillValue=[-999])
    with open_table(tmp_path / "a.h5") as table:
        assert table.unit(0) == "rad"
        assert_array_equal(table.numbers([0], missing=True)[:, 0], [1, np.nan])


def test_a_masked_word_in_memory_is_missing():
    table = catalogue()
    table["name"] = np.ma.array(NAMES, mask=[0, 0, 1])
    with pytest.raises(InputError, match=r"row 2 .*label is missing"):
        wtheta(table, table, bins=[1, 2], regions="name")
