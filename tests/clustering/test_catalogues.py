"""One catalogue, saved in the ways that people save them."""

import h5py
import numpy as np
import pytest
from clustering.catalogues import EDGES, field, pair_sums, rows
from numpy.testing import assert_array_equal

from distpairs import DistpairsWarning, InputError, wtheta

# Across RA 0 and Dec 0, where a sign has only a 00 to stand on.
DATA, RANDOMS = field(80, 1, dec=(-4, 4)), field(300, 2, dec=(-4, 4))
RA, DEC = DATA["ra"], DATA["dec"]


def assert_read(catalogue, **options):
    randoms = RANDOMS
    if (units := options.get("coordinate_units")) in ("rad", "hour"):
        scales = (np.pi / 180,) * 2 if units == "rad" else (1 / 15, 1)
        randoms = (RANDOMS["ra"] * scales[0], RANDOMS["dec"] * scales[1])
    result = wtheta(catalogue, randoms, bins=EDGES, **options)
    assert_array_equal(result["dr"], pair_sums(DATA, RANDOMS)[0])


def sexagesimal(value, form):
    whole, seconds = divmod(abs(value) * 3600, 3600)
    return "-" * int(value < 0) + form.format(int(whole), int(seconds // 60), seconds % 60)


def written(folder, header, line):
    path = folder / "catalogue.txt"
    lines = (line(k, *angles) for k, angles in enumerate(zip(RA, DEC, strict=True)))
    path.write_text("\n".join([header, *lines]), encoding="utf-8")
    return path


def colons(value):
    return sexagesimal(value, "{:02}:{:02}:{:07.4f}")


TEXTS = {
    "bare": ("", lambda k, ra, dec: f"{ra} {dec}", {}),
    "bare with names": ("", lambda k, ra, dec: f"NGC{k} {ra} {dec} 1", {}),
    "by number": ("", lambda k, ra, dec: f"{k} {dec} {ra}", {"ra": 3, "dec": 2}),
    "VizieR": ("id,_DEJ2000,_RAJ2000", lambda k, ra, dec: f"{k},{dec},{ra}", {}),
    "SExtractor": ("# ALPHA_J2000 DELTA_J2000", lambda k, ra, dec: f"{ra} {dec}", {}),
    "by name": ("lat,lon", lambda k, ra, dec: f"{dec},{ra}", {"ra": "LON", "dec": "lat"}),
    "stated": ("RA (h),Dec [rad]", lambda k, ra, dec: f"{ra / 15},{np.radians(dec)}", {}),
    "hours": ("", lambda k, ra, dec: f"{ra / 15} {dec}", {"coordinate_units": "hour"}),
    "colons": ("RA;Dec", lambda k, ra, dec: f"{colons(ra / 15)};{colons(dec)}", {}),
    "bare colons": ("", lambda k, ra, dec: f"{colons(ra / 15)} {colons(dec)}", {}),
    "colons in degrees": (
        "RA,Dec",
        lambda k, ra, dec: f"{colons(ra)},{colons(dec)}",
        {"coordinate_units": "deg"},
    ),
    "spaces": (
        "RA,Dec",
        lambda k, ra, dec: f"{colons(ra / 15)},{colons(dec)}".replace(":", " "),
        {},
    ),
    "letters": (
        "RA,Dec",
        lambda k, ra, dec: (
            sexagesimal(ra / 15, "{}h{}m{:.4f}s,")
            + sexagesimal(dec, "{}°{}′{:.4f}″").replace("-", "−")
        ),
        {},
    ),
}


@pytest.mark.parametrize(("header", "line", "options"), TEXTS.values(), ids=TEXTS)
def test_text(tmp_path, header, line, options):
    assert_read(written(tmp_path, header, line), **options)


@pytest.mark.parametrize(
    ("header", "line", "cause"),
    [
        ("", lambda k, ra, dec: f"{k} {ra} {dec}", "name them with --ra"),
        ("", lambda k, ra, dec: f"{colons(ra / 15)} {dec}".replace(":", " "), "--ra"),
        ("glon,glat", lambda k, ra, dec: f"{ra},{dec}", "Its columns are glon, glat"),
        ("RA,Dec", lambda k, ra, dec: f"{colons(ra)},{dec}", "give --coordinate-units deg"),
        ("RA,Dec", lambda k, ra, dec: f"{ra},{95 if k == 7 else dec}", "line 9, column Dec"),
        ("RA,Dec", lambda k, ra, dec: f"{ra},1:{k}:00", "line 63.* above 60"),
    ],
)
def test_text_that_is_ambiguous_or_wrong(tmp_path, header, line, cause):
    with pytest.raises(InputError, match=cause):
        assert_read(written(tmp_path, header, line))


def test_hdf5_and_npy(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["galaxies/RA"], file["galaxies/DEC"] = RA, DEC
        file["radec"] = np.column_stack([RA, DEC])
    np.save(tmp_path / "a.npy", np.radians(np.column_stack([RA, DEC])))
    assert_read(f"{tmp_path}/a.h5:/galaxies")
    assert_read(f"{tmp_path}/a.h5:/radec")
    assert_read(tmp_path / "a.npy", coordinate_units="rad")


def test_fits_and_astropy_tables_state_their_units(tmp_path):
    tables = pytest.importorskip("astropy.table")
    table = tables.Table({"RA": np.radians(RA), "DEC": np.radians(DEC)}, units=["rad", "rad"])
    table.write(tmp_path / "a.fits")
    assert_read(table)
    assert_read(tmp_path / "a.fits")


def test_a_skycoord_is_given_as_its_angles():
    coordinates = pytest.importorskip("astropy.coordinates")
    given = coordinates.SkyCoord([10, 10], [5, 6.5], unit="deg")
    with pytest.raises(InputError, match=r"SkyCoord: give \(its.ra, its.dec\)"):
        wtheta(given, (given.ra, given.dec), bins=[1, 2])
    table = {"place": given, "ra": given.ra, "dec": given.dec}
    assert wtheta(table, (given.ra, given.dec), bins=[1, 2])["dd"] == [1]


def test_parquet(tmp_path):
    pyarrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    parquet.write_table(pyarrow.table(DATA), tmp_path / "a.parquet")
    assert_read(tmp_path / "a.parquet")


def test_arrays():
    assert_read((RA, DEC))
    assert_read(np.column_stack([RA, DEC]))
    assert_read(np.rec.fromarrays([DEC, RA], names=["Dec", "RA"]))
    with pytest.raises(InputError, match=r"row 5 .*NaN"):
        assert_read({"ra": np.ma.masked_where(np.arange(80) == 5, RA), "dec": DEC})


@pytest.mark.parametrize("given", [None, 5, [[1, 2], [3]], {"ra": 1, "dec": 2}])
def test_what_is_no_catalogue(given):
    with pytest.raises(InputError):
        assert_read(given)


def test_a_list_of_rows_is_not_taken_for_columns():
    assert_read(list(zip(RA.tolist(), DEC.tolist(), strict=True)))


def test_rows_with_no_position_are_left_out_aloud():
    data = {name: column.astype(float) for name, column in DATA.items()}
    for name in ("ra", "dec", "w"):
        data[name][[3, 9]] = np.nan
    with pytest.warns(DistpairsWarning, match="left out 2 rows .* row 3 "):
        result = wtheta(data, RANDOMS, bins=EDGES, weights="w")
    clean = wtheta(rows(data, np.isfinite(data["ra"])), RANDOMS, bins=EDGES, weights="w")
    assert_array_equal(result["w"], clean["w"])


@pytest.mark.filterwarnings("ignore:.*outside the footprint")
def test_regions_may_be_words_and_differ_between_catalogues():
    data, randoms = field(200, 3), field(600, 4)
    data = rows(data, data["stripe"] != 0)
    numbered = wtheta(data, randoms, bins=EDGES, regions="stripe", trust_catalogues=True)
    for table in (data, randoms):
        table["stripe"] = np.char.add("S", table["stripe"].astype(str))
    worded = wtheta(data, randoms, bins=EDGES, regions="stripe", trust_catalogues=True)
    assert worded["jackknife/labels"].tolist() == ["S0", "S10", "S20", "S30", "S40"]
    assert not numbered["by_region/dd/counts"][:, 0].any()
    assert_array_equal(worded["covariance"], numbered["covariance"])


@pytest.mark.filterwarnings("ignore:.*footprint", "ignore:w is NaN")
def test_openngc(shared_data):
    coordinates = pytest.importorskip("astropy.coordinates")
    path = shared_data / "sky" / "openngc.csv"
    cells = [line.split(";")[2:4] for line in path.read_text().splitlines()[1:]]
    ra, dec = np.array([row for row in cells if row[0]][::10]).T
    parsed = (coordinates.Angle(ra, "hourangle").deg, coordinates.Angle(dec, "deg").deg)
    with pytest.warns(DistpairsWarning, match="left out 7 rows"):
        result = wtheta(path, parsed, bins=[0, 0.001], units="mas")
    assert result["points"] == 13_962
    assert result["dr"][0] >= len(ra)  # each of astropy's positions falls on ours


def test_a_column_number_of_the_data_is_not_read_as_a_coordinate_of_the_randoms():
    data, randoms = np.column_stack([DATA["w"], RA, DEC]), (RANDOMS["ra"], RANDOMS["dec"])
    options = {"bins": EDGES, "weights": 1, "ra": 2, "dec": 3}
    with pytest.raises(InputError, match=r"randoms has no column '1': .* --random-weights"):
        wtheta(data, randoms, **options)
    result = wtheta(data, randoms, **options, random_weights="none")
    assert_array_equal(result["weighted/rr"], pair_sums(RANDOMS)[0])


def test_the_unit_of_a_file_of_edges_is_not_passed_over(tmp_path):
    (path := tmp_path / "edges.txt").write_text("edges [arcmin]\n60\n120\n")
    with pytest.raises(InputError, match="--units arcmin"):
        wtheta(DATA, RANDOMS, bins=path)
    in_degrees = wtheta(DATA, RANDOMS, bins=[1, 2])
    assert_array_equal(wtheta(DATA, RANDOMS, bins=path, units="arcmin")["rr"], in_degrees["rr"])
