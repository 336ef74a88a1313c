"""Short ways to make a query, and to count on a pool of its own."""

from dataclasses import replace

import numpy as np

from distpairs.backends.discovery import search
from distpairs.engine.pool import Pool
from distpairs.pairs.index import Index
from distpairs.pairs.query import Query
from distpairs.pairs.reference import brute_force


def query_of(sets, products, bins, *more, box=None, offsets=False, **options):
    return Query(Index(sets, box), products, bins, *more, also=("offset",) * offsets, **options)


def on_pool(work, *devices, **settings):
    with Pool(*devices, **settings) as pool:
        return pool.run(work)


def answers(query):
    """Brute force, and the same with absolute weights, which sets the tolerance."""

    def absolute(index):
        sets = [s if s.weights is None else replace(s, weights=abs(s.weights)) for s in index.sets]
        return replace(index, sets=sets)

    if not query.weighted:
        return brute_force(query), None
    other = query.other and absolute(query.other)
    return brute_force(query), brute_force(replace(query, index=absolute(query.index), other=other))


def assert_agrees(tables, query, expected, absolute):
    assert tables.keys() == expected.keys()
    for name, table in tables.items():
        assert table.keys() == expected[name].keys() == {"count", *query.terms}
        np.testing.assert_array_equal(table["count"], expected[name]["count"])
        for term in query.terms:
            scale = (
                table["count"]
                if term == "offset"
                else absolute[name][term.replace("ed_offset", "")]
            )
            bound = {"weight": 1e-10, "square": 1e-6}.get(term, 2.0**-21) * scale
            assert (np.abs(table[term] - expected[name][term]) <= bound).all(), term


def is_stand_in(kind):
    """An emulator, or OpenCL on a processor, which compiles each kernel for many seconds."""
    return not any(info.by_default for info in search()[0] if info.kind == kind)
