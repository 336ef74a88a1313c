"""Writes distpairs/__init__.pyi, from which editors learn the names that load on first use."""

import inspect
import re
import textwrap
from pathlib import Path

import distpairs

PATH = Path(__file__).parents[1] / "distpairs" / "__init__.pyi"
HEAD = """\
# Written by `make format`, from the models of options. Do not edit.
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from numpy import ndarray
from numpy.typing import ArrayLike
"""


def stub():
    imports = [
        f"from distpairs.{home} import {name} as {name}" for name, home in distpairs._HOMES.items()
    ]
    functions = [declaration(getattr(distpairs, name)) for name in distpairs._FUNCTIONS]
    return "\n".join([HEAD, *imports, "", "__version__: str", "", *functions])


def declaration(function):
    signature = inspect.signature(function)
    lines = [""]
    for word in re.split(r"(?<=,) (?=\w+: |\*)", str(signature)[1:].rpartition(")")[0]):
        if lines[-1] and len(lines[-1]) + len(word) > 96:
            lines.append("")
        lines[-1] += f" {word}"
    # An editor takes types and defaults from the signature, so an option needs only one line.
    text = re.sub(r"(?m)^(    \w+:) .*\n {8}", r"\1 ", function.__doc__)
    body = textwrap.indent(f'"""{text}\n"""', "    ")
    parameters = textwrap.indent("\n".join(lines), "   ")
    return f"def {function.__name__}(\n{parameters}\n) -> {signature.return_annotation}:\n{body}\n"


if __name__ == "__main__":
    PATH.write_text(stub(), encoding="utf-8")
