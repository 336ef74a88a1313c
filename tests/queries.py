"""Short ways to make a query, and to count on a pool of its own."""

from distpairs.engine.pool import Pool
from distpairs.pairs.index import Index
from distpairs.pairs.query import Query


def query_of(sets, products, bins, *more, box=None, offsets=False, **options):
    return Query(Index(sets, box), products, bins, *more, also=("offset",) * offsets, **options)


def on_pool(work, *devices, **settings):
    with Pool(*devices, **settings) as pool:
        return pool.run(work)
