"""The releases' checkpoints resume. Each was left about half done, most by a device that failed."""

import hashlib
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from released.test_results import assert_holds, stored

import distpairs
from distpairs.cli import main

CHECKPOINTS = Path(__file__).with_name("checkpoints")
SINES = "e175b4246db09fc448c0e8843a0fc85df3a26b8ed0a75002d7898ccce97a9657"

pytestmark = pytest.mark.usefixtures("among_inputs")


@pytest.fixture
def resume(command):
    def run(name, line, all_pairs):
        checkpoint = Path(shutil.copy(CHECKPOINTS / f"{name}.npz", "out.h5.checkpoint"))
        command(f"{line} --devices cpu -o out.h5")
        result = distpairs.read_result("out.h5")
        assert 0 < result.timings["pairs"] < all_pairs
        assert not checkpoint.exists()
        return result

    return run


# Those of format 2, with their jobs. Owners were forced on these few points.
JOBS = ["count-means", "count-fine", "count-mu", "xi-survey", "xi-wp", "wtheta-slices", "rdf"]
FORMAT_2 = {job: job for job in [*JOBS, "scatter-frames", "refine"]}
FORMAT_2 |= {"count-owners": "count-means", "wtheta-owners": "wtheta-slices"}


@pytest.mark.parametrize(("name", "job"), FORMAT_2.items())
def test_a_job_goes_on_to_the_releases_result(name, job, capsys):
    checkpoint = Path(shutil.copy(CHECKPOINTS / f"{name}.npz", "out.h5.checkpoint"))
    assert main(["run", f"{job}.toml", "--devices", "cpu", "-o", "out.h5"]) == 0
    assert "resuming from" in capsys.readouterr().err
    new, old = distpairs.read_result("out.h5"), stored(job)
    assert_holds(new, old, job)
    assert job == "refine" or 0 < new.timings["pairs"] < 0.7 * old.timings["pairs"]
    assert not checkpoint.exists()


@pytest.mark.parametrize(("name", "job"), FORMAT_2.items())
def test_other_inputs_are_refused(name, job, capsys):
    checkpoint = Path(shutil.copy(CHECKPOINTS / f"{name}.npz", "out.h5.checkpoint"))
    first = Path(next(iter(stored(job).inputs)))
    *rows, last = first.read_text().splitlines()
    first.write_text("\n".join([*rows, re.sub(r"\de", lambda m: f"{int(m[0][0]) ^ 1}e", last)]))
    assert main(["run", f"{job}.toml", "--devices", "cpu", "-o", "out.h5"]) == 2
    assert "another job" in capsys.readouterr().err
    assert checkpoint.read_bytes() == (CHECKPOINTS / f"{name}.npz").read_bytes()


def table(name):
    return np.genfromtxt(name, delimiter=",", names=True, dtype=None, encoding="utf-8")


def positions(points):
    return np.column_stack([points[axis] for axis in "xyz"])


def pairs_in_bins(first, second, edges, box=None):
    """By brute force: the two rows, the bin and the distance of each pair within the edges."""
    if second is None:
        second, (i, j) = first, np.triu_indices(len(first), 1)
    else:
        i, j = np.indices((len(first), len(second))).reshape(2, -1)
    sides = np.abs(first[i] - second[j]).T
    dx, dy, dz = sides if box is None else np.minimum(sides, box - sides)
    squares = (dx * dx + dy * dy) + dz * dz
    bins = np.searchsorted(edges**2, squares, side="right") - 1
    inside = (bins >= 0) & (bins < len(edges) - 1)
    return i[inside], j[inside], bins[inside], np.sqrt(squares[inside])


def histogram(index, shape, weights=None):
    return np.bincount(np.ravel_multi_index(index, shape), weights, np.prod(shape)).reshape(shape)


def assert_sums(counts, weighted, index, products):
    np.testing.assert_array_equal(counts, histogram(index, counts.shape))
    error = np.abs(weighted - histogram(index, counts.shape, products))
    assert (error <= 1e-10 * histogram(index, counts.shape, np.abs(products))).all()


def test_labels_in_fine_bins(resume):
    line = "count cloud.csv --bins lin:0:10:500 --labels element"
    result, cloud = resume("count-labels", line, 1200 * 1199 // 2), table("cloud.csv")
    i, j, bins, _ = pairs_in_bins(positions(cloud), None, result["edges"])
    labels = np.unique(cloud["element"], return_inverse=True)[1]
    expected = histogram((*np.sort([labels[i], labels[j]], axis=0), bins), (3, 3, 500))
    np.testing.assert_array_equal(result["by_label"], expected)


@pytest.mark.parametrize(
    ("name", "flags", "box"),
    [
        ("count-weights-coarse", "--bins log:0.1:12:10", None),
        ("count-weights-periodic", "--bins lin:0:5:2000 --box 10", 10),
    ],
)
def test_signed_weights_of_many_decades(resume, name, flags, box):
    result = resume(name, f"count cloud.csv --weights signed {flags}", 1200 * 1199 // 2)
    cloud = table("cloud.csv")
    i, j, bins, _ = pairs_in_bins(positions(cloud), None, result["edges"], box)
    products = cloud["signed"][i] * cloud["signed"][j]
    assert_sums(result["counts"], result["weighted"], (bins,), products)


def unit_vectors(catalogue):
    ra, dec = np.radians(catalogue["ra"]), np.radians(catalogue["dec"])
    return np.column_stack([np.cos(dec) * np.cos(ra), np.cos(dec) * np.sin(ra), np.sin(dec)])


@pytest.mark.parametrize("means", [False, True])
def test_weights_and_regions_on_the_sky(resume, means):
    catalogues = {"d": table("sky.csv"), "r": table("sky-randoms.csv")}
    vectors = {name: unit_vectors(catalogue) for name, catalogue in catalogues.items()}
    chords = 2 * np.sin(np.radians(np.linspace(0, 3, 5)) / 2)
    if hashlib.sha256(np.concatenate([*vectors.values(), chords], None)).hexdigest() != SINES:
        pytest.skip("the checkpoint hashes NumPy's sines, which round otherwise here")

    line = "wtheta sky.csv --randoms sky-randoms.csv --bins lin:0:3:4 --weights w --jackknife 5"
    # The release took the means in a pass of its own, which no checkpoint covered.
    result = resume("wtheta", line + " --mean-separation" * means, 1600 * 1599 // 2)
    assert not means or (np.floor(result["mean_separation"] / 0.75) == range(4)).all()
    regions = {
        name: ((points[:, None] - result["jackknife/centres"]) ** 2).sum(axis=2).argmin(axis=1)
        for name, points in vectors.items()
    }
    for a, b in ("dd", "dr", "rr"):
        i, j, bins, _ = pairs_in_bins(vectors[a], None if a == b else vectors[b], chords)
        products = catalogues[a]["w"][i] * catalogues[b]["w"][j]
        assert_sums(result[a + b], result[f"weighted/{a}{b}"], (bins,), products)

        ends = [regions[a][i], regions[b][j]]
        first, second = np.sort(ends, axis=0) if a == b else ends
        counts, weighted = (result[f"by_region/{a}{b}/{sums}"] for sums in ("counts", "weighted"))
        rows = (first == second, first), (first != second, first), (first != second, second)
        for row, (chosen, region) in enumerate(rows):
            assert_sums(
                counts[row], weighted[row], (region[chosen], bins[chosen]), products[chosen]
            )


@pytest.mark.parametrize("change", ["--angular-weights up.txt", "--jackknife 6", "--weights z"])
def test_format_1_is_refused_for_other_options(change, capsys):
    shutil.copy(CHECKPOINTS / "wtheta.npz", "out.h5.checkpoint")
    Path("up.txt").write_text("0.01 2\n1 1\n")
    line = "wtheta sky.csv --randoms sky-randoms.csv --bins lin:0:3:4 --jackknife 5 -o out.h5"
    flags = change if "--weights" in change else f"--weights w {change}"
    assert main(f"{line} {flags} --mean-separation --devices cpu".split()) == 2
    assert "another job" in capsys.readouterr().err


def test_mean_distances_of_atoms(resume):
    result = resume("scatter", "scatter atoms.xyz --q 0.05:1:20", 900 * 899 // 2)
    atoms = np.loadtxt("atoms.xyz", str, skiprows=2)
    counts, width = result["distances/counts"], result["distances/width"]
    edges = np.arange(counts.shape[1] + 1) * width
    i, j, bins, distances = pairs_in_bins(atoms[:, 1:].astype(float), None, edges)
    oxygen = (atoms[:, 0] == "O").astype(int)
    index = oxygen[i] + oxygen[j], bins  # the rows are C–C, C–O and O–O
    np.testing.assert_array_equal(counts, histogram(index, counts.shape))
    offsets = histogram(index, counts.shape, distances - (bins + 0.5) * width)
    assert (np.abs(result["distances/offsets"] - offsets) <= 2**-20 * width * counts).all()
