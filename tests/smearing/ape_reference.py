"""APE smearing in NumPy. A field is [t, z, y, x, μ, row, column], and μ runs x, y, z, t."""

from itertools import combinations

import numpy as np


def dagger(matrices):
    return matrices.conj().swapaxes(-1, -2)


def ahead(values, mu, sites=1):
    return np.roll(values, -sites, axis=3 - mu)


def polar(matrices):
    left, _, right = np.linalg.svd(matrices)
    unitary = left @ right
    return unitary * np.exp(-1j * np.angle(np.linalg.det(unitary)) / 3)[..., None, None]


def iterated(w, rounds):
    w = w / np.sqrt((abs(w) ** 2).sum(axis=(-1, -2), keepdims=True) / 3)
    for _ in range(rounds):
        x = w @ (1.5 * np.eye(3) - dagger(w) @ w / 2)
        w = x * (1 - 1j / 3 * np.linalg.det(x).imag)[..., None, None]
    return w


def random_su3(shape, seed=0, roughness=np.inf):
    noise = np.random.default_rng(seed).normal(size=(*shape, 3, 3, 2)).view(complex)[..., 0]
    return polar(noise + np.eye(3) / roughness)


def smeared(field, alpha, spatial=False, rounds=0):
    directions, result = range(3 if spatial else 4), field.copy()
    for mu in directions:
        u, staples = field[..., mu, :, :], 0
        for nu in set(directions) - {mu}:
            v = field[..., nu, :, :]
            staples += v @ ahead(u, nu) @ dagger(ahead(v, mu))
            staples += ahead(dagger(v) @ u @ ahead(v, mu), nu, -1)
        mix = (1 - alpha) * u + alpha / (2 * len(directions) - 2) * staples
        result[..., mu, :, :] = iterated(mix, rounds) if rounds else polar(mix)
    return result


def plaquettes(field):
    """In space, and in time."""
    means = {}
    for mu, nu in combinations(range(4), 2):
        u, v = field[..., mu, :, :], field[..., nu, :, :]
        loops = u @ ahead(v, mu) @ dagger(v @ ahead(u, nu))
        means.setdefault(nu == 3, []).append(np.einsum("...ii", loops).real.mean() / 3)
    return np.mean(means[False]), np.mean(means[True])


def unitarity(field):
    return abs(dagger(field) @ field - np.eye(3)).max()


def transformed(field, gauge):
    links = [gauge @ field[..., mu, :, :] @ dagger(ahead(gauge, mu)) for mu in range(4)]
    return np.stack(links, axis=4)
