"""Results of earlier formats become today's as they are read. What they store stays as it is.

Format 1 has no notes. Some of its results also lack what is added here, or have poor errors.
"""

import hashlib
from typing import Any

import numpy as np

from distpairs.pairs.box import periodic_box, volume

_OF_NOTHING = hashlib.sha256().hexdigest()


def upgraded(parts: dict[str, Any], version: int) -> dict[str, Any]:
    if version == 1:
        parts["notes"], datasets = [], parts["datasets"]
        if parts["kind"] in ("wtheta", "xi") and "by_region/dd/weighted" in datasets:
            _upgrade_correlation(parts)
        if parts["kind"] == "fit" and "dq" in datasets and "slit" not in datasets:
            datasets["slit"], parts["units"]["slit"] = np.zeros_like(datasets["dq"]), "1/Å"
        if parts["kind"] == "scatter":
            _upgrade_scattering(parts)
        if parts["kind"] == "rdf" and datasets["edges"][0]:
            parts["notes"].append("its coordination numbers start at the first edge, and not at 0")
    return parts


def _upgrade_scattering(parts: dict[str, Any]) -> None:
    datasets = parts["datasets"]
    parts["attributes"]["model"] = "shapes" if "distances/contrasts" in datasets else "atoms"
    lowest = 2 * np.pi / datasets["r"][-1]
    if "gr" in datasets and datasets["q"].min() < lowest:
        parts["notes"].append(f"its box gives no true I(q) or S(q) below q = {lowest:.3g} 1/Å")


def _upgrade_correlation(parts: dict[str, Any]) -> None:
    datasets, attributes = parts["datasets"], parts["attributes"]
    if "hash_randoms" in attributes:
        for cause in "second_axis", "cosmology", "theta_cut":
            attributes.setdefault(f"hash_{cause}", _OF_NOTHING)
    is_weighted = (datasets["dd"] != datasets["weighted/dd"]).any()
    if attributes["errors"] == "poisson":
        lacks_weights = is_weighted and "squares/dd" not in datasets
        why = "Poisson noise, without the weights" if lacks_weights else "Poisson noise"
        parts["notes"].append(f"its sigma is only {why}: for errors, count with --jackknife")
    if "weighted/rr" not in datasets and (box := periodic_box(parts["job"]["box"])) is not None:
        shares = 4 / 3 * np.pi * np.diff(datasets["edges"] ** 3) / volume(box)
        for name in "{kind}/{term}", "by_region/{term}/{kind}":
            pairs = datasets[name.format(kind="normalisation", term="dd")]
            datasets[name.format(kind="normalisation", term="rr")] = pairs
            datasets[name.format(kind="weighted", term="rr")] = pairs[..., None] * shares
        if "scheme" in attributes:
            parts["notes"].append("its jackknife of a box without randoms is too wide: count again")
