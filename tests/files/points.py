"""A table's points, as `count` loads them."""

from pathlib import Path
from types import SimpleNamespace

from distpairs.catalogues.coordinates import Coordinates
from distpairs.catalogues.loading import load_catalogues
from distpairs.catalogues.origins import Parts
from distpairs.catalogues.recipes import Recipe, Setting
from distpairs.mpi.team import Team


def read_points(path, columns=(), weights=None, labels=None):
    coordinates = Coordinates("space", [*(columns or ())], takes_angles=True)
    numbers = {"weights": Setting(weights or "")}
    recipe = Recipe("points", Parts([Path(path)]), coordinates, numbers, labels=Setting(labels))
    (found,) = load_catalogues([recipe], Team(1))
    names = found.label_names[found["labels"]] if labels else None
    return SimpleNamespace(**found.columns | {"labels": names})
