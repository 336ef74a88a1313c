"""An option of the stencils that is a file, or from Python an array."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import PlainSerializer, WrapValidator

from distpairs.base.options import Accepts
from distpairs.jobs.options import InputPath


def _path_or_array(value: Any, as_path: Callable[[Any], Path]) -> Any:
    if isinstance(value, np.ndarray):
        return value
    if not isinstance(value, str | os.PathLike):
        raise ValueError(f"should be a file or a NumPy array, not a {type(value).__name__}")
    return as_path(value)


PathOrArray = Annotated[
    InputPath,
    WrapValidator(_path_or_array),
    PlainSerializer(lambda value: str(value) if isinstance(value, Path) else "<ndarray>"),
    Accepts("str | Path | ndarray"),
]
