"""Answers that owe nothing to the code under test: direct sums and closed forms."""

import numpy as np
from scipy.spatial.distance import pdist
from scipy.special import j1, spherical_jn


def direct_sum(positions, q, f=None):
    """The Debye equation, pair by pair. `f` is [atom] or [atom, q]."""
    f = np.ones(len(positions)) if f is None else np.asarray(f, float)
    f = np.broadcast_to(f.reshape(len(positions), -1), (len(positions), len(q)))
    r = np.maximum(pdist(positions), 1e-30)
    i, j = np.triu_indices(len(positions), 1)
    alike = (f == f[0]).all()
    curve = []
    for k, own in zip(np.maximum(q, 1e-30), f.T, strict=True):
        products = own[0] ** 2 if alike else own[i] * own[j]
        curve.append(own @ own + 2 * (products * np.sin(k * r) / r).sum() / k)
    return np.array(curve)


def direct_sum_to_25(positions):
    """The same with f = 1, at q = 0.05, 0.1, … 25: exp(iqr) is a coarse times a fine factor."""
    r, sums = pdist(positions), np.zeros((20, 25))
    for part in np.array_split(r, len(r) // 500 + 1):
        fine = np.cumprod(np.tile(np.exp(0.05j * part), (25, 1)), axis=0)
        coarse = np.cumprod([1 / part, *[fine[-1]] * 19], axis=0)
        # Real products this small stay on one thread, which a busy machine needs.
        sums += coarse.real.copy() @ fine.imag.T.copy() + coarse.imag.copy() @ fine.real.T.copy()
    return len(positions) + 2 * sums.ravel() / (0.05 * np.arange(1, 501))


def gold_sphere(radius, jitter=0.0):
    cell = np.array([[0, 0, 0], [0, 1, 1], [1, 0, 1], [1, 1, 0]]) / 2
    n = int(radius / 4) + 2
    origins = np.mgrid[-n:n, -n:n, -n:n].reshape(3, -1).T
    xyz = (origins[:, None] + cell).reshape(-1, 3) * 4.0782
    xyz = xyz[np.linalg.norm(xyz, axis=1) < radius]
    return xyz + np.random.default_rng(0).normal(0, jitter, xyz.shape)


def ball(q, radius):
    """The amplitude of a ball of unit contrast."""
    return 4 * np.pi * radius**3 * spherical_jn(1, q * radius) / (q * radius)


def ellipsoid(k, a, b, c):
    """Amplitudes at wave vectors k[..., 3]."""
    return ball(np.linalg.norm(k * [a, b, c], axis=-1), 1) * a * b * c


def cylinder(k, radius, length):
    x = np.hypot(k[..., 0], k[..., 1]) * radius
    return 2 * np.pi * radius**2 * length * j1(x) / x * np.sinc(k[..., 2] * length / 2 / np.pi)


def box(k, *sides):
    return np.prod(sides * np.sinc(k * sides / 2 / np.pi), axis=-1)


def powder(amplitude, q):
    """|amplitude|², averaged over all directions of k."""
    z, weights = np.polynomial.legendre.leggauss(48)
    z, angle = np.meshgrid(z, (np.arange(48) + 0.5) * np.pi / 48, indexing="ij")
    across = np.sqrt(1 - z * z)
    directions = np.stack([across * np.cos(angle), across * np.sin(angle), z], axis=-1)
    squares = np.abs(amplitude(q[:, None, None, None] * directions)) ** 2
    return squares.mean(axis=2) @ weights / 2


def spread_spheres(q, radius, spread):
    z = np.linspace(-8, 8, 321)
    weights = np.exp(-z * z / 2)
    return ball(q[..., None], radius * np.exp(spread * z)) ** 2 @ weights / weights.sum()


def percus_yevick(q, radius, fraction):
    """S(q), from Baxter's factor of the direct correlation function."""
    r, weights = np.polynomial.legendre.leggauss(200)
    r, a, b = (r + 1) / 2, 1 + 2 * fraction, -1.5 * fraction
    baxter = (a / 2 * (r * r - 1) + b * (r - 1)) / (1 - fraction) ** 2
    waves = np.exp(2j * radius * q[..., None] * r)
    return np.abs(1 - 6 * fraction * waves @ (baxter * weights)) ** -2


def debye_pdf(positions, f, u, r, q, delta2=0.0):
    """G(r) by its definition, from even `q`. `f` is [atom, q], and `u` is each atom's."""
    distances, (i, j) = pdist(positions), np.triu_indices(len(positions), 1)
    variances = (u[i] + u[j]) * (1 - delta2 / distances**2)
    terms = np.sin(np.outer(distances, q)) * np.exp(-np.outer(variances, q * q) / 2)
    reduced = 2 * (f[i] * f[j] * terms / distances[:, None]).sum(axis=0)
    reduced /= len(positions) * f.mean(axis=0) ** 2
    return 2 / np.pi * np.trapezoid(reduced * np.sin(np.outer(r, q)), q)


def fitted(result):
    """A fit's values and uncertainties, by name."""
    names = result["parameters/names"].tolist()
    return (
        dict(zip(names, result[f"parameters/{key}"].T, strict=True))
        for key in ("values", "uncertainties")
    )
