"""Public gauge fields, against what their makers state."""

from pathlib import Path

import numpy as np
import pytest

from distpairs import smear
from distpairs.companions.smearing import ildg


@pytest.mark.parametrize(
    ("name", "checksum", "plaquette"),
    [
        ("nersc.l8t4b3360", "b379560a", 0.5038664469),
        ("ildg.l8t4b3360", "10d0ea1a a6a1b3b8", 0.5038664469),
        ("lat.sample.l4444.ildg", "37affb9c 2fc07bbf", None),
        ("weak_field.lime", "a2c41090 11193c39", None),
    ],
)
def test_files_are_read_and_written_as_stated(shared_data, name, checksum, plaquette):
    result = smear(shared_data / "gauge" / name, steps=0, output="copy")
    assert result.attributes["input_checksum"] == result.attributes["output_checksum"] == checksum
    assert plaquette in (None, round(result["plaquette"][0], 10))


def test_the_records_are_laid_out_as_milc_does(shared_data):
    def types(path):
        with path.open("rb") as stream:
            return list(ildg._scan(stream)[0])

    path = shared_data / "gauge" / "lat.sample.l4444.ildg"
    result = smear(path, alpha=0.5, output="smeared")
    assert types(Path("smeared")) == types(path)
    assert round(3 * result["plaquette_space"][0], 6) == 1.794675
    assert round(3 * result["plaquette_time"][0], 6) == 1.774426


def test_milcs_smeared_plaquette(shared_data, device):
    links = np.fromfile(shared_data / "gauge" / "lat.sample.inst", "<c8", offset=28)
    result = smear(links.reshape(4, 4, 4, 4, 4, 3, 3), alpha=0.45, devices=device)
    assert np.round(3 * result["plaquette"], 6).tolist() == [2.973028, 2.974836]


@pytest.mark.parametrize(("alpha", "plaquette"), [(0.5, 0.7704163587), (6 / 7, 0.7836980469)])
def test_smeared_plaquettes(shared_data, device, alpha, plaquette):
    result = smear(shared_data / "gauge" / "nersc.l8t4b3360", alpha=alpha, devices=device)
    assert round(result["plaquette"][1], 10) == plaquette
