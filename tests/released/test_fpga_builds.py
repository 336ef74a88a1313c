"""A binary stands for hours of synthesis, and loads only while its source's fingerprint holds."""

import json
from pathlib import Path

import pytest

FINGERPRINTS = {
    "distances": "db0e101d9585",
    "angles": "dc0e6b85f443",
    "fdtd": "d9a509c39c7e",
    "smear": "de21c148ffe6",
}


@pytest.mark.parametrize("design", FINGERPRINTS)
def test_fingerprints_and_manifests(design, command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    printed = command(f"fpga build {design} --board alveo-u200 --print-commands")
    manifest = json.loads(Path(f"{design}.xclbin.json").read_text())
    assert manifest["fingerprint"] == FINGERPRINTS[design]
    assert f"_{FINGERPRINTS[design]} " in printed
    stored = "format_version design options vendor board fingerprint distpairs binary_sha256"
    assert set(manifest) >= set(stored.split())
