"""A series of curves as one table."""

import csv
from pathlib import Path

import numpy as np
import pytest
from clustering.launch import python
from scattering.answers import ball, direct_sum, fitted, gold_sphere

from distpairs import Atoms, DistpairsWarning, InputError, fit, read_result
from distpairs.cli import main

Q = np.linspace(0.01, 0.2, 60)
FILES, RADII = ["a.dat", "words.dat", "b.dat", "absent.dat", "c.dat"], [30, np.nan, 33, np.nan, 36]


def with_sigma(curve):
    return Q, curve, 0.01 * curve + 1e-5 * curve.max()


@pytest.fixture(autouse=True)
def among_curves(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, radius in zip(FILES[::2], RADII[::2], strict=True):
        np.savetxt(name, np.transpose(with_sigma(ball(Q, radius) ** 2)))
    Path("words.dat").write_text("the shutter was closed\n")


def test_bad_files_cost_only_their_rows():
    options = "--shape sphere:radius=32 --vary radius --devices cpu --threads 1 -o series.h5"
    printed = python("-m", "distpairs", "fit", *FILES, *options.split(), ranks=3, status=1)
    assert printed.count("3 fitted, 2 not") == 1
    result = read_result("series.h5")
    np.testing.assert_allclose(next(fitted(result))["sphere.radius"], RADII, rtol=1e-5)
    np.testing.assert_allclose(result["fits/3/model"], ball(Q, 33) ** 2, rtol=1e-2)
    assert len(result.ranks) == 3

    assert main(["show", "series.h5", "--csv", "series.csv", "--plot", "series.svg"]) == 0
    rows = list(csv.DictReader(Path("series.csv").read_text().splitlines()))
    assert [row["curve"] for row in rows] == FILES
    assert [row["curve"] in row["errors"] for row in rows] == np.isnan(RADII).tolist()


def test_a_titration_gives_each_curve_its_weights():
    small, large = (gold_sphere(radius) for radius in (6, 12))
    shares = np.array([0.2, 0.5, 0.9])
    curves = [with_sigma(s * direct_sum(small, Q) + (1 - s) * direct_sum(large, Q)) for s in shares]
    result = fit(curves, model=[Atoms(small, "Au"), Atoms(large, "Au")], radiation="none")
    np.testing.assert_allclose(next(fitted(result))["weight of 1"], shares, atol=2e-3)


def test_doubts_stay_with_their_rows():
    with pytest.warns(DistpairsWarning, match="1 of 2 curves have warnings, such as c.dat"):
        result = fit(["a.dat", "c.dat"], shape="sphere:radius=32", vary="radius=20:35")
    assert [("ended at its bound" in text) for text in result["warnings"]] == [False, True]


def test_a_mistake_that_spoils_every_row_is_an_error():
    with pytest.raises(InputError, match=r"none of the 5 curves .* 'length' must be one of"):
        fit(FILES, shape="sphere:radius=32", vary="length")
