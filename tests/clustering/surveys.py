"""Points in depth, and sums on two axes straight from their definitions."""

import numpy as np

S, MU, PI = np.array([2.0, 6, 10, 14]), np.linspace(-1, 1, 5), np.linspace(-8, 8, 5)


def cube(count, seed, lattice=False):
    """With weights, three stripes as regions, and a value to slice by.

    On a lattice, many pairs lie on edges, and along or across the line of sight.
    """
    rng = np.random.default_rng(seed)
    xyz = rng.uniform(-10, 10, (count, 3))
    xyz = (2 * np.rint(xyz / 2) if lattice else xyz) + np.array([0, 0, 30])
    table = dict(zip("xyz", xyz.T, strict=True)) | {"stripe": np.digitize(xyz[:, 0], [-4, 3])}
    return table | {"w": rng.uniform(0.5, 2, count), "mass": rng.random(count)}


def joined(tables):
    return {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}


def xyz(table):
    return np.column_stack([table[axis] for axis in "xyz"])


def cell_sums(a, b, *, mu_bins=None, pi_bins=None, line_of_sight="midpoint", keep=None, factor=1):
    """Of every (a, b): Σ wᵢwⱼ in each cell, and over all pairs. A set never pairs a point with
    itself. `keep` weighs a pair by its two stripes, and `factor` only in the cells."""
    first, second = np.broadcast_arrays(xyz(a)[:, None], xyz(b))
    d = second - first
    lines = {"midpoint": first + second, "first": first, "second": second, "z": np.array([0, 0, 1])}
    line, d2 = lines[line_of_sight], (d * d).sum(axis=2)
    p = (d * line).sum(axis=2)
    pi2 = p * p / (line * line).sum(axis=-1)
    if pi_bins is None:
        edges, values = np.array(mu_bins, float), [d2, pi2 / np.where(d2 > 0, d2, 1)]
        edges[np.abs(edges) == 1] *= 2
    else:
        edges, values = np.array(pi_bins), [np.maximum(d2 - pi2, 0), pi2]
    values[1] = np.where((edges[0] < 0) & (p < 0), -values[1], values[1])
    weights = np.outer(a["w"], b["w"]) * (1 - np.eye(len(d)) if a is b else 1)
    weights *= 1 if keep is None else keep(a["stripe"][:, None], b["stripe"])
    places = [np.digitize(v, e * np.abs(e)) for v, e in zip(values, (S, edges), strict=True)]
    sums = np.zeros((len(S) + 1, len(edges) + 1))
    np.add.at(sums, tuple(places), weights * factor)
    return sums[1:-1, 1:-1], weights.sum()


def share(pairings, **settings):
    cells, totals = zip(*(cell_sums(a, b, **settings) for a, b in pairings), strict=True)
    return sum(cells) / sum(totals)


def landy_szalay(data, randoms, other=None, other_randoms=None, shifted=None, **settings):
    other, other_randoms = other or data, other_randoms or randoms
    first, second = (shifted, shifted) if shifted else (randoms, other_randoms)
    terms = [
        [(data, other)],
        [(data, r) for r in second],
        [(r, other) for r in first],
        zip(first, second, strict=True),
        zip(randoms, other_randoms, strict=True),
    ]
    dd, dr, rd, ss, rr = (share(term, **settings) for term in terms)
    return (dd - dr - rd + ss) / rr


def without(region, regions=3):
    """A `keep` for the scheme match."""
    alpha = regions / (2 + 2**0.5 * (regions - 1))
    return lambda a, b: (
        1 - ((a == region) & (b == region)) - alpha * ((a == region) ^ (b == region))
    )


def multipoles(xi, edges):
    """Orders 0, 2 and 4."""
    mu = np.array(edges, float)
    integrals = [mu, 5 * (mu**3 - mu) / 2, 9 * (7 * mu**5 - 10 * mu**3 + 3 * mu) / 8]
    return np.diff(integrals) @ xi.T / np.ptp(mu)


def close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-8, atol=1e-9)
