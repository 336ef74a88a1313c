"""The build options. tests/counting/test_kernels.py holds the default builds to the contract."""

import numpy as np
import pytest
from queries import on_pool, query_of

from distpairs import count_pairs
from distpairs.backends.fpga import driver as fpga
from distpairs.base.errors import InputError
from distpairs.pairs import index
from distpairs.pairs.bins import Bins
from distpairs.pairs.points import point_set
from distpairs.pairs.query import Product

LEAN = "--no-weights --no-offsets --no-periodic"
POINTS = np.random.default_rng(0).uniform(0, 10, (700, 3))


def gaps(points, box=None):
    i, j = np.triu_indices(len(points), 1)
    apart = np.abs(points[i] - points[j])
    return apart if box is None else np.minimum(apart, box - apart)


def integer_counts(points, width, first, bins, box=None):
    steps = np.rint((points - points.min(axis=0)) / width).astype(np.int64)
    d2 = (gaps(steps, box and round(box / width)) ** 2).sum(axis=1)
    slots = np.searchsorted((first + np.arange(bins + 1)) ** 2, d2, side="right")
    return np.bincount(slots, minlength=bins + 2)[1:-1], np.sqrt(d2), slots


@pytest.mark.parametrize(
    "build",
    [
        "distances --coordinate-bits 16 --units 1 --unroll 3 --bins 4000 --banks 2",
        "distances --coordinate-bits 32 --units 1 --unroll 2",
        "angles --coordinate-bits 16 --units 1 --unroll 2 --bins 1022",
    ],
)
def test_integer_builds_give_the_integers_of_u16(use_build, build):
    use_build(build)
    corners = np.vstack([POINTS[:300], [[0, 0, 0], [10, 10, 10]]])  # d2 passes 32 bits
    for points, width, first, bins, box in [
        (corners, 10 / 65535, 0, 113_600, None),
        (POINTS, 0.01, 120, 380, 10.0),
    ]:
        edges = (first + np.arange(bins + 1)) * width
        found = count_pairs(points, edges=edges, box=box, precision="u16", devices="fpga")
        expected = integer_counts(points, width, first, bins, box)[0]
        np.testing.assert_array_equal(found.counts, expected)

    query = query_of([point_set(POINTS)], [Product(0)], Bins(edges), precision="u16", offsets=True)
    offsets = on_pool(lambda pool: pool.count(query), "fpga")["pairs"]["offset"] * np.diff(edges)
    _, distances, slots = integer_counts(POINTS, width, first, bins)
    expected = np.bincount(slots, distances - (first + slots - 0.5))[1:-1] * width
    np.testing.assert_allclose(offsets, expected, atol=1e-6)


@pytest.mark.parametrize(
    ("design", "edges"),
    [("distances", np.linspace(0.7, 4.9, 1001)), ("angles", np.geomspace(0.01, 4.9, 31))],
)
@pytest.mark.parametrize("box", [None, 10.0])
def test_32_bits_move_a_pair_no_farther_than_single_may(use_build, design, edges, box):
    use_build(f"{design} --coordinate-bits 32 --units 1 --unroll 2")
    found = count_pairs(POINTS, edges=edges, box=box, precision="single", devices="fpga").counts
    distances = np.sort(np.linalg.norm(gaps(POINTS, box), axis=1))
    moved = 2.0**-20 * edges[-1]
    fewest, most = np.searchsorted(distances, [edges - moved, edges + moved])
    assert (fewest[1:] - most[:-1] <= found).all()
    assert (found <= most[1:] - fewest[:-1]).all()

    with pytest.raises(InputError, match="too much for 32-bit coordinates"):
        count_pairs([[0, 0, 0], [1e7, 0, 0]], edges=edges, precision="single", devices="fpga")


def test_narrow_counters_are_emptied_before_they_overflow(use_build, monkeypatch):
    use_build(f"distances --counter-bits 16 --units 1 --unroll 1 {LEAN}")
    monkeypatch.setattr(index, "SMALLEST_BLOCK", 1024)
    one_place = np.zeros((1024, 3))
    found = count_pairs(one_place, one_place, edges=np.arange(101.0), devices="fpga")
    assert found.counts.tolist() == [2**20] + [0] * 99


def test_many_launches_share_few_trays(emulator, monkeypatch):
    monkeypatch.setattr(fpga, "TRAY_TASKS", 2)
    edges, labels = np.linspace(0, 18, 501), np.arange(len(POINTS)) % 9
    found = count_pairs(POINTS, edges=edges, labels=labels, devices="fpga")
    expected = count_pairs(POINTS, edges=edges, labels=labels, devices="cpu")
    np.testing.assert_array_equal(found.by_label, expected.by_label)


def test_what_a_build_lacks_is_named(use_build):
    use_build(f"distances --coordinate-bits 16 --bins 10 --units 1 --unroll 1 {LEAN}")
    job = {"edges": np.linspace(0, 4, 101), "precision": "u16", "devices": "fpga"}
    for change, cause in [
        ({"precision": "exact"}, "precision exact needs --coordinate-bits 64"),
        ({"precision": "single"}, "precision single needs --coordinate-bits 32"),
        ({"weights": POINTS[:, 0]}, "built with --no-weights"),
        ({"box": 10}, "built with --no-periodic"),
        ({"edges": np.linspace(0, 4, 4001)}, "at most 2,560 bins"),
        ({"edges": [0, 1, 3], "precision": "exact"}, "the angles design takes any"),
    ]:
        with pytest.raises(InputError, match=cause):
            count_pairs(POINTS, **job | change)
    expected = integer_counts(POINTS, 0.04, 0, 100)[0]
    np.testing.assert_array_equal(count_pairs(POINTS, **job).counts, expected)


def test_the_emulator_is_labelled_and_never_a_default(emulator, command):
    assert "emulator, not hardware" in command("devices --devices fpga").splitlines()[-1]
    assert "fpga" not in command("devices").splitlines()[-1]
