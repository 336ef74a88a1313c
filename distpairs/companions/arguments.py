"""Types of option that the stencils share."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from pydantic import BeforeValidator, PlainSerializer, WrapValidator

from distpairs.lazy import np
from distpairs.options import Flag, InputPath

Count = Annotated[int, Flag("N")]
# Before a Literal of numbers, which would refuse a flag's text.
whole_from_flag = BeforeValidator(lambda text: int(text) if str(text).isdecimal() else text)
# A file, or from Python an array.
PathOrArray = Annotated[
    InputPath,
    WrapValidator(
        lambda value, as_path: value if isinstance(value, np.ndarray) else as_path(value)
    ),
    PlainSerializer(lambda value: str(value) if isinstance(value, Path) else "<ndarray>"),
]
