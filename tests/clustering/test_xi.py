import numpy as np
import pytest
from clustering.catalogues import fraction, fractions, landy_szalay
from numpy.testing import assert_allclose

from distpairs import DistpairsWarning, InputError, xi

EDGES = np.array([0.5, 1.5, 3.0, 4.0])
BOX = np.array([10.0, 8.0, 12.0])
SHELLS = 4 / 3 * np.pi * np.diff(EDGES**3) / BOX.prod()


def cloud(count, seed):
    rng = np.random.default_rng(seed)
    xyz = rng.random((count, 3)) * BOX
    stripe = (xyz[:, 0] // 2).astype(int)
    return dict(zip("xyz", xyz.T, strict=True)) | {"w": rng.uniform(1, 2, count), "stripe": stripe}


def distances(a, b, box=np.inf):
    gaps = np.abs(np.stack([a[axis][:, None] - b[axis] for axis in "xyz"], axis=-1))
    return np.linalg.norm(np.minimum(gaps, box - gaps), axis=-1)


@pytest.mark.parametrize("box", [None, BOX])
def test_with_randoms(device, box):
    data, randoms = cloud(150, 1), cloud(400, 2)
    result = xi(data, randoms, bins=EDGES, box=box, weights="w", devices=device)
    between = distances if box is None else lambda a, b: distances(a, b, box)
    expected = fractions(data, [randoms], weighted=True, edges=EDGES, separations=between)
    assert_allclose(result["xi"], landy_szalay(*expected), atol=1e-11)


@pytest.mark.parametrize("other", [None, cloud(120, 3)])
def test_a_box_needs_no_randoms(device, other):
    data = cloud(200, 4)
    moved = data | {"x": data["x"] - 10, "z": data["z"] + 24}
    options = {"box": BOX, "weights": "w", "regions": "stripe", "devices": device}
    result = xi(moved, other=other, bins=EDGES, **options)
    settings = {"weighted": True, "edges": EDGES, "separations": lambda a, b: distances(a, b, BOX)}
    assert_allclose(result["xi"], fraction([(data, other)], **settings) / SHELLS - 1, atol=1e-11)
    kept = fraction([(data, other)], keep=lambda a, b: 1 - (a == 3) / 2 - (b == 3) / 2, **settings)
    assert_allclose(result["jackknife/samples"][3], kept / SHELLS - 1, atol=1e-11)
    assert "rr" not in result


@pytest.mark.parametrize(("scale", "effect"), [(1000, "wrapped into it"), (0.7, "the empty part")])
def test_a_box_in_other_units_than_the_points(scale, effect):
    points = np.random.default_rng(0).random((300, 3)) * BOX * scale
    with pytest.warns(DistpairsWarning, match=f"the box is 10 × 8 × 12; .*{effect}"):
        xi(points, bins=EDGES, box=BOX)


def test_an_ideal_gas_in_a_box_has_poisson_errors():
    points = np.random.default_rng(5).uniform(-50, 50, (30_000, 3))
    result = xi(points, bins="lin:0.5:3:8", box=100, jackknife=64, mean_separation=True)
    assert abs(np.mean(result["sigma"] * np.sqrt(result["dd"])) - 1) < 0.3
    assert (np.abs(result["xi"]) < 4 * result["sigma"]).all()
    means = 0.75 * np.diff(result["edges"] ** 4) / np.diff(result["edges"] ** 3)
    assert_allclose(result["mean_separation"], means, rtol=0.01)
    assert points.min() < 0  # the caller's array is not wrapped


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "needs --randoms, or the --box"),
        ({"box": 7}, "above half the shortest side"),
        ({"box": BOX, "jackknife": 8, "scheme": "match"}, "match needs randoms"),
        ({"box": BOX, "columns": ["x", "y"]}, "three different columns"),
    ],
)
def test_bad_input_names_its_cause(options, cause):
    with pytest.raises(InputError, match=cause):
        xi(cloud(50, 6), bins=EDGES, **options)
