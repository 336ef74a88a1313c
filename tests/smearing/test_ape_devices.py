import numpy as np
import pytest
from smearing import ape_reference as reference
from smearing.ape_cases import check_against_numpy, smeared_on

from distpairs.companions import stencil
from distpairs.companions.smearing.links import Smearing
from distpairs.mpi.world import World

DOUBLE = Smearing(0.6, 3)
VARIANTS = {
    "double": DOUBLE,
    "single-spatial": Smearing(0.6, 3, spatial=True, storage="single"),
    "half-iterated": Smearing(0.6, 3, storage="half", rounds=2),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_every_device_agrees_with_numpy(target, name):
    check_against_numpy(World(), target, (5, 3, 4, 6), VARIANTS[name])


@pytest.mark.parametrize("extents", [(1, 1, 1, 1), (2, 1, 2, 7), (1, 2, 3, 16)])
def test_thin_and_odd_lattices(target, extents):
    check_against_numpy(World(), target, extents, DOUBLE)


def test_slices_of_several_columns(device):
    if device == "fpga":
        pytest.skip("too many sites for the emulator")
    check_against_numpy(World(), device, (2, 17, 16, 16), Smearing(0.6, 1))


def test_smearing_commutes_with_a_gauge_transformation(device):
    field, gauge = reference.random_su3((4, 3, 4, 4, 4), 1), reference.random_su3((4, 3, 4, 4), 2)
    first = smeared_on(World(), device, field, DOUBLE).field
    second = smeared_on(World(), device, reference.transformed(field, gauge), DOUBLE).field
    assert abs(first - field).max() > 1
    np.testing.assert_allclose(second, reference.transformed(first, gauge), atol=1e-10)


@pytest.mark.parametrize("storage", ["double", "single"])
def test_the_polar_projection_is_as_exact_as_its_conditioning(storage):
    """With α = 0 a step only projects: singular values far apart or equal, and any phase."""
    rng, shape = np.random.default_rng(3), (4, 4, 4, 16, 4)
    values = rng.choice([1, 1, 0.999, 0.7, 0.3, 0.1, 0.01], (*shape, 1, 3))
    phases = np.exp(1j * rng.choice([0, 1e-9, 1, -2, 3.14, -3.14], (*shape, 1, 1)) / 3)
    unitary = reference.random_su3(shape, 4), reference.random_su3(shape, 5)
    field = phases * (unitary[0] * values) @ unitary[1]
    result = smeared_on(World(), "cpu", field, Smearing(0, 1, storage=storage))
    errors = abs(result.field - unitary[0] @ unitary[1]).max(axis=(-1, -2))
    condition = values.max(axis=(-1, -2)) / np.sort(values)[..., 0, :2].prod(axis=-1) ** 0.5
    assert (errors / condition**2).max() < 30 * np.finfo(result.field.dtype).eps


def test_copies_in_pieces(device, monkeypatch):
    if device != "cuda":
        pytest.skip("only CUDA copies in pieces")
    queues, open_queue = [], stencil.open_queue
    monkeypatch.setattr(stencil, "open_queue", lambda on: queues.append(1) or open_queue(on))
    monkeypatch.setattr(stencil, "LARGE_BYTES", 0)
    monkeypatch.setattr(stencil, "PIECE_BYTES", 1000)
    check_against_numpy(World(), device, (3, 2, 4, 5), DOUBLE)
    assert queues
