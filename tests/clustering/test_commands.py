"""The commands as users run them, on one rank and on three, against published answers."""

import csv
import tarfile
from pathlib import Path

import numpy as np
import pytest
from clustering.catalogues import EDGES, field, fractions, landy_szalay, rows
from clustering.launch import python
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal

from distpairs import wtheta, xi
from distpairs.base.kernels import shipped
from distpairs.catalogues.origins import clustered_w
from distpairs.cli import main
from distpairs.clustering.display import plot
from distpairs.jobs.result import read_result

pytestmark = pytest.mark.filterwarnings("ignore:the covariance of")


def job(folder, *words, ranks=1):
    words = [*map(str, words), "-o", str(folder / "out.h5")]
    if ranks > 1:
        python("-m", "distpairs", *words, ranks=ranks)
    else:
        assert main(words) == 0
    result = read_result(folder / "out.h5")
    assert len(result.ranks) == ranks
    return result


@pytest.fixture
def parboil(request, shared_data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("parboil")
    with tarfile.open(shared_data / "sky" / "parboil" / f"{request.param}.tar.bz2") as archive:
        for member in archive:
            if member.isfile():
                (folder / Path(member.name).name).write_bytes(archive.extractfile(member).read())
    return folder


@pytest.mark.filterwarnings("ignore:.*under a tenth of the footprint")
@pytest.mark.parametrize(("parboil", "ranks"), [("small", 3), ("medium", 1)], indirect=["parboil"])
def test_parboil(hardware, parboil, ranks, tmp_path):
    files = [parboil / "Datapnts.1", "--randoms", *parboil.glob("Randompnts.*")]
    flags = f"--bins log:1:10000:20 --units arcmin --devices {hardware}".split()
    result = job(tmp_path, "wtheta", *files, *flags, ranks=ranks)
    found = np.column_stack([result["dd"], result["dr"], result["rr"]]).ravel()
    assert_array_equal(found, np.loadtxt(parboil / "tpacf.out", np.int64))


@pytest.fixture
def lens(shared_data):
    pytest.importorskip("pyarrow")
    folder = shared_data / "sky" / "2dflens"
    path = folder / "wtheta_treecorr.txt"
    names = path.read_text().splitlines()[1].split()[1:]
    expected = dict(zip(names, np.loadtxt(path).T, strict=True))
    return folder / "2dflens_kidss_data.pqt", folder / "2dflens_kidss_rand_5x.pqt", expected


def test_2dflens(hardware, lens, tmp_path):
    data, randoms, expected = lens
    flags = f"--bins log:0.01:10:15 --weights wei --regions patch --devices {hardware}".split()
    result = job(tmp_path, "wtheta", data, "--randoms", randoms, *flags)
    for term in ("dd", "dr", "rr"):
        assert_array_equal(result[term], expected[term.upper()])
        assert_allclose(result[f"weighted/{term}"], expected[f"w{term.upper()}"], rtol=1e-7)
    assert_allclose(result["w"], expected["w_exactnorm"], atol=1e-7)
    # TreeCorr normalises by W²/2, which moves the smallest errors a little.
    assert_allclose(result["sigma"], expected["sigma_match"], rtol=0.01)


def test_jackknife_samples_on_three_ranks(hardware, tmp_path):
    tables = [field(300, 1), field(500, 2), field(400, 3)]
    paths = [tmp_path / f"{k}.csv" for k in range(3)]
    for path, table in zip(paths, tables, strict=True):
        np.savetxt(path, np.transpose([*table.values()]), delimiter=",", header=",".join(table))
    np.savetxt(tmp_path / "edges.txt", EDGES)
    flags = f"--weights w --regions stripe --scheme simple --devices {hardware} --bins".split()
    words = [paths[0], "--randoms", *paths[1:], *flags, tmp_path / "edges.txt"]
    result = job(tmp_path, "wtheta", *words, ranks=3)
    for k, sample in zip(range(0, 50, 10), result["jackknife/samples"], strict=True):
        data, *randoms = (rows(table, table["stripe"] != k) for table in tables)
        assert_allclose(sample, landy_szalay(*fractions(data, randoms, weighted=True)), atol=1e-11)


@pytest.mark.filterwarnings("ignore:w is NaN")
def test_the_example_job_with_fewer_randoms(tmp_path):
    example = shipped("configs") / "galaxies.toml"
    result = job(tmp_path, "run", example, "--randoms", "mock:even:20000")
    assert result["points"] == 97_000
    assert result["jackknife/samples"].shape == (10, 30)
    expected = clustered_w(np.radians(result["edges"][15:17].mean() / 60))
    assert abs(result["w"][15] - expected) < 3 * result["sigma"][15] < expected


def test_xi_in_slices_is_shown_as_a_table_and_a_plot(tmp_path, capsys):
    np.save(tmp_path / "box.npy", np.random.default_rng(0).random((3000, 4)))
    flags = ["--box", "1", "--bins", "lin:0:0.2:3", "--slices", "4:0,0.5,1", "--jackknife", "8"]
    result = job(tmp_path, "xi", tmp_path / "box.npy", *flags)
    show = ["show", tmp_path / "out.h5", "--plot", tmp_path / "xi.png", "--csv", "-"]
    capsys.readouterr()
    assert main([*map(str, show)]) == 0
    table = list(csv.DictReader(capsys.readouterr().out.splitlines()))
    assert [float(row["xi"]) for row in table] == result["xi"].ravel().tolist()
    assert [float(row["slice_lower"]) for row in table] == [0] * 3 + [0.5] * 3
    assert (tmp_path / "xi.png").read_bytes().startswith(b"\x89PNG")


def test_the_plot_has_w_its_correlation_matrix_and_an_unbroken_map():
    result = wtheta(field(300, 1), field(900, 2), bins=EDGES, jackknife=6)
    plot(result, figure := Figure())
    values, matrix, sky = figure.axes[:3]
    assert_array_equal(values.lines[0].get_ydata(), result["w"])
    assert_allclose(matrix.images[0].get_array(), np.corrcoef(result["jackknife/samples"].T))
    assert np.ptp(sky.collections[0].get_offsets()[:, 0]) < 10.001  # the field spans RA 0


def test_a_result_with_no_jackknife_has_one_panel():
    plot(xi(np.eye(3), bins=[0.1, 1, 2], box=5), figure := Figure())
    assert [axes.get_ylabel() for axes in figure.axes] == ["ξ(r)"]
