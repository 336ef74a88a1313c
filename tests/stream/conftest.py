import numpy as np
import pytest

import distpairs


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def device(device):
    if device == "fpga":
        pytest.skip("stream does not run on FPGAs")
    return device


@pytest.fixture
def through():
    """The frames that `tasks` make of the arrays, as one input each."""

    def run(tasks, *arrays, devices="cpu", objects=None, **options):
        inputs = {f"x{k}": array for k, array in enumerate(arrays)}
        sources = ", ".join(f"memory-in name={name}" for name in inputs)
        pipeline = f"[{sources}] ! {tasks} ! memory-out name=y"
        objects = inputs | (objects or {})
        return distpairs.stream(pipeline, objects=objects, devices=devices, **options)["y"]

    return run


@pytest.fixture
def counts():
    """Seven frames of 14 bits, in a size that is no multiple of any tile."""
    return np.random.default_rng(1).integers(1 << 14, size=(7, 37, 45), dtype=np.uint16)


@pytest.fixture
def floats():
    return np.random.default_rng(2).uniform(1, 2, (7, 37, 45)).astype(np.float32)


@pytest.fixture
def rings(tmp_path, monkeypatch):
    """Rings lie in the test's own folder."""
    monkeypatch.setenv("DISTPAIRS_RINGS", str(tmp_path))
    return tmp_path
