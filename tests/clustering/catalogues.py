"""Small catalogues, and correlation functions straight from their definitions."""

import numpy as np

EDGES = np.array([0.5, 1.5, 3.0, 6.0])


def field(count, seed, ra=(-5, 5), dec=(20, 30)):
    """Even points, with weights, redshifts and five unequal stripes as regions."""
    rng = np.random.default_rng(seed)
    sines = rng.uniform(*np.sin(np.radians(dec)), count)
    table = {"ra": rng.uniform(*ra, count) % 360, "dec": np.degrees(np.arcsin(sines))}
    stripe = np.searchsorted([21.5, 24, 26, 27.5], table["dec"]) * 10
    return table | {"w": rng.uniform(0.5, 2, count), "z": rng.random(count), "stripe": stripe}


def rows(table, chosen):
    return {name: column[chosen] for name, column in table.items()}


def angles(a, b):
    """Degrees between every two points, by the haversine formula."""
    ra, dec = (np.radians(a[name])[:, None] for name in ("ra", "dec"))
    other_ra, other_dec = np.radians(b["ra"]), np.radians(b["dec"])
    across = np.cos(dec) * np.cos(other_dec) * np.sin((ra - other_ra) / 2) ** 2
    return np.degrees(2 * np.arcsin(np.sqrt(np.sin((dec - other_dec) / 2) ** 2 + across)))


def pair_sums(a, b=None, *, weighted=False, keep=None, edges=EDGES, separations=angles):
    """The sum in each bin, and over all pairs. `keep` weighs a pair by its two stripes."""
    second = a if b is None else b
    distances = separations(a, second)
    weights = np.outer(a["w"], second["w"]) if weighted else np.ones(distances.shape)
    if keep is not None:
        weights = weights * keep(a["stripe"][:, None], second["stripe"])
    if b is None:
        weights = np.triu(weights, 1)
    return np.histogram(distances, edges, weights=weights)[0], weights.sum()


def fraction(pairings, **settings):
    binned, totals = zip(*(pair_sums(*pairing, **settings) for pairing in pairings), strict=True)
    return sum(binned) / sum(totals)


def fractions(data, randoms, **settings):
    """DD, DR and RR, normalised."""
    terms = [[(data,)], [(data, r) for r in randoms], [(r,) for r in randoms]]
    return [fraction(pairings, **settings) for pairings in terms]


def landy_szalay(dd, dr, rr):
    return (dd - 2 * dr) / rr + 1
