import numpy as np
from smearing import ape_reference as reference

from distpairs.backends.discovery import bind_device
from distpairs.companions.smearing.links import smear_field

TOLERANCES = {"double": 1e-12, "single": 1e-5, "half": 3e-4}


def smeared_on(world, devices, field, smearing):
    device = bind_device(world, devices, None, None)
    return smear_field(world, device, field if world.rank == 0 else None, smearing)


def check_against_numpy(world, devices, extents, smearing):
    fields = [reference.random_su3((*extents, 4), roughness=0.25)]
    result = smeared_on(world, devices, fields[0], smearing)
    if world.rank == 0:
        for _ in range(smearing.steps):
            step = smearing.alpha, smearing.spatial, smearing.rounds
            fields.append(reference.smeared(fields[-1], *step))
        close = {"rtol": 0, "atol": TOLERANCES[smearing.storage]}
        space, time = np.transpose([reference.plaquettes(field) for field in fields])
        np.testing.assert_allclose(result.field, fields[-1], **close)
        np.testing.assert_allclose(result.measures.plaquette_space, space, **close)
        np.testing.assert_allclose(result.measures.plaquette_time, time, **close)
        np.testing.assert_allclose(
            result.measures.unitarity, [*map(reference.unitarity, fields)], **close
        )
