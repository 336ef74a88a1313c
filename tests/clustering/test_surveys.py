"""Catalogues as surveys publish them: redshifts, cuts, formulas of weights, and several files."""

import numpy as np
import pytest
from clustering.catalogues import EDGES, field, rows
from clustering.surveys import close, cube, joined, xyz
from numpy.testing import assert_allclose, assert_array_equal
from scipy.integrate import quad

from distpairs import DistpairsWarning, InputError, count_pairs, wtheta, xi
from distpairs.catalogues.cosmology import Cosmology
from distpairs.catalogues.origins import InMemory
from distpairs.cli import main
from distpairs.jobs.result import read_result


def survey(count, seed, **footprint):
    table = field(count, seed, **footprint)
    rng = np.random.default_rng([seed, 1])
    kinds = rng.choice(["LRG", "ELG"], count)
    return table | {"z": 0.1 + 0.1 * table["z"], "fkp": rng.uniform(0.2, 1, count), "class": kinds}


DATA, RANDOMS = survey(200, 1), survey(600, 2)
SKY = {"bins": [5, 20, 40], "omega_m": 0.3}


def comoving(z):
    return np.array(
        [quad(lambda x: 2997.92458 / (0.3 * (1 + x) ** 3 + 0.7) ** 0.5, 0, k)[0] for k in z]
    )


def saved(path, table):
    lines = zip(*(map(str, column) for column in table.values()), strict=True)
    path.write_text("\n".join(map(",".join, [table, *lines])))
    return str(path)


def test_distances_are_those_of_the_integral_and_keep_their_bits():
    z = np.array([0, 1e-6, 0.013, 0.5, 1.1, 3.7, 20])
    assert_allclose(Cosmology.flat(0.3).distances(z), comoving(z), rtol=1e-11)
    assert Cosmology.flat(0.3).distances(z[3:5]).tolist() == [
        1322.0377771533826,
        2478.1283043353737,
    ]
    knots = np.linspace(0, 4, 200)
    from_table = Cosmology.of(InMemory((knots[::-1], comoving(knots)[::-1])))
    assert_allclose(from_table.distances(z[2:6]), comoving(z[2:6]), rtol=2e-5)


def test_astropy_gives_cosmologies():
    planck = pytest.importorskip("astropy.cosmology").Planck18
    z = np.array([0.01, 0.7, 2.3, 900])
    expected = planck.comoving_distance(z).value * planck.h
    assert_allclose(Cosmology.of("planck18").distances(z), expected, rtol=1e-8)
    named, given = (xi(DATA, RANDOMS, bins=[5, 40], cosmology=c) for c in ("Planck18", planck))
    assert named["xi"] == given["xi"]


@pytest.mark.parametrize(
    ("form", "options"),
    [
        (dict, SKY),
        (lambda t: (t["ra"], t["dec"], t["z"]), SKY),
        (lambda t: {"a": t["z"], "b": t["dec"], "c": t["ra"]}, SKY | {"columns": [*"cba"]}),
        (lambda t: t | {"z": t["w"], "cz": t["z"]}, SKY | {"redshift": "cz"}),
        (lambda t: t | {"r": comoving(t["z"])}, {"bins": SKY["bins"], "distance": "r"}),
    ],
)
def test_angles_and_redshifts_become_positions(form, options):
    ra, dec = np.radians([DATA["ra"], DATA["dec"]])
    units = np.array([np.cos(dec) * np.cos(ra), np.cos(dec) * np.sin(ra), np.sin(dec)])
    expected = count_pairs((units * comoving(DATA["z"])).T, edges=SKY["bins"], mu_edges=[0, 0.5, 1])
    assert_array_equal(xi(form(DATA), form(RANDOMS), mu_bins=2, **options)["dd"], expected.counts)


@pytest.mark.parametrize(
    ("option", "table"),
    [
        ("angular_weights", {"theta [deg]": [0.1, 1, 3], "weight": [3, 2, 1.1]}),
        ("angular_weights", {"sep": [0.1, 1, 3], "dd": [3, 2, 1.1], "dr": [2, 1.5, 1]}),
        ("cosmology", {"z": [0, 0.15, 0.3], "chi": [0, 430, 830]}),
    ],
)
def test_the_columns_of_a_curve_go_by_their_names(option, table):
    def values(curve):
        distances = {} if option == "cosmology" else {"omega_m": 0.3}
        return xi(DATA, RANDOMS, bins=SKY["bins"], **distances, **{option: curve})["xi"]

    expected, (first, *rest) = values(table), table.items()
    assert_array_equal(values(dict(reversed(table.items()))), expected)
    with pytest.warns(DistpairsWarning, match="so its first, 'u', is taken"):
        assert_array_equal(values({"u": first[1]} | dict(rest)), expected)


def test_a_surveys_regions_are_those_of_its_angles():
    deep, flat = (
        xi(DATA, RANDOMS, jackknife=6, **SKY),
        wtheta(DATA, RANDOMS, bins=EDGES, jackknife=6),
    )
    assert_array_equal(deep["by_region/rr/normalisation"], flat["by_region/rr/normalisation"])
    assert deep.units["edges"] == "Mpc/h"


CUTS = {
    "0.12 < Z <= 0.18": lambda t: (t["z"] > 0.12) & (t["z"] <= 0.18),
    "z>0.12 & w<1.5 | fkp>.9": lambda t: ((t["z"] > 0.12) & (t["w"] < 1.5)) | (t["fkp"] > 0.9),
    "class = 'LRG' AND NOT abs(w - 1) < 2e-1": lambda t: (
        (t["class"] == "LRG") & (abs(t["w"] - 1) >= 0.2)
    ),
    '"ELG" != `class` && stripe && -$3 > -2 * fkp': lambda t: (
        (t["class"] == "LRG") & (t["stripe"] > 0) & (t["w"] < 2 * t["fkp"])
    ),
}


@pytest.mark.filterwarnings("ignore:.*footprint")
@pytest.mark.parametrize("cut", CUTS)
def test_a_cut_is_the_rows_left_out(cut, tmp_path):
    dirty = DATA | {"dec": np.where(CUTS[cut](DATA), DATA["dec"], -999)}
    found = xi(saved(tmp_path / "a.csv", dirty), RANDOMS, where=cut, weights="w", **SKY)
    data, randoms = (rows(table, CUTS[cut](table)) for table in (DATA, RANDOMS))
    assert_array_equal(found["xi"], xi(data, randoms, weights="w", **SKY)["xi"])
    assert found.attributes["data_rows_cut"] == 200 - len(data["z"]) > 0


def test_randoms_that_lack_a_column_of_the_cut_need_their_own():
    randoms = {name: RANDOMS[name] for name in ("ra", "dec", "z")}
    with pytest.raises(InputError, match=r"randoms has no column 'w': .*--random-where"):
        xi(DATA, randoms, where="z > 0.11 and w > 1", **SKY)
    stated = xi(DATA, randoms, where="z > 0.11 and w > 1", random_where="z > 0.11", **SKY)
    assert stated.attributes["randoms_rows"] == (RANDOMS["z"] > 0.11).sum()


@pytest.mark.parametrize(
    "text",
    [
        "__import__('os').getcwd()",
        "z.real > 0 # and w > 1",
        "z[0] > 1",
        "stripe >> 4",
        "z % 2 > 1",
        "z + 1",
        "1 < 2",
        "z > 'a'",
        "(" * 400 + "z",
    ],
)
def test_a_cut_is_never_code(text):
    with pytest.raises(InputError, match=r"^where: (cannot read|.* names no column|a formula may)"):
        xi(DATA, RANDOMS, where=text, **SKY)


def test_weights_are_formulas_or_arrays():
    products = [t["fkp"] * (t["w"] + t["z"] - 0.5) for t in (DATA, RANDOMS)]
    data, randoms = DATA | {"a*b": products[0]}, RANDOMS | {"a*b": products[1]}
    options = SKY | {"where": "z > 0.11"}
    expected = xi(data, randoms, weights="a*b", **options)["xi"]
    close(xi(DATA, RANDOMS, weights="FKP * (w + z - 0.5)", **options)["xi"], expected)
    close(
        xi(DATA, RANDOMS, weights=products[0], random_weights=products[1], **options)["xi"],
        expected,
    )
    product = xi(DATA, RANDOMS, weights="w*fkp", **options)["xi"]
    for spelled in ("3*6", ["w", "fkp"]):
        assert_array_equal(xi(DATA, RANDOMS, weights=spelled, **options)["xi"], product)
    with pytest.raises(InputError, match="give random_weights too"):
        xi(DATA, RANDOMS, weights=products[0], **SKY)


def test_a_list_of_formulas_is_the_product_of_each_whole():
    listed, written = (xi(DATA, RANDOMS, **SKY, weights=w) for w in (["w+z", "fkp"], "(w+z)*fkp"))
    assert_array_equal(listed["xi"], written["xi"])


def test_a_tuple_of_tables_is_joined():
    halves = rows(DATA, slice(90)), rows(DATA, slice(90, None))
    assert_array_equal(xi(halves, RANDOMS, **SKY)["xi"], xi(DATA, RANDOMS, **SKY)["xi"])


def test_angles_are_not_taken_as_lengths_in_silence():
    data, randoms = ({"ra": t["ra"] % 5, "dec": t["dec"], "z_obs": t["z"]} for t in (DATA, RANDOMS))
    with pytest.raises(InputError, match="needs a cosmology"):
        xi(data, randoms, bins=[1, 2])
    with pytest.raises(InputError, match="look like RA, Dec and redshift"):
        xi(tuple(data.values()), tuple(randoms.values()), bins=[1, 2])
    data, randoms = (t | {"z_obs": 50 * t["z_obs"]} for t in (data, randoms))
    with pytest.raises(InputError, match="ra and dec are angles"):
        xi(data, randoms, bins=[1, 2], columns=[*data])


@pytest.mark.parametrize("chosen", [slice(None, None, -1), slice(50)])
def test_points_of_both_catalogues_may_not_pair_with_themselves(chosen):
    with pytest.raises(InputError, match="pair with itself: start the bins above 0"):
        xi(DATA, RANDOMS, other=rows(DATA, chosen), bins=[0, 20], omega_m=0.3)
    assert np.isfinite(xi(DATA, RANDOMS, other=rows(DATA, chosen), **SKY)["xi"]).all()


def test_a_column_of_truth_values_is_one_bit():
    assigned = np.random.default_rng(0).random((200, 20)) < 0.7
    result = xi(DATA, RANDOMS, bitwise_weights=assigned, **SKY)
    words = assigned @ 2 ** np.arange(20)
    assert result.attributes["realizations"] == 21
    close(result["xi"], xi(DATA, RANDOMS, bitwise_weights=words, realizations=21, **SKY)["xi"])


def test_a_last_column_is_not_lost():
    data, randoms = (DATA["ra"], DATA["dec"], DATA["w"]), (RANDOMS["ra"], RANDOMS["dec"])
    with pytest.raises(InputError, match="If it holds weights, give weights=3"):
        wtheta(data, randoms, bins=EDGES)
    with pytest.raises(InputError, match=r"randoms has 4 columns.*random_weights=4"):
        xi(xyz(cube(9, 0)), (*xyz(cube(9, 1)).T, np.ones(9)), bins=EDGES)
    with pytest.raises(InputError, match="give weights=3"):
        wtheta(np.transpose(data), randoms, bins=EDGES)
    plain, weighted = (
        wtheta(data, randoms, bins=EDGES, weights=w, random_weights="none") for w in ("none", 3)
    )
    assert (plain["weighted/dd"] == plain["dd"]).all()
    assert (weighted["weighted/dd"] > plain["dd"]).all()


def test_caps_are_joined_or_noticed(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    data, randoms = [DATA, survey(150, 3, ra=(170, 180))], [RANDOMS, survey(450, 4, ra=(170, 180))]
    data[1]["stripe"] += 5
    randoms[1]["stripe"] += 5
    options = {"bins": EDGES, "weights": "w", "regions": "stripe"}
    expected = wtheta(joined(data), joined(randoms), **options)["jackknife/samples"]
    assert_array_equal(wtheta(data, [randoms], **options)["jackknife/samples"], expected)
    with pytest.raises(InputError, match=r"different footprints.*north.fits\+south.fits"):
        wtheta(data, randoms, **options)

    names = ["J12+34.csv", "s.csv", "rn.csv", "rs.csv"]
    for name, table in zip(names, data + randoms, strict=True):
        saved(tmp_path / name, table)
    assert_array_equal(wtheta(names[:2], [names[2:]], **options)["jackknife/samples"], expected)
    line = "wtheta J12+34.csv+s.csv --randoms rn.csv+rs.csv --bins 0.5,1.5,3,6 -o w.h5"
    assert main(f"{line} --weights w --regions stripe".split()) == 0
    assert_array_equal(read_result("w.h5")["jackknife/samples"], expected)
    assert list(read_result("w.h5").inputs) == names
    assert main(f"{line} --weights w --weights fkp".split()) == 2
    assert 'write "A*B"' in capsys.readouterr().err


def test_sets_of_one_footprint_raise_no_alarm():
    sets = [field(size, [seed, size]) for seed in range(12) for size in (30, 300, 5000)]
    wtheta(field(100, 0), sets, bins=[0.1, 0.3])


def test_the_data_given_again():
    with pytest.warns(DistpairsWarning, match="pairs with itself"):
        count_pairs(np.eye(3), np.eye(3), edges=[0, 1])


@pytest.mark.parametrize("width", [32, 64])
def test_bits_in_text_keep_every_digit(width, tmp_path):
    words = np.random.default_rng(0).integers(2**width, size=(2, 200), dtype=f"u{width // 8}")
    data = DATA | {"b0": words[0], "b1": words[1].view(f"i{width // 8}")}
    in_text, in_memory = (
        xi(given, RANDOMS, bitwise_weights=["b0", "b1"], **SKY)
        for given in (saved(tmp_path / "a.csv", data), data)
    )
    assert in_text.attributes["realizations"] == 2 * width + 1
    assert_array_equal(in_text["weighted/dd"], in_memory["weighted/dd"])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"omega_m": None}, "ra and dec are angles, not Cartesian.*--omega-m"),
        ({"omega_m": None, "columns": ["ra", "dec", "z"]}, "are angles"),
        ({"omega_m": None, "redshift": "z"}, "redshift needs a cosmology"),
        ({"cosmology": "Planck18"}, "choose one"),
        ({"omega_m": None, "cosmology": ([0, 0.1, 0.15], [0, 290, 430])}, "within 0 to 0.15"),
        (
            {"data": DATA | {"z": np.r_[0.1, 0.15, -1, DATA["z"][3:]]}, "where": "z != 0.1"},
            "row 2 .*redshift is -1",
        ),
        ({"data": {"ra": [1], "dec": [1], "mag": [1]}}, "name it with --redshift"),
        ({"where": "z > 5"}, "leaves none of the 200 rows of data"),
        ({"where": "zz > 5"}, "no column 'zz'"),
        ({"weights": "w / (z - z)"}, "row 0 .*weight is infinite"),
        (
            {"weights": "w*extra", "data": DATA | {"extra": DATA["w"]}},
            "randoms has no column 'extra'",
        ),
        ({"weights": np.ones(5), "random_weights": "w"}, "differ in length"),
        ({"weights": [DATA["w"], DATA["fkp"]], "random_weights": "w"}, "has 2 arrays"),
    ],
)
def test_bad_input_names_its_cause(options, cause):
    with pytest.raises(InputError, match=cause):
        xi(**{"data": DATA, "randoms": RANDOMS} | SKY | options)
