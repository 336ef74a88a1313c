"""Which columns are RA and Dec, and the angles that they spell."""

import numpy as np
import pytest
from files.points import read_points

from distpairs import DistpairsWarning, InputError, wtheta, xi
from distpairs.base.units import DEGREES
from distpairs.io.sky import find_sky_columns, read_angles
from distpairs.io.tables import open_table

pytestmark = pytest.mark.filterwarnings("error::distpairs.DistpairsWarning")

SKY = np.array([[42.047, -39.802], [187.6, -0.51], [3.75, 12.25]])
SPLIT = ["02 48 11.28 -39 48 07.2", "12 30 24.0 -00 30 36", "00 15 00.0 +12 15 00"]


def table(header, row=lambda ra, dec: (ra, dec)):
    return "\n".join([header, *(" ".join(map(str, row(*angles))) for angles in SKY.tolist())])


def split(header, row=str):
    return "\n".join([header, *map(row, SPLIT)])


@pytest.fixture
def degrees(tmp_path):
    def read(content, ra=None, dec=None, units=None):
        (path := tmp_path / "sky.txt").write_text(content, "utf-8")
        with open_table(path) as table:
            columns = find_sky_columns(table, [name and table.column(name) for name in (ra, dec)])
            angles = read_angles(table, columns, units)
        return np.transpose([angle.values * DEGREES[angle.unit or "deg"] for angle in angles])

    return read


CATALOGUES = {
    "a suffix": table("id raMean decMean", lambda ra, dec: (1, ra, dec)),
    "a prefix": table("gal_dec gal_ra", lambda ra, dec: (dec, ra)),
    "errors and motions": table(
        "pmra pmdec raMeanErr decMeanErr e_RA e_DE raMean decMean", lambda *a: (*[1] * 6, *a)
    ),
    "VizieR's own": table("_RAJ2000 _DEJ2000 RAJ2000 DEJ2000", lambda *a: (*a, *a)),
    "two epochs": table("_RAJ2000 _DEJ2000 RA DE", lambda *a: (*a, 1, 2)),
    "units in names": table("ra_hours dec_rad", lambda ra, dec: (ra / 15, np.radians(dec))),
    "CDS's radians": table("RArad DErad", lambda *a: np.radians(a)),
    "mas": table("ra[mas] dec[milliarcsec]", lambda *a: np.multiply(a, 3.6e6)),
    "a frame for a unit": table("RA(J2000) Dec(J2000)"),
    "a frame and a unit": table("RA (ICRS, radians) Dec (rad)", lambda *a: np.radians(a)),
    "a scaled unit": table("ra[0.001deg] dec[1e-3deg]", lambda *a: np.multiply(a, 1000)),
    "SExtractor": table(
        "# 1 NUMBER Running number\n# 2 FLUX_APER Flux [count]\n"
        "# 4 ALPHA_J2000 Right ascension (J2000) [deg]\n# 5 DELTA_J2000 Declination (J2000) [deg]",
        lambda *a: (1, 2.5, 3.5, *a),
    ),
    "words for names": table("# Declination Right Ascension", lambda ra, dec: (dec, ra)),
    "a sentence": table("# RA and Dec", lambda *a: (*a, 20.5)),
    "a list in a sentence": table("# z, dec and ra, in degrees", lambda ra, dec: (0.5, dec, ra)),
    "a line for each": table("# 1: Declination (deg)\n# 2: RA (deg)", lambda ra, dec: (dec, ra)),
    "December": table("# 5 Dec 2020\n# RA of the stars that were seen"),
    "six columns": split("RAh RAm RAs DEd DEm DEs"),
    "six other names": split("ra_hr ra_min ra_sec dec_deg dec_arcmin dec_arcsec"),
    "a sign apart": split(
        "RAh RAm RAs DE- DEd DEm DEs", lambda row: row.replace("-", "- ").replace("+", "+ ")
    ),
    "six bare columns": split(""),
    "six between others": split("", lambda row: f"M1 7 {row} 20.5"),
}


@pytest.mark.parametrize("form", CATALOGUES)
def test_every_form_gives_the_same_angles(degrees, form):
    np.testing.assert_allclose(degrees(CATALOGUES[form]), SKY, rtol=1e-13)


def test_a_named_column_brings_its_own_partner(degrees):
    content = table("ra dec ra_2 dec_2", lambda *a: (1, 2, *a))
    np.testing.assert_array_equal(degrees(content, ra="ra_2"), SKY)
    np.testing.assert_allclose(degrees(split(""), "1", "4"), SKY, rtol=1e-13)


@pytest.mark.parametrize(
    "content",
    [
        table("raMean decMean raStack decStack", lambda *a: (*a, *a)),
        table("pmra pmdec"),
        table("# The first is dec, then comes ra", lambda ra, dec: (dec, ra)),
        table("#DEC_deg RA_deg more words", lambda ra, dec: (dec, ra)),
        "0 5 42.5 -39.5\n1 5 43.5 -41.5\n2 5 44.5 -40.5\n",
        table("dec ra", lambda ra, dec: (dec, ra, 20.5)),
        "1 42.5 -39.5\n2 43.5 -41.5\n",
        "187 30 24.0 -00 30 36\n",
    ],
)
def test_columns_are_not_guessed(degrees, content):
    with pytest.raises(InputError, match="--ra and --dec"):
        degrees(content)


def test_no_stated_unit_is_passed_over_in_silence(degrees):
    for remark in "RA is in hours", "Columns: R.A. (hrs), Dec", "positions in hours", "α [h]":
        with pytest.raises(InputError, match="its RA may be in hours"):
            degrees(f"# {remark}\n# of the survey of 2020\nra dec\n1.5 2\n23.5 40\n")
    assert degrees("# RA and Dec of 3 hours of data\nra dec\n1.5 2\n23.5 40\n")[0, 0] == 1.5
    with pytest.raises(InputError, match=r"ra.* is in pix, which is no known unit"):
        degrees(table("ra[pix] dec"))
    with pytest.warns(DistpairsWarning, match="is in rad, but is read in deg"):
        np.testing.assert_array_equal(degrees(table("ra[rad] dec"), units="deg"), SKY)


@pytest.mark.parametrize("header", ["RA DEC REDSHIFT", "raMean decMean cz", "glon glat distance"])
def test_angles_are_not_taken_for_lengths(tmp_path, header):
    (path := tmp_path / "sky.txt").write_text(table(header, lambda *a: (*a, 0.5)))
    with pytest.raises(InputError, match="are angles, not Cartesian"):
        read_points(path)
    assert read_points(path, ["1", "2", "3"]).positions[:, :2].tolist() == SKY.tolist()


def test_catalogues_share_their_unit_of_length():
    points = np.random.default_rng(0).random((3, 50))
    data, randoms = (
        {f"{axis} [{unit}]": values for axis, values in zip("xyz", points, strict=True)}
        for unit in ("Mpc/h", "kpc/h")
    )
    with pytest.raises(InputError, match=r"data is in Mpc/h, but .* randoms is in kpc/h"):
        xi(data, randoms, bins=[0.1, 0.5])


@pytest.mark.parametrize("elsewhere", [0, 2])
def test_a_catalogue_in_one_region_has_no_jackknife(elsewhere):
    rng = np.random.default_rng(0)
    data, randoms = ({"ra": rng.uniform(10, 14, n), "dec": rng.random(n)} for n in (40, 400))
    for catalogue in (data, randoms):
        catalogue["region"] = catalogue["ra"].astype(int)
    assert np.isfinite(wtheta(data, randoms, bins=[0.2, 1], regions="region")["sigma"]).all()
    data["region"][elsewhere:] = 10
    with pytest.raises(InputError, match="data: one of the 4 regions holds"):
        wtheta(data, randoms, bins=[0.2, 1], regions="region")
